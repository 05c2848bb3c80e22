// For ./app built from driven/holdings.cpp.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { test } from "node:test";
import type { Locator, Page } from "playwright-core";
import { type Figures, type Report, TRACED, TRACKER, assertShows, browse, choose, figuresIn, openView, press, report, row, saved, search, startFirefox } from "./harness";

type Kind = Figures & { function: string; type: string | null };
interface ScanReport extends Report {
  reachability: {
    owners: (Figures & { cycle: boolean; members: Kind[]; holds: Kind[] })[];
    roots: (Figures & { root: { label: string } })[];
  };
  resident_memory: (Figures & { rss_parts: Figures })[];
  timeline: { rss_parts: Figures | null }[];
}

const SCANNED = { ...TRACED, TRACK_SCAN: "1" };
const scanReport = (...words: string[]): ScanReport => report("--top", "0", ...words) as ScanReport;
const total = (parts: Figures): number => Object.values(parts).reduce((sum, bytes) => sum + bytes, 0);
const allFigures = async (parts: Locator): Promise<Figures[]> => Promise.all((await parts.all()).map(figuresIn));
const amounts = (all: Figures[]): Figures[] => all.map(({ bytes = -1, allocations = -1 }) => ({ bytes, allocations }));

async function assertLost(page: Page, { totals, reachability }: ScanReport): Promise<void> {
  await openView(page, "Lost");
  assertShows(await figuresIn(page.locator(".balance")), totals);
  const rows = page.locator(".owners tbody tr");
  assert.deepEqual(await allFigures(rows), amounts(reachability.owners));
  for (const [at, { cycle, members, holds }] of reachability.owners.entries()) {
    await rows.nth(at).click();
    assert.equal(await page.locator(".owner.cycle").count(), Number(cycle));
    assert.deepEqual(await allFigures(page.locator(".owner li")), amounts(members));
    assert.deepEqual(await allFigures(page.locator(".owned li")), amounts(holds));
  }
}

async function assertHolders(page: Page, { reachability }: ScanReport, byType: Report): Promise<void> {
  await openView(page, "Holders");
  await press(page, "Root");
  assert.equal(await page.locator("tr[aria-level='1']").count(), reachability.roots.length);
  for (const share of reachability.roots) assertShows(await figuresIn(row(page, share.root.label)), share, 2);
  await press(page, "Type");
  assert.equal(await page.locator(".types tbody tr").count(), byType.sites.length);
  for (const type of byType.sites) assertShows(await figuresIn(row(page, type.label)), type, 5);
  await press(page, "Root");
}

async function assertResident(page: Page, { resident_memory: [memory], sites, timeline }: ScanReport): Promise<void> {
  await openView(page, "Resident");
  const points = timeline.flatMap(({ rss_parts }) => (rss_parts ? [rss_parts] : []));
  const highest = points.reduce((most, parts) => (total(parts) > total(most) ? parts : most));
  assertShows(await figuresIn(page.locator(".rss .legend")), { ...highest, rss_bytes: total(highest) }, 1 + Object.values(highest).filter(Boolean).length);
  assertShows(await figuresIn(page.locator(".resident .controls")), memory, 1);
  assert.equal((await figuresIn(row(page, "free, on pages in use"))).bytes, memory?.free_beside_bytes);
  const rows = await page.locator(".page-sites tbody tr").all();
  assert(rows.length > 0);
  for (const shown of rows) {
    const id = await shown.getAttribute("data-key");
    assertShows(await figuresIn(shown), sites.find((site) => site.id === id), 3);
  }
}

async function assertScanViews(page: Page, ...flags: string[]): Promise<void> {
  const expected = scanReport(...flags);
  await assertLost(page, expected);
  await assertHolders(page, expected, scanReport("--group-by", "type", ...flags));
  if (expected.resident_memory.length === 1) await assertResident(page, expected);
}

/** The numbers that a saved page draws its map from. */
function mapOf(page: Page): Promise<{ sites: { id: string }[]; map: { areas: { bytes: number[]; shares: number[][] }[] } }> {
  return page.evaluate(async () => {
    const bytes = Uint8Array.from(atob(document.getElementById("data")?.textContent ?? ""), (letter) => letter.charCodeAt(0));
    const data = (await new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json()) as { sheets: [{ scans: { resident: { scans: [never] } } }] };
    return data.sheets[0].scans.resident.scans[0];
  });
}

await test("a saved page has the report's verdict, holders and pages, for the run and for each process", async () => {
  execFileSync("./app", { input: "", env: { ...SCANNED, TRACK_OUTPUT: "exit.gz" } });
  const whole = scanReport("exit.gz");
  await browse(saved("exit.html", "exit.gz"), async (page) => {
    await page.getByRole("tab", { name: "Lost", selected: true }).waitFor();
    assert.deepEqual(await figuresIn(row(page, "Peer ⇄ Link")), { bytes: 20 * 64, allocations: 20 });
    assert.deepEqual(await figuresIn(row(page, "site_orphan")), { bytes: 3 * 5040, allocations: 6 });
    await assertScanViews(page, "exit.gz");

    // The table retains its list, but not the block at its end, which another global holds too.
    assert.deepEqual(await figuresIn(row(page, "site_table")), { retained_bytes: 50_300, bytes: 50_300, own_bytes: 300, own_allocations: 1 });
    assert.deepEqual(await figuresIn(row(page, "global spare")), { retained_bytes: 0, bytes: 7000 });
    await row(page, "global registry").click();
    await page.reload();
    await page.locator("tr[aria-expanded=false]", { hasText: "global registry" }).waitFor();
    await search(page, "site_shared");
    assert.equal((await figuresIn(row(page, "site_shared"))).retained_bytes, 7000);
    await search(page, "");

    await openView(page, "Sites");
    assertShows(await figuresIn(page.locator(".tiles")), whole.totals);
    for (const figure of ["Lost", "Pinned"]) {
      await choose(page, "Figure", figure);
      for (const site of whole.sites) assertShows(await figuresIn(page.locator(`tr[data-key="${site.id}"]`)), site);
    }
    for (const [at, { pid }] of whole.processes.entries()) {
      await page.getByRole("combobox", { name: "Process" }).selectOption({ index: at + 1 });
      assertShows(await figuresIn(page.locator(".tiles")), report("exit.gz", "--process", String(pid)).totals);
      await assertScanViews(page, "exit.gz", "--process", String(pid));
    }
  });
});

await test("Firefox shows the views of a scan", () => browse(saved("exit.html", "exit.gz"), (page) => assertScanViews(page, "exit.gz"), startFirefox));

await test("the map's squares add up to each site's figures, and show what pins free memory", async () => {
  const flags = ["exit.gz", "--process", String(report("exit.gz").processes[0]?.pid)];
  const { sites, resident_memory: [memory] } = scanReport(...flags);
  await browse(saved("map.html", "--group-by", "type", ...flags), async (page) => {
    await page.locator(".types").waitFor();
    const { sites: listed, map: { areas } } = await mapOf(page);
    const sums = listed.map(() => [0, 0]);
    for (const numbers of areas.flatMap(({ shares }) => shares)) {
      for (let at = 0; at < numbers.length; at += 3) {
        const [site = -1, used = 0, pinned = 0] = numbers.slice(at, at + 3);
        sums[site] = [(sums[site]?.[0] ?? 0) + used, (sums[site]?.[1] ?? 0) + pinned];
      }
    }
    const expected = listed.map(({ id }) => sites.find((site) => site.id === id));
    assert.deepEqual([...sums], expected.map((site) => [(site?.resident_bytes ?? 0) + (site?.overhead_bytes ?? 0), site?.pinned_bytes]));
    const bytes = areas.flatMap(({ bytes }) => bytes).reduce((sum, more) => sum + more);
    assert.equal(bytes, (memory?.rss_parts.malloc_bytes ?? 0) + (memory?.rss_parts.malloc_overhead_bytes ?? 0));

    await openView(page, "Resident");
    const canvas = page.locator(".map canvas");
    const picture = (): Promise<string> => canvas.evaluate((canvas: HTMLCanvasElement) => canvas.toDataURL());
    // Scrolling closes a tooltip, and its event comes with the next frame.
    await canvas.evaluate((canvas) => new Promise((drawn) => { canvas.scrollIntoView(); requestAnimationFrame(drawn); }));
    await canvas.hover();
    await page.getByRole("tooltip").filter({ hasText: /site_receipt\s*uses \d+ B, pins [34]\.\d KiB/ }).waitFor();
    const before = await picture();
    await canvas.click();
    await page.locator(".page-sites [aria-selected=true]", { hasText: "site_receipt" }).waitFor();
    assert.notEqual(await picture(), before);
  });
});

await test("a served page scans its running program", async (context) => {
  const program = spawn("./app", { env: SCANNED });
  context.after(() => program.kill());
  await once(program.stdout, "data");
  const server = spawn(TRACKER, ["serve", "--port", "0"], { stdio: ["ignore", "pipe", "inherit"] });
  context.after(() => server.kill());
  await browse(String(await once(server.stdout, "data")).trim(), async (page) => {
    await openView(page, "Lost");
    await page.getByRole("combobox", { name: "Process" }).selectOption({ index: 1 });
    await page.getByText("There is no scan yet").waitFor();
    await press(page, "Scan now");
    await page.getByText("As of “scan-1”").waitFor();
    assert.equal(await row(page, "site_later").count(), 0);

    program.stdin.write("\n");
    await once(program.stdout, "data");
    await press(page, "Scan now");
    await page.getByText("As of “scan-2”").waitFor();
    assert.deepEqual(await figuresIn(row(page, "site_later")), { bytes: 100_000, allocations: 1 });
    const flags = ["--process", String(program.pid)];
    await assertLost(page, scanReport(...flags));
    await assertHolders(page, scanReport(...flags), scanReport("--group-by", "type", ...flags));

    program.stdin.end();
    await page.getByText("As of the exit").waitFor();
    await page.getByRole("button", { name: "Scan now" }).waitFor({ state: "detached" });
  });
});
