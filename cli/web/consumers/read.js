// @ts-check
// Opens the exports in the current folder in the viewers that they are for, and prints as JSON what those showed.
// tests/tests/e2e/exports/browser.rs writes the files and judges the answer.

import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { Ajv } from "ajv";
import { chromium } from "playwright-core";

/** @typedef {import("playwright-core").Page} Page */
/** @typedef {{ type: "O" | "C", frame: number, at: number }} OpenOrClose */
/** @typedef {{ shared: { frames: { name: string }[] }, profiles: { events: OpenOrClose[] }[] }} Speedscope */

const DHAT = "file:///usr/libexec/valgrind/dh_view.html";
const SPEEDSCOPE = new URL("../node_modules/speedscope/dist/release/", import.meta.url);

/** @type {string[]} */
const problems = [];

/**
 * @param {string | URL} path
 * @returns {unknown}
 */
function readJson(path) {
  return JSON.parse(readFileSync(path, "utf8"));
}

/** @param {Page} page */
async function dhat(page) {
  await page.goto(DHAT);
  await page.setInputFiles("input[type=file]", "dhat.json");
  await page.locator("pre, .error").waitFor();
  await page.selectOption("select", { label: "Total (bytes)" });
  return page.locator("pre, .error").innerText();
}

/**
 * speedscope draws on a canvas, so it is asked to save what it has imported.
 * @param {Page} page
 * @param {string} file
 */
async function speedscope(page, file) {
  await page.goto(new URL("index.html", SPEEDSCOPE).href);
  await page.setInputFiles("input[type=file]", file);
  const [download] = await Promise.all([page.waitForEvent("download"), page.getByText("Export").click()]);
  const saved = /** @type {Speedscope} */ (readJson(await download.path()));
  /** @type {Record<string, number>} */
  const own = {};
  /** @type {string[]} */
  const stack = [];
  let counted = 0;
  for (const { type, frame, at } of saved.profiles.flatMap((profile) => profile.events)) {
    const innermost = stack.at(-1);
    if (innermost !== undefined) own[innermost] = (own[innermost] ?? 0) + at - counted;
    counted = at;
    if (type === "O") stack.push(saved.shared.frames[frame]?.name ?? "");
    else stack.pop();
  }
  return { own, total: Object.values(own).reduce((sum, weight) => sum + weight, 0) };
}

/** @param {Page} page */
async function flamegraph(page) {
  await page.goto(pathToFileURL(resolve("heap.svg")).href);
  /** @param {string} name */
  const box = (name) => page.locator(".frame", { has: page.getByText(name, { exact: true }) }).locator("rect");
  /** @param {string} name */
  const width = async (name) => (await box(name).boundingBox())?.width ?? 0;
  const spikeShare = async () => (await width("site_spike")) / (await width("all"));
  const share = await spikeShare();
  await box("site_spike").click();
  const zoomedShare = await spikeShare();
  await page.keyboard.press("Escape");
  page.once("dialog", (dialog) => void dialog.accept("ODD<b>"));
  await page.keyboard.press("/");
  const [heading, search] = await page.locator("#heading, #search").allTextContents();
  return { heading, search, share, zoomedShare, resetShare: await spikeShare() };
}

const validator = new Ajv({ strict: false });
const schema = /** @type {object} */ (readJson(new URL("file-format-schema.json", SPEEDSCOPE)));
if (!validator.validate(schema, readJson("heap.speedscope.json"))) problems.push(validator.errorsText());

const browser = await chromium.launch({
  executablePath: process.env["CHROMIUM"] ?? execFileSync("which", ["chromium"], { encoding: "utf8" }).trim(),
  // speedscope needs WebGL, with or without a graphics card.
  args: ["--enable-unsafe-swiftshader"],
});
try {
  const page = await browser.newPage({ offline: true });
  page.on("pageerror", (error) => problems.push(error.message));
  page.on("console", (message) => {
    if (message.type() === "error") problems.push(message.text());
  });
  const shown = {
    dhat: await dhat(page),
    speedscope: await speedscope(page, "heap.speedscope.json"),
    heapprofile: await speedscope(page, "heap.heapprofile"),
    flamegraph: await flamegraph(page),
  };
  console.log(JSON.stringify({ ...shown, problems }));
} finally {
  await browser.close();
}
