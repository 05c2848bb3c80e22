import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { test } from "node:test";
import { type Figures, TRACKER, assertShows, browse, choose, figuresIn, fileUrl, openView, press, record, report, row, tracker } from "./harness";

interface Diff {
  totals: { delta: Figures };
  sites: { function: string; delta: Figures }[];
}

function judged(name: string, status: number, ...words: string[]): string {
  assert.equal(spawnSync(TRACKER, [...words, "--format", "html", "-o", name]).status, status);
  return fileUrl(name);
}

record("base.gz", "m");
record("new.gz", "mmm");

await test("a diff has the JSON's changes in its table and its flame graph", () =>
  browse(judged("diff.html", 1, "diff", "base.gz", "new.gz", "--fail-on", "leaked_bytes>+0", "--fail-on", "peak_bytes>1GiB"), async (page) => {
    const diff = JSON.parse(tracker("diff", "base.gz", "new.gz", "--format", "json")) as Diff;
    assert.match(await page.locator(".verdict").innerText(), /Failed 1 of 2 rules[^]*\+204,800 B in site_more[^]*peak_bytes>1GiB/);
    assertShows(await figuresIn(page.locator(".tiles")), diff.totals.delta);
    assertShows(await figuresIn(page.locator("tfoot")), diff.totals.delta);
    assert.equal(diff.sites[0]?.function, "site_more");
    assertShows(await figuresIn(row(page, "site_more")), diff.sites[0].delta);
    assert.match(await page.locator("tbody tr").first().innerText(), /site_more.*100 KiB\s+300 KiB\s+\+200 KiB/s);
    await row(page, "site_more").locator(".own-code").click();
    assert.match(await page.locator(".panel .frames").innerText(), /site_more[^]*main/);

    await openView(page, "Flame graph");
    await choose(page, "Figure", "Allocations");
    await press(page, "Inverted");
    await press(page, "Only the change");
    await page.locator(".flame canvas").hover({ position: { x: 900, y: 30 } });
    assert.match(await page.getByRole("tooltip").innerText(), /site_more[^]*Base\s+100\s+New\s+300\s+Change\s+\+200/);
  }));

await test("a baseline of the same run shows no change", () => {
  tracker("baseline", "base.gz", "-o", "heap.baseline");
  return browse(judged("same.html", 0, "diff", "heap.baseline", "base.gz"), (page) => page.getByText("Every site has the same figures").waitFor());
});

await test("a check has the report's figures", () =>
  browse(judged("check.html", 0, "check", "new.gz", "--fail-on", "peak_bytes>1GiB"), async (page) => {
    assert.match(await page.locator(".verdict").innerText(), /Passed 1 rule/);
    assertShows(await figuresIn(page.locator(".tiles")), report("new.gz").totals);
    assertShows(await figuresIn(row(page, "site_more")), report("new.gz").sites.find((site) => site.function === "site_more"));
  }));

await test("only a rule that was judged and kept gets a tick", async () => {
  const ticks = (url: string, expected: number[]): Promise<void> => browse(url, async (page) => {
    const rules = await page.locator(".verdict li").all();
    assert.deepEqual(await Promise.all(rules.map((rule) => rule.locator(".icon-check").count())), expected);
    assert.match(await page.locator(".verdict li").last().innerText(), /Not judged/);
  });
  writeFileSync("unmatched.toml", '[[rule]]\nfail_on = "peak_bytes>1GiB"\n[[rule]]\nsite = "nowhere"\nfail_on = "leaked_bytes>0"\n');
  await ticks(judged("unmatched.html", 0, "check", "new.gz", "--budget", "unmatched.toml"), [1, 0]);
  writeFileSync("late.toml", '[[rule]]\nsince = "1h"\nfail_on = "allocations>0"\n');
  await ticks(judged("late.html", 2, "check", "new.gz", "--budget", "late.toml"), [0]);
});
