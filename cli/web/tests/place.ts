// A served page of driven/ranked.cpp, whose sites and stacks change places at each command.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { test } from "node:test";
import type { Locator } from "playwright-core";
import { TRACED, TRACKER, awaitOutput, browse, openView, press, row } from "./harness";

await test("an update keeps the reader's place", async (context) => {
  const program = spawn("./app", { env: TRACED });
  context.after(() => program.kill());
  await awaitOutput(program, /(ready)\n/);
  const server = spawn(TRACKER, ["serve", "--port", "0"]);
  context.after(() => server.kill());

  await browse(await awaitOutput(server, /(http\S+)\n/), async (page) => {
    const tooltip = page.getByRole("tooltip");
    const peak = page.locator(".tiles [data-figure=peak_bytes]");
    let commands = 0;
    const command = (): boolean => program.stdin.write(commands++ % 2 ? "b" : "a");
    /** Until the page shows both blocks of the last command. */
    const shown = (): Promise<void> =>
      page.waitForFunction((least) => Number(document.querySelector<HTMLElement>(".tiles [data-figure=peak_bytes]")?.dataset.value) >= least,
        (5 << 20) * (2 ** commands - 1) + 9_000_000).then(() => undefined);
    const update = (): Promise<void> => (command(), shown());
    /** A click during which the server sends news. */
    const slowClick = async (target: Locator): Promise<void> => {
      await target.hover();
      await page.mouse.down();
      const answer = page.waitForResponse((response) => response.url().includes("api/sheet") && response.status() === 200);
      command();
      await (await answer).finished();
      await page.evaluate(() => new Promise((resolve) => setTimeout(resolve, 100)));
      await page.mouse.up();
      await shown();
    };
    command();
    await update();

    await context.test("a click on a tab", async () => {
      await slowClick(page.getByRole("tab", { name: "Sites" }));
      assert.match(page.url(), /view=sites/);
    });
    await openView(page, "Sites");
    await context.test("a click on a row that is about to move", async () => {
      await slowClick(row(page, "site_b"));
      assert.deepEqual(await page.locator(".panel h3").allInnerTexts(), ["site_b"]);
    });

    await row(page, "site_shared").click();
    const [source, openStack] = [page.locator(".panel > .source pre"), page.locator(".panel .frames")];
    const colours = (): Promise<string[]> =>
      Promise.all(["site_a", "site_b"].map((name) => row(page, name).locator(".swatch").evaluate((swatch) => getComputedStyle(swatch).backgroundColor)));
    const before = await colours();
    assert.match(await openStack.innerText(), /from_b/);
    await source.evaluate((lines) => (lines.scrollLeft = 60));
    await row(page, "site_a").focus();
    await row(page, "site_a").locator(".name").evaluate((name) => getSelection()?.setBaseAndExtent(name.firstChild ?? name, 0, name.firstChild ?? name, 6));
    await peak.hover();
    await tooltip.waitFor();
    await tooltip.evaluate((box: HTMLElement) => new MutationObserver(() => box.hidden && box.classList.add("was-hidden")).observe(box, { attributeFilter: ["hidden"] }));
    await update();
    assert.match(await page.locator("tbody").innerText(), /site_a[^]*site_b/);
    await context.test("selected text", async () => assert.equal(await page.evaluate(() => getSelection()?.toString()), "site_a"));
    await context.test("the focus", async () => assert.match(await page.locator(":focus").innerText(), /^\s*site_a/));
    await context.test("the source's sideways scroll", async () => assert.equal(await source.evaluate((lines) => lines.scrollLeft), 60));
    await context.test("the opened stack", async () => assert.match(await openStack.innerText(), /from_b/));
    await context.test("the sites' colours", async () => assert.deepEqual(await colours(), before));
    await context.test("a tooltip, with its new figure", async () => {
      assert.equal(await page.locator(".was-hidden").count(), 0);
      assert.equal((await tooltip.innerText()).replace(/\D/g, ""), await peak.getAttribute("data-value"));
    });

    await context.test("the timeline's tooltip", async () => {
      await page.locator(".u-over").hover();
      await tooltip.waitFor();
      await update();
      await page.evaluate(() => new Promise((resolve) => setTimeout(resolve, 100)));
      assert(await tooltip.isVisible());
    });
    await context.test("the flame graph's tooltip, with its new figure", async () => {
      await openView(page, "Flame graph");
      await press(page, "Inverted");
      await page.locator(".flame canvas").hover({ position: { x: 30, y: 10 } });
      await update();
      assert((await tooltip.innerText()).includes(await peak.innerText()));
    });
  });
});
