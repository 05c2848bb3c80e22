// What a saved and a served page must both do, for a finished run of driven/explored.c in trace.gz.

import assert from "node:assert/strict";
import type { Page } from "playwright-core";
import { MARKUP, assertMatches, assertShows, choose, figuresIn, openView, press, report, row, search } from "./harness";

const CACHE_BYTES = 40 * 3000;
const WORKER_BYTES = 7 * 5000;

async function flameGraph(page: Page, peak: number | undefined): Promise<void> {
  const status = async (): Promise<[string, number | undefined]> =>
    [await page.locator(".status .name").innerText(), (await figuresIn(page.locator(".status"))).peak_bytes];
  await openView(page, "Flame graph");
  assert.deepEqual(await status(), ["all", peak]);
  await press(page, "Inverted");
  await page.locator(".flame canvas").hover({ position: { x: 30, y: 30 } });
  assert.match(await page.getByRole("tooltip").innerText(), /site_table[^]*explored\.c[^]*1\.0 MiB/);
  await page.locator(".flame canvas").click({ position: { x: 30, y: 30 } });
  await page.reload();
  assert.deepEqual(await status(), ["site_table", 1 << 20]);
  await page.locator(".flame canvas").press("ArrowDown");
  assert.deepEqual(await status(), ["main", 1 << 20]);
  await page.keyboard.press("Escape");
  assert.doesNotMatch(page.url(), /zoom/);
  await page.keyboard.press("i");
  await search(page, "site_table");
  assert.equal((await figuresIn(page.locator(".matched"))).peak_bytes, 1 << 20);
  await search(page, "");
}

async function callTree(page: Page): Promise<void> {
  const numbers = (name: string): Promise<number[]> =>
    row(page, name).locator("[data-value]").evaluateAll((amounts) => amounts.map(({ dataset }) => Number(dataset.value)));
  await openView(page, "Call tree");
  await choose(page, "Figure", "Leaked");
  assert.deepEqual(await numbers("site_cache"), [CACHE_BYTES, CACHE_BYTES]);
  await row(page, "site_cache").press("ArrowRight");
  assert.deepEqual(await numbers("inlined_helper"), [CACHE_BYTES, 0]);
  assert.match(await row(page, "inlined_helper").innerText(), /100%/);
  await page.getByLabel("Inlined frames").uncheck();
  assert.equal(await row(page, "inlined_helper").count(), 0);
  assert.deepEqual(await numbers("serve_requests"), [CACHE_BYTES, 0]);
  await page.getByLabel("Inlined frames").check();

  await press(page, "Top down");
  await search(page, "site_");
  const found = report("--filter", "site_").totals.leaked_bytes ?? 0;
  assert.deepEqual(await numbers("main"), [found - WORKER_BYTES, 0]);
  assert((await row(page, "site_cache").innerText()).includes(`${((100 * CACHE_BYTES) / found).toFixed(1)}%`));
  await search(page, "site_cache");
  assert.deepEqual(await numbers("main"), [CACHE_BYTES, 0]);
  assert.equal(await row(page, "site_child").count(), 0);
  await search(page, "no such function");
  await page.getByText("Nothing matches").waitFor();
  await press(page, "Clear it");
}

async function siteTable(page: Page): Promise<void> {
  const whole = report();
  await assertMatches(page, whole);
  await page.locator("th").getByText("Allocations").click();
  assert.match(await page.locator("tbody tr").first().innerText(), /site_scratch.*2,000/s);
  await page.locator("th").getByText("Allocations").click();
  assert.match(await page.locator("tbody tr").last().innerText(), /site_scratch/);
  await row(page, "site_request").press("Enter");
  const site = whole.sites.find((other) => other.function === "site_request");
  assertShows(await figuresIn(page.locator(".panel .figures")), site, 2);
  const sizes = await page.getByLabel("Sizes").locator("[data-count]").evaluateAll((rows) => rows.map(({ dataset }) => Number(dataset.count)));
  assert.deepEqual(sizes, site?.sizes.map(({ allocations }) => allocations));
  assert.match(await page.getByLabel("Lifetimes").innerText(), /ms/);
  assert.match(await page.locator(".source .current").innerText(), /MALLOC_SITE\(site_request\)/);
  await page.locator(".frame", { hasText: "serve_requests" }).getByRole("button").click();
  assert.match(await page.locator(".frames .current").innerText(), /= site_request\(/);
  await press(page, "Close");
}

async function choices(page: Page): Promise<void> {
  const worker = report("--group-by", "thread").sites.find(({ label }) => label.startsWith("<b>worker</b>"));
  assert.equal(await page.getByRole("combobox", { name: "Thread" }).evaluate((menu: HTMLSelectElement) => menu.selectedOptions[0]?.text), "All");
  await press(page, "Thread");
  assertShows(await figuresIn(row(page, worker?.label ?? "")), worker);
  await choose(page, "Thread", worker?.label ?? "");
  assertShows(await figuresIn(page.locator(".tiles")), worker);
  await choose(page, "Thread", "All");
  await press(page, "Site");

  const child = report().processes[1];
  await openView(page, "Processes");
  assertShows(await figuresIn(row(page, `app (pid ${child?.pid ?? 0})`)), child);
  await row(page, `app (pid ${child?.pid ?? 0})`).click();
  await assertMatches(page, report("--process", String(child?.pid)));
  await choose(page, "Process", "All");

  await choose(page, "Heap", `device${MARKUP}`);
  await press(page, "Name");
  for (const name of report("--heap", `device${MARKUP}`, "--group-by", "name").sites) assertShows(await figuresIn(row(page, name.label)), name, 7);
  assert.equal((await figuresIn(row(page, `weights${MARKUP}`))).to_device_bytes, 6000);
  await press(page, "Site");
  await choose(page, "Heap", "malloc");
  await row(page, "site_table").waitFor();
}

async function overview(page: Page): Promise<void> {
  assert((await page.locator("h1").innerText()).includes(MARKUP));
  assert.equal(Number(await page.locator("[data-rss]").getAttribute("data-rss")), Math.max(...report().processes.map((process) => process.peak_rss_bytes ?? 0)));
  assert.match(await page.locator(".legend").innerText(), /^site_table[^]*odd<img[^]*RSS/);
  await page.locator(".u-over").hover();
  assert.match(await page.getByRole("tooltip").innerText(), /site_table\s+1\.0 MiB[^]*RSS/);
  const background = (): Promise<string> => page.evaluate(() => getComputedStyle(document.documentElement).backgroundColor);
  const light = await background();
  await page.keyboard.press("t");
  assert.notEqual(await background(), light);
  await page.keyboard.press("?");
  await page.getByRole("dialog").getByText("Switch view").waitFor();
  await page.keyboard.press("Escape");
  await page.getByRole("dialog").waitFor({ state: "detached" });

  const size = page.viewportSize();
  await page.setViewportSize({ width: 380, height: 800 });
  for (const key of "4321") {
    await page.keyboard.press(key);
    await page.waitForFunction(() => document.documentElement.scrollWidth <= innerWidth);
  }
  if (size) await page.setViewportSize(size);
}

export async function tour(page: Page): Promise<void> {
  const { totals } = report();
  await overview(page);
  await flameGraph(page, totals.peak_bytes);
  await callTree(page);
  await siteTable(page);
  await choices(page);
}
