// The page against the command line, over random questions. CHOICES and SEED widen a run.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { test } from "node:test";
import type { Page } from "playwright-core";
import { answered, ask, recordPhased, rowsOf, serve } from "./asking";
import { type Figures, type Report, TRACKER, assertShows, browse, choose, figuresIn, report, saved, shownRange } from "./harness";

type Answer = Report & { heaps: (Figures & { name: string })[] };

const CHOICES = Number(process.env.CHOICES ?? 12);
const SEARCHES = ["", "", "via_leak", "start_child", "site_s", "phased.c"];
const FIGURES = ["allocations", "allocated_bytes", "live_bytes"];
let seed = Number(process.env.SEED ?? 1);

function pick<T>(options: T[]): T {
  seed = (Math.imul(seed, 1103515245) + 12345) >>> 0;
  return options[(seed >>> 12) % options.length] as T;
}

/** Null if the command refuses. */
function answerTo(flags: string[]): Answer | null {
  const { status, stdout } = spawnSync(TRACKER, ["report", "--format", "json", "--top", "0", ...flags], { encoding: "utf8" });
  return status === 0 ? (JSON.parse(stdout) as Answer) : null;
}

recordPhased("trace.gz", "family");
const whole = report() as Report & { duration_ms: number };

/** Tells whether there was anything to compare. */
async function compare(page: Page, isSaved: boolean): Promise<boolean> {
  const time = (): string => `${pick([...Array(Math.ceil(1.1 * whole.duration_ms)).keys()])}ms`;
  const pid = pick([0, ...whole.processes.map((process) => process.pid)]);
  const since = pick(["", "start", "peak", "mark:before", "mark:child", time(), time()]);
  const at = pick(["", "", "peak", "mark:after", "mark:child", time(), time()]);
  const [heap, search] = [pick(["malloc", "malloc", "mmap"]), pick(SEARCHES)];
  const figure = pick(since || at ? FIGURES : [...FIGURES, "short_lived_allocations"]);
  const state = { heap, since, at, search, figure };
  const what = JSON.stringify({ pid, ...state });
  await choose(page, "Process", pid ? `app (pid ${pid})` : "All");
  await answered(page);
  await ask(page, { ...state, view: "sites" });

  const scope = ["--heap", heap, ...(pid ? ["--process", String(pid)] : [])];
  const asked = ["--since", since || "start", "--at", at || "end"];
  if ((await page.locator(".notice.failure").count()) > 0) {
    // A saved page may have rounded a time to the other side of a mark.
    assert((isSaved && /ms/.test(since + at)) || answerTo([...scope, ...asked]) === null, `the page alone refuses ${what}`);
    return false;
  }
  const shown = await shownRange(page);
  for (const end of [1, 3]) {
    const isOwnMark = !pid || (asked[end] === "mark:child") !== (pid === whole.processes[0]?.pid);
    if (asked[end] === "peak" || (asked[end]?.startsWith("mark:") && isOwnMark)) assert.equal(shown[end], asked[end], what);
  }
  const all = answerTo([...scope, ...shown]);
  const found = search ? answerTo([...scope, ...shown, "--filter", search]) : all;
  assert(all && found, `the command alone refuses ${what}`);
  try {
    assertShows(await figuresIn(page.locator(".tiles")), all.totals);
    const rows = await rowsOf(page, ".sites");
    for (const [id, figures] of rows) assertShows(figures, found.sites.find((site) => site.id === id) ?? Object.fromEntries(Object.keys(figures).map((name) => [name, 0])));
    for (const site of found.sites) assert(rows.has(site.id) || !site[figure], `${site.function} has no row`);
    if (rows.size > 0) assertShows(await figuresIn(page.locator("tfoot")), found.totals);

    await ask(page, { ...state, view: "tree", tree: pick(["", "down"]) });
    const roots = await page.locator("tr[aria-level='1'] td:first-child [data-value]").evaluateAll((cells) => cells.map(({ dataset }) => Number(dataset.value)));
    assert.equal(roots.reduce((sum, value) => sum + value, 0), found.totals[figure]);

    await ask(page, { ...state, view: "processes" });
    const heaps = await rowsOf(page, ".heaps");
    for (const other of all.heaps) assertShows(heaps.get(`heap ${other.name}`) ?? {}, other);
  } catch (error) {
    throw new Error(`${what}, shown as ${shown.join(" ")}: ${String(error)}`);
  }
  return true;
}

async function compareMany(page: Page, isSaved: boolean): Promise<void> {
  let compared = 0;
  for (let tries = 0; compared < CHOICES; tries++) {
    assert(tries < 5 * CHOICES, "nearly every question was refused");
    compared += Number(await compare(page, isSaved));
  }
}

await test("a saved page agrees with the command line", () => browse(saved("page.html"), (page) => compareMany(page, true)));

await test("a served page agrees with the command line", async (context) =>
  browse((await serve(context)).url, (page) => compareMany(page, false), undefined, /status of 400/));
