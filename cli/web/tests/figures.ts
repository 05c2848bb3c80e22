// Questions about driven/phased.c whose answers are easy to get wrong.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { test } from "node:test";
import type { Page } from "playwright-core";
import { answered, ask, recordPhased, rowsOf, serve, typeMoment } from "./asking";
import { TRACKER, assertMatches, assertShows, browse, choose, figuresIn, fileUrl, openView, report, row, saved, search, tracker } from "./harness";

recordPhased("trace.gz", "family");
const [, brief = 0, large = 0] = report().processes.map(({ pid }) => pid);
const whole = saved("whole.html");

async function visit(page: Page, url: string): Promise<void> {
  await page.goto("about:blank");
  await page.goto(url);
  await page.locator(".tiles").waitFor();
}

function judged(name: string, ...words: string[]): string {
  spawnSync(TRACKER, [...words, "--format", "html", "-o", name]);
  return fileUrl(name);
}

await test("saved pages", (context) => browse(whole, async (page) => {
  const part = (name: string, url: string, use: () => Promise<void>): Promise<void> => context.test(name, () => visit(page, url).then(use));

  await part("a searched call tree counts only the stacks that match", `${whole}#view=tree&figure=allocations&search=via_leak`, async () => {
    const shown = await row(page, "site_shared").locator("[data-value]").first().getAttribute("data-value");
    assert.equal(Number(shown), report("--filter", "via_leak").totals.allocations);
  });

  await part("the peak is the chosen process's", whole, async () => {
    await choose(page, "Process", `app (pid ${brief})`);
    await typeMoment(page, "To", "peak");
    await assertMatches(page, report("--process", String(brief), "--at", "peak"));
    assert.equal((await figuresIn(row(page, "site_spike"))).survivor_bytes, 200000);
  });

  await part("a chosen process keeps its blocks past its exit", whole, async () => {
    const past = `${Math.ceil((report().processes[1]?.end_ms ?? NaN) / 10) * 10 + 10}ms`;
    await choose(page, "Process", `app (pid ${brief})`);
    await typeMoment(page, "To", past);
    const { totals } = report("--process", String(brief), "--at", past);
    assert(totals.survivor_bytes);
    assertShows(await figuresIn(page.locator(".tiles")), totals);
  });

  await part("the heaps are the chosen process's", `${whole}#view=processes`, async () => {
    await choose(page, "Process", `app (pid ${large})`);
    assertShows((await rowsOf(page, ".heaps")).get("heap mmap") ?? {}, report("--process", String(large), "--heap", "mmap").totals);
  });

  await part("marks and the peak are exact", whole, async () => {
    await typeMoment(page, "From", "mark:before");
    await typeMoment(page, "To", "mark:after");
    await assertMatches(page, report("--since", "mark:before", "--at", "mark:after"));
    assert.equal((await figuresIn(row(page, "site_between"))).survivor_bytes, 500000);
    await ask(page, { view: "sites", at: "peak" });
    assert.equal((await figuresIn(row(page, "site_spike"))).survivor_bytes, 800000);
    await page.getByText("Exact range").waitFor();
    await typeMoment(page, "From", "mark:befor");
    assert.match(await page.getByLabel("From", { exact: true }).evaluate((input: HTMLInputElement) => input.validationMessage), /no mark “befor”.*before/);
  });

  await part("it opens on the figure of --sort", saved("sorted.html", "--sort", "growth_bytes"), async () => {
    assert.equal(await page.getByRole("combobox", { name: "Figure" }).inputValue(), "growth_bytes");
    await assertMatches(page, report());
    await choose(page, "Figure", "Short-lived");
    assert.equal((await figuresIn(page.locator("tfoot"))).short_lived_allocations, report().totals.short_lived_allocations);
  });

  await part("start and end mean the whole run, whatever it was saved with", saved("narrow.html", "--since", "mark:before", "--at", "mark:after"), async () => {
    await typeMoment(page, "From", "start");
    await typeMoment(page, "To", "end");
    await assertMatches(page, report());
  });

  recordPhased("growing.gz", "growing");
  await part("the stack that grows is marked, and not its site's working set", `${saved("growing.html", "growing.gz")}#view=sites`, async () => {
    const rate = /Still growing\s+(\S+ \S+)/.exec(tracker("report", "growing.gz"))?.[1];
    const badges = (): Promise<string[]> => page.locator("td .badge.warning").allTextContents();
    await row(page, "site_shared").click();
    assert.deepEqual(await badges(), [`growing ${rate ?? ""}`]);
    assert.match(await page.locator(".stack > [aria-expanded=true]").innerText(), /growing[^]*via_leak/);
    assert.doesNotMatch(await page.locator(".stack", { hasText: "via_working_set" }).first().innerText(), /growing \+/);
    await search(page, "via_working_set");
    assert.deepEqual(await badges(), []);
    await search(page, "");
    const counts = [];
    for (const { pid } of report("growing.gz").processes) {
      await choose(page, "Process", `app (pid ${pid})`);
      counts.push((await badges()).length);
    }
    assert.deepEqual(counts, [1, 0]);
  });

  recordPhased("base.gz", "sized", "0", "0");
  recordPhased("more.gz", "sized", "1", "0");
  recordPhased("mapped.gz", "sized", "0", "2");
  const rule = ["--fail-on", "leaked_bytes>+0"];
  const diff = judged("diff.html", "diff", "base.gz", "more.gz", ...rule);
  await part("a diff's total has the unchanged sites too", diff, async () => {
    assert.match(await page.locator("tfoot").innerText(), /\+15\.2%/);
  });

  await part("a caller is blamed for its own part", diff, async () => {
    const words = /\+700,000 B in site_shared, 500,000 B of it from via_leak/;
    assert.match(await page.locator(".verdict").innerText(), words);
    assert.match(await row(page, "site_shared").innerText(), /\+684 KiB/);
    assert.match(spawnSync(TRACKER, ["diff", "base.gz", "more.gz", ...rule], { encoding: "utf8" }).stdout, words);
  });

  await part("a verdict opens on the heap whose rule broke", judged("mapped.html", "diff", "base.gz", "mapped.gz", "--fail-on", "mmap:leaked_bytes>+0"), async () => {
    assert.match(await page.locator(".verdict").innerText(), /Failed/);
    assert.equal(await page.getByRole("combobox", { name: "Heap" }).inputValue(), "mmap");
    await row(page, "site_mapped").waitFor();
  });
}, undefined, /a request for (file|about):/));

await test("a served page has the chosen process's peak", async (context) => {
  const { url } = await serve(context);
  await browse(url, async (page) => {
    await typeMoment(page, "To", "peak");
    await choose(page, "Process", `app (pid ${brief})`);
    await answered(page);
    await assertMatches(page, report("--process", String(brief), "--at", "peak"));
    await openView(page, "Processes");
    await page.getByRole("button", { name: "Show all 3" }).click();
    await answered(page);
    await assertMatches(page, report("--at", "peak"));
  });
});
