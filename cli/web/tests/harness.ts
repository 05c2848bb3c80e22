// Runs tracker and a browser, and reads a page as a user would.

import assert from "node:assert/strict";
import { type ChildProcessWithoutNullStreams as Child, execFileSync } from "node:child_process";
import { existsSync } from "node:fs";
import { delimiter, join, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { type Browser, type Locator, type Page, chromium, firefox } from "playwright-core";

export const MARKUP = "</script><img src=x onerror=alert(1)>";
export const TRACKER = process.env.TRACKER ?? "tracker";
export const TRACED = { ...process.env, LD_PRELOAD: process.env.LIBTRACK };

export type Figures = Record<string, number>;
export type Site = Figures & { id: string; function: string; label: string };
export interface Report {
  totals: Figures & { standard_errors?: Figures };
  sites: (Site & { sizes: { allocations: number }[] })[];
  processes: (Figures & { pid: number })[];
}

export function tracker(...words: string[]): string {
  return execFileSync(TRACKER, words, { encoding: "utf8", maxBuffer: 1 << 28 });
}

export function record(trace: string, commands = "", settings: Record<string, string> = {}): void {
  execFileSync("./app", [MARKUP], { input: commands, env: { ...TRACED, ...settings, TRACK_OUTPUT: trace } });
}

export function report(...words: string[]): Report {
  return JSON.parse(tracker("report", "--format", "json", "--stacks", "1", ...words)) as Report;
}

export function fileUrl(name: string): string {
  return pathToFileURL(resolve(name)).href;
}

export function saved(name: string, ...words: string[]): string {
  tracker("report", "--format", "html", "-o", name, ...words);
  return fileUrl(name);
}

export function awaitOutput(child: Child, pattern: RegExp): Promise<string> {
  return new Promise((resolve, reject) => {
    let output = "";
    child.stderr.pipe(process.stderr);
    child.on("exit", () => reject(new Error(`it ended after: ${output}`)));
    child.stdout.on("data", (more) => {
      const [, found] = pattern.exec((output += String(more))) ?? [];
      if (found) resolve(found);
    });
  });
}

function program(name: string, variable: string): string {
  const path = process.env[variable] ?? process.env.PATH?.split(delimiter).map((folder) => join(folder, name)).find(existsSync);
  assert(path, `${name} is not on PATH: see scripts/install-test-deps`);
  return path;
}

export function startChromium(): Promise<Browser> {
  return chromium.launch({ executablePath: program("chromium", "CHROMIUM"), args: ["--disable-gpu", "--disable-quic"] });
}

/** The channel is that of Mozilla's own builds, which are driven through WebDriver BiDi. */
export function startFirefox(): Promise<Browser> {
  return firefox.launch({ executablePath: program("firefox-esr", "FIREFOX"), channel: "moz-firefox" });
}

/** Fails on any error in the console, any request that leaves the page's origin, and any markup from a trace, unless it is `expected`. */
export async function browse(url: string, use: (page: Page) => Promise<void>, start = startChromium, expected?: RegExp): Promise<void> {
  const browser = await start();
  try {
    const page = await browser.newPage({ viewport: { width: 1400, height: 1100 } });
    const problems: string[] = [];
    page.setDefaultTimeout(30_000);
    page.on("console", (message) => ["error", "warning"].includes(message.type()) && problems.push(message.text()));
    page.on("pageerror", (error) => problems.push(String(error.stack)));
    page.on("request", (request) => request.url().startsWith(url.replace(/#.*/, "")) || problems.push(`a request for ${request.url()}`));
    await page.goto(url);
    await page.locator(".tiles").waitFor();
    await use(page).finally(() => assert.deepEqual(problems.filter((problem) => !expected?.test(problem)), []));
    assert.equal(await page.locator("img").count(), 0);
  } finally {
    await browser.close();
  }
}

/** The exact figures that lie inside an element. */
export async function figuresIn(part: Locator): Promise<Figures> {
  await part.first().waitFor();
  const pairs = await part.locator("[data-figure]").evaluateAll((amounts) =>
    amounts.map(({ dataset }): [string, number] => [dataset.figure ?? "", Number(dataset.value)]));
  return Object.fromEntries(pairs);
}

/** Every figure that is shown must be the expected one. `lasting_bytes` is the page's own. */
export function assertShows(shown: Figures, expected: Figures | undefined, least = 4): void {
  const names = Object.keys(shown).filter((name) => name !== "lasting_bytes");
  assert(expected && names.length >= least, `only ${names.join()} are shown`);
  assert.deepEqual(names.map((name) => [name, shown[name]]), names.map((name) => [name, expected[name]]));
}

export function row(page: Page, name: string): Locator {
  return page.locator("tbody tr").filter({ has: page.getByText(name, { exact: true }) }).first();
}

export async function openView(page: Page, name: string): Promise<void> {
  await page.getByRole("tab", { name }).click();
}

export async function choose(page: Page, menu: string, label: string): Promise<void> {
  await page.getByRole("combobox", { name: menu, exact: true }).selectOption({ label });
}

export async function press(page: Page, name: string): Promise<void> {
  await page.getByRole("button", { name, exact: true }).click();
}

export async function search(page: Page, text: string): Promise<void> {
  await page.getByRole("searchbox").fill(text);
  await page.waitForFunction((text) => (new URLSearchParams(location.hash.slice(1)).get("search") ?? "") === text, text);
}

/** Between two shares of the timeline's width. */
export async function drag(page: Page, from: number, to: number): Promise<void> {
  const box = await page.locator(".u-over").boundingBox();
  assert(box);
  await page.mouse.move(box.x + from * box.width, box.y + 50);
  await page.mouse.down();
  await page.mouse.move(box.x + to * box.width, box.y + 50, { steps: 3 });
  await page.mouse.up();
}

/** The flags for the range that the page says it shows. */
export async function shownRange(page: Page): Promise<string[]> {
  const end = (label: string): Promise<string> => page.getByLabel(label, { exact: true }).inputValue();
  return ["--since", await end("From"), "--at", await end("To")];
}

/** The totals, and the row of every site. */
export async function assertMatches(page: Page, expected: Report): Promise<void> {
  await openView(page, "Sites");
  assertShows(await figuresIn(page.locator(".tiles")), expected.totals);
  assertShows(await figuresIn(page.locator("tfoot")), expected.totals);
  let compared = 0;
  for (const site of expected.sites) {
    const shown = page.locator(`tr[data-key="${site.id}"]`);
    // A site that only leaks has no row in a range.
    if (site.allocations === 0 && (await shown.count()) === 0) continue;
    assertShows(await figuresIn(shown), site);
    compared++;
  }
  assert(compared > 0);
}
