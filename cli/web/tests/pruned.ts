import assert from "node:assert/strict";
import { test } from "node:test";
import { assertMatches, browse, choose, figuresIn, openView, record, report, row, saved, search } from "./harness";

await test("totals hold when stacks are pruned", () => {
  record("deep.gz", "b");
  return browse(saved("deep.html", "deep.gz"), async (page) => {
    await page.getByText("small stacks under (other)").waitFor();
    await assertMatches(page, report("deep.gz"));
    await openView(page, "Call tree");
    await choose(page, "Figure", "Allocations");
    assert.equal((await figuresIn(row(page, "site_leaf"))).allocations, 1 << 18);
    await search(page, "(other)");
    await row(page, "(other)").waitFor();
  });
});
