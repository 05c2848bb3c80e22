// What a reader finds on a saved page of driven/ranked.cpp, and how the keyboard and the history get there.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { test } from "node:test";
import type { Locator, Page } from "playwright-core";
import { TRACED, browse, figuresIn, fileUrl, openView, press, record, report, row, saved, search, tracker } from "./harness";

const MARK = "every table is loaded, and the first request may come";

/** Whether the middle of each end of an element is what the reader sees there. */
function isInSight(element: Locator): Promise<boolean> {
  return element.evaluate((element) => {
    const { left, right, top, bottom } = element.getBoundingClientRect();
    return [left + 4, right - 4].every((x) => element.contains(document.elementFromPoint(x, (top + bottom) / 2)));
  });
}

/** The texts whose contrast with what lies behind them is under the 4.5 to 1 that WCAG asks for. */
function faintTexts(page: Page): Promise<string[]> {
  return page.evaluate(() => {
    const pixel = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
    if (!pixel) throw new Error("no canvas");
    const luminance = (layers: string[]): number => {
      for (const layer of layers) {
        pixel.fillStyle = layer;
        pixel.fillRect(0, 0, 1, 1);
      }
      const [red = 0, green = 0, blue = 0] = [...pixel.getImageData(0, 0, 1, 1).data].map((part) => (part <= 10 ? part / 3294 : ((part / 255 + 0.055) / 1.055) ** 2.4));
      return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05;
    };
    const behind = (element: Element | null): string[] => (element ? [...behind(element.parentElement), getComputedStyle(element).backgroundColor] : []);
    return [...document.querySelectorAll("main *")].flatMap((element) => {
      if (!element.checkVisibility() || ![...element.childNodes].some((node) => node instanceof Text && node.data.trim())) return [];
      const [back, text] = [luminance(behind(element)), luminance([getComputedStyle(element).color])];
      return Math.max(back / text, text / back) < 4.5 ? [element.textContent] : [];
    });
  });
}

record("trace.gz");
const url = saved("ranked.html", "--sources");

await test("a saved page", (context) => browse(url, async (page) => {
  await page.setViewportSize({ width: 1280, height: 720 });
  const fresh = (name: string, use: () => Promise<void>): Promise<void> => context.test(name, async () => {
    await page.goto("about:blank");
    await page.goto(url);
    await page.locator(".tiles").waitFor();
    await use();
  });
  const openSite = async (name: string): Promise<void> => {
    await openView(page, "Sites");
    await search(page, name);
    await row(page, name).click();
  };

  await fresh("opens on what is growing, and leads to it", async () => {
    const { growing } = JSON.parse(tracker("report", "--format", "json")) as { growing: { function: string; from_ms: number; until_ms: number }[] };
    const list = page.getByRole("region", { name: "Still growing" });
    assert.equal(growing.length, 2);
    assert.deepEqual(await list.locator(".name").allInnerTexts(), growing.map((site) => site.function));
    assert.match(await list.innerText(), /site_drip[^‹]*‹ main ranked\.cpp:\d+/);
    const span = [Math.min(...growing.map((site) => site.from_ms)), Math.max(...growing.map((site) => site.until_ms))];
    const note = await list.locator(".note").innerText();
    const shown = [...note.matchAll(/([\d.]+) (m?s)\b/g)].map(([, number, unit]) => Number(number) * (unit === "s" ? 1000 : 1));
    assert(span.every((ms, end) => Math.abs(ms - (shown[end] ?? NaN)) <= 6), `${note}, for ${span.join(" to ")} ms`);
    assert(await isInSight(list.getByText("site_drip")));
    await list.getByText("site_drip").click();
    assert(await isInSight(row(page, "site_drip")));
    const badges = await page.locator("tbody").getByText("growing").all();
    assert.equal(badges.length, 2);
    for (const badge of badges) {
      await badge.evaluate((badge) => badge.closest("tr")?.scrollIntoView({ block: "center" }));
      assert(await isInSight(badge));
    }
  });

  await fresh("lists the sites under the zoomed function, and not under its namesakes", async () => {
    for (const key of ["1", "ArrowDown", "ArrowDown", "ArrowDown", "ArrowDown", "ArrowDown", "ArrowDown"]) {
      if ((await page.locator(".status .name").innerText()) !== "load") await page.keyboard.press(key);
    }
    await page.keyboard.press("Enter");
    await press(page, "Sites under the zoomed function");
    assert.deepEqual(await page.locator("tbody .name").allInnerTexts(), ["site_loaded"]);
  });

  await fresh("says that a search matches hidden frames", async () => {
    await search(page, "vector");
    for (const view of ["Call tree", "Flame graph"]) {
      await openView(page, view);
      assert.match(await page.getByRole("tabpanel").innerText(), /matches in hidden allocator frames/);
      assert.doesNotMatch(await page.getByRole("tabpanel").innerText(), /No frame matches|Nothing matches/);
    }
    await press(page, "Show them");
    assert.equal((await figuresIn(page.locator(".matched"))).peak_bytes, 500_000);
    assert.equal(await page.locator(".hidden-matches").count(), 0);
  });

  await fresh("folds a dependency's frames as the text report does, and marks the user's own", async () => {
    const [, words = ""] = /< \((\d+ frames of libc)\)/.exec(tracker("report", "--filter", "site_sorting", "--stacks", "1")) ?? [];
    const names = page.locator(".frames .name");
    await openSite("site_sorting");
    assert.deepEqual(await page.locator(".frames .own-code").allInnerTexts(), ["site_sorting", "compare", "main"]);
    const folded = await names.count();
    await page.locator(".frames").getByText(words).first().click();
    assert.equal(await names.count(), folded + parseInt(words));
  });

  await fresh("marks a guessed frame", async () => {
    await openSite("site_guessed");
    assert.deepEqual(await page.locator(".frame", { has: page.locator(".badge", { hasText: "guessed" }) }).locator(".name").allInnerTexts(), ["guessed_caller"]);
  });

  await fresh("ends a search with Esc", async () => {
    await search(page, "load");
    await page.keyboard.press("Escape");
    assert.doesNotMatch(page.url(), /search/);
    assert.equal(await page.getByRole("searchbox").inputValue(), "");
  });

  await fresh("goes back from a search in one step", async () => {
    await search(page, "lo");
    await search(page, "load");
    await page.goBack();
    assert.equal(page.url(), url);
    assert.equal(await page.getByRole("searchbox").inputValue(), "");
  });

  await fresh("shows an opened site's line", async () => {
    await page.setViewportSize({ width: 1280, height: 500 });
    await page.keyboard.press("2");
    await page.keyboard.press("Enter");
    await page.locator(".source .current").waitFor();
    const isShown = await isInSight(page.locator(".source .current span"));
    await page.setViewportSize({ width: 1280, height: 720 });
    assert(isShown);
  });

  await fresh("gives the focus back to the row when its panel closes", async () => {
    await openView(page, "Sites");
    await row(page, "site_deep").click();
    await page.locator(".stack > button").focus();
    await page.keyboard.press("Escape");
    assert.match(await page.evaluate(() => document.activeElement?.textContent ?? ""), /^site_deep/);
  });

  await fresh("scrolls to the flame graph's cursor", async () => {
    await page.locator(".flame canvas").focus();
    const name = page.locator(".status .name");
    let depth = 0;
    for (; depth < 9 && (await name.innerText()) !== "load"; depth++) await page.keyboard.press("ArrowDown");
    for (const key of ["ArrowRight", "ArrowRight"]) await page.keyboard.press(key);
    await page.evaluate(() => scrollTo(0, 0));
    for (const last = depth + 20; depth < last; depth++) await page.keyboard.press("ArrowDown");
    assert.equal(await name.innerText(), "descend");
    const bottom = await page.locator(".flame").evaluate((flame, rows) => flame.getBoundingClientRect().top - flame.scrollTop + 21 * rows, depth + 1);
    assert(bottom > 21 && bottom <= ((await page.locator(".status").boundingBox())?.y ?? 0) + 1, `the cursor is at ${bottom}`);
  });

  await fresh("lists only the keys that it has", async () => {
    await page.keyboard.press("?");
    const keys = await page.getByRole("dialog").locator("kbd").allInnerTexts();
    assert.deepEqual(keys.filter((key) => /^[\drp]$/.test(key)), ["1", String(await page.getByRole("tab").count())]);
  });

  await fresh("keeps opened and closed rows of the tree in the URL", async () => {
    await openView(page, "Call tree");
    for (const name of ["site_deep", "site_loaded", "load"]) await row(page, name).click();
    const names = await page.locator("tbody .name").allInnerTexts();
    assert.deepEqual(names.slice(0, 4), ["site_loaded", "load", "site_deep", "descend"]);
    await page.reload();
    await row(page, "site_deep").waitFor();
    assert.deepEqual(await page.locator("tbody .name").allInnerTexts(), names);
  });

  await fresh("has readable text in both themes", async () => {
    await openSite("site_guessed");
    await page.locator(".source .current").waitFor();
    assert.deepEqual(await faintTexts(page), []);
    await page.keyboard.press("t");
    assert.deepEqual(await faintTexts(page), []);
  });

  await fresh("cuts no remark, name in the legend or mark's label", async () => {
    await page.evaluate(() => {
      const prototype = CanvasRenderingContext2D.prototype;
      prototype.strokeText = function (text: string, x: number): void {
        if (x >= 0 && x + this.measureText(text).width <= this.canvas.width) document.body.dataset.labels = `${document.body.dataset.labels ?? ""}|${text}|`;
      };
    });
    for (const width of [1024, 1280]) {
      await page.setViewportSize({ width, height: 720 });
      const cut = await page.locator(".tile .remark, .legend button, .legend button *").evaluateAll((all) =>
        all.filter((part) => part.scrollWidth > part.clientWidth + 1 || part.scrollHeight > part.clientHeight + 1).map((part) => part.textContent));
      assert.deepEqual(cut, []);
    }
    await page.keyboard.press("t");
    assert((await page.locator("body").getAttribute("data-labels"))?.includes(`|${MARK}|`));
  });

  await fresh("cuts long names, and no column or line of the user's code", async () => {
    await page.setViewportSize({ width: 1024, height: 720 });
    for (const view of ["Sites", "Call tree", "Processes"]) {
      await openView(page, view);
      if (view !== "Processes") await search(page, "site_with_a_name");
      const cut = await page.locator(".scroll, .own-code ~ .place").evaluateAll((all) => all.filter((part) => part.scrollWidth > part.clientWidth).map((part) => part.textContent));
      assert.deepEqual(cut, []);
    }
  });

  await context.test("says so if it is cut short", async () => {
    const [whole, other] = [readFileSync("ranked.html"), await page.context().browser()?.newPage()];
    assert(other);
    for (const length of [2000, whole.indexOf("octet-stream") + 100, whole.length - 100]) {
      writeFileSync("cut.html", whole.subarray(0, length));
      await other.goto(fileUrl("cut.html"));
      assert.match(await other.locator("body").innerText(), /cut short/);
    }
    assert.doesNotMatch(await page.locator("body").innerText(), /cut short/);
  });
}));

/** The machinery of `import` lies between the two files' own frames. */
async function importIsFolded(page: Page): Promise<void> {
  const peakOf = (filter: string): number | undefined => report("python.gz", "--filter", filter).totals.peak_bytes;
  const fold = page.locator("tbody tr", { hasText: /\d+ frames/ });
  await openView(page, "Call tree");
  await press(page, "Top down");
  await search(page, "other.py");
  assert.equal(Number(await fold.locator("[data-value]").first().getAttribute("data-value")), peakOf("other.py"));
  assert.equal(await row(page, "_load_unlocked").count(), 0);
  await openView(page, "Flame graph");
  await search(page, "_load_unlocked");
  await page.getByText("matches in hidden dependency frames").waitFor();
  await press(page, "Show them");
  assert.equal((await figuresIn(page.locator(".matched"))).peak_bytes, peakOf("_load_unlocked"));
  await openView(page, "Call tree");
  await search(page, "other.py");
  await row(page, "_load_unlocked").waitFor();
  assert.equal(await fold.count(), 0);
  await search(page, "");
}

await test("Python's frames show their language and their source", () => {
  writeFileSync("other.py", "kept = bytearray(20_000_000)\n");
  writeFileSync("job.py", "import other\ndef build() -> bytearray:\n    return bytearray(50_000_000)\n\n\nkept = build()\n");
  execFileSync("/usr/bin/python3", ["job.py"], { env: { ...TRACED, TRACK_PYTHON: "objects", TRACK_OUTPUT: "python.gz" } });
  return browse(saved("python.html", "python.gz", "--sources"), async (page) => {
    for (const view of ["Call tree", "Sites"]) {
      await openView(page, view);
      assert.match(await page.locator("tbody tr").first().innerText(), /build\s*python\s*job\.py/);
    }
    await page.locator("tbody tr").first().click();
    assert.match(await page.locator(".panel > .source .current").innerText(), /return bytearray/);
    await page.locator(".frame", { hasText: /<module>\s*python/ }).getByRole("button").click();
    assert.match(await page.locator(".frames .current").innerText(), /kept = build/);

    await importIsFolded(page);

    await openView(page, "Flame graph");
    await press(page, "Inverted");
    for (const key of ["ArrowDown", "ArrowRight", "Enter"]) await page.locator(".flame canvas").press(key);
    await press(page, "Sites under the zoomed function");
    assert.match(await page.getByRole("searchbox").inputValue(), /^"<module>" in .*other\.py$/);
    assert.deepEqual(await page.locator("tbody .line .place").allInnerTexts(), ["other.py:1"]);
  });
});
