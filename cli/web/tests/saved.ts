import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { gunzipSync } from "node:zlib";
import { assertMatches, browse, drag, figuresIn, record, report, row, saved, shownRange } from "./harness";
import { tour } from "./tour";

record("trace.gz");

await test("every view, and times rounded to intervals", () =>
  browse(saved("whole.html", "--sources"), async (page) => {
    await tour(page);
    await drag(page, 0.3, 0.7);
    await page.getByText("Rounded to intervals").waitFor();
    const range = await shownRange(page);
    await assertMatches(page, report(...range));
    // The child lives through some of these, and is gone in others.
    for (const hash of ["at=20ms", "since=20ms&at=150ms", "since=100ms", "since=mark:loaded"]) {
      await page.evaluate((hash) => (location.hash = hash), hash);
      await page.getByRole("tab", { name: "Flame graph", selected: true }).waitFor();
      await assertMatches(page, report(...(await shownRange(page))));
    }
    const cache = await figuresIn(row(page, "site_cache"));
    assert(cache.lasting_bytes && cache.lasting_bytes === cache.allocated_bytes);
    assert.equal((await figuresIn(row(page, "site_request"))).lasting_bytes, 0);
    await page.keyboard.press("Escape");
    await assertMatches(page, report());
  }));

await test("the report's flags apply, and sources stay out unless asked for", () => {
  const flags = ["--since", "mark:loaded", "--filter", "serve_requests"];
  return browse(saved("part.html", "--sort", "allocations", ...flags), async (page) => {
    await assertMatches(page, report(...flags));
    await page.locator("tbody tr").first().click();
    assert.match(await page.locator(".panel").innerText(), /^site_scratch[^]*--sources/);
    const data = (name: string): string => String(gunzipSync(Buffer.from(/octet-stream">([^<]*)/.exec(readFileSync(name, "utf8"))?.[1] ?? "", "base64")));
    assert.deepEqual(["whole.html", "part.html"].map((name) => data(name).includes("MALLOC_SITE")), [true, false]);
    assert.match(readFileSync("part.html", "utf8"), /connect-src 'none'[^]*includes uplot[^]*Permission is hereby granted/);
  });
});

await test("estimates are marked", () => {
  record("sampled.gz", "", { TRACK_SAMPLE: "4KiB" });
  return browse(saved("sampled.html", "sampled.gz"), async (page) => {
    await assertMatches(page, report("sampled.gz"));
    assert.match(await page.locator("main").innerText(), /Sampled every 4\.0 KiB[^]*Allocated\s+~[\d.]+ MiB\s+± /);
    assert.equal(await page.locator("[data-figure=temporary_allocations]").count(), 0);
    await drag(page, 0.3, 0.7);
    const [shown, expected] = [await figuresIn(page.locator(".tiles")), report("sampled.gz", ...(await shownRange(page))).totals];
    for (const name of ["allocations", "survivor_bytes"]) assert(Math.abs((shown[name] ?? NaN) - (expected[name] ?? NaN)) <= 5, name);
  });
});
