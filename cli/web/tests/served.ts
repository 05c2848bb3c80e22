import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { test } from "node:test";
import { MARKUP, TRACED, TRACKER, assertMatches, awaitOutput, browse, drag, figuresIn, openView, press, report, row, saved, shownRange } from "./harness";
import { tour } from "./tour";

await test("a live page, and then every view of the finished run", async (context) => {
  const program = spawn("./app", [MARKUP], { env: TRACED });
  context.after(() => program.kill());
  const table = BigInt(await awaitOutput(program, /table (\w+)\n/));
  const server = spawn(TRACKER, ["serve", "--port", "0"]);
  context.after(() => server.kill());

  await browse(await awaitOutput(server, /(http\S+)\n/), async (page) => {
    const live = (bytes: number): Promise<void> => row(page, "site_more").locator(`[data-figure=live_bytes][data-value="${bytes}"]`).waitFor();
    await openView(page, "Sites");
    program.stdin.write("m");
    await live(102400);
    await page.locator("header").getByText("Live").click();
    program.stdin.write("m");
    while (report().sites.find((site) => site.function === "site_more")?.live_bytes !== 204800) await page.waitForTimeout(10);
    await live(102400);
    await press(page, "Refresh");
    await live(204800);
    await press(page, "Paused");
    await assertMatches(page, report());
    await browse(`${saved("running.html")}#since=mark:loaded`, async (copy) => assertMatches(copy, report(...(await shownRange(copy)))));

    program.stdin.write("q");
    await once(program, "exit");
    await page.locator(".tiles [data-figure=leaked_bytes]").waitFor();
    await openView(page, "Flame graph");
    await tour(page);

    await drag(page, 0.013, 0.6);
    await page.getByText("Exact range").waitFor();
    await assertMatches(page, report(...(await shownRange(page))));
    for (const [end, moment] of [["From", "mark:loaded"], ["To", `mark:${MARKUP}`]] as const) {
      await page.getByLabel(end, { exact: true }).fill(moment);
      await page.keyboard.press("Enter");
      await page.locator("body[aria-busy=false]").waitFor();
    }
    await assertMatches(page, report("--since", "mark:loaded", "--at", `mark:${MARKUP}`));
    assert.equal((await figuresIn(row(page, "site_cache"))).lasting_bytes, 40 * 3000);
    assert.equal((await figuresIn(row(page, "site_request"))).lasting_bytes, 0);

    await openView(page, "Address");
    for (const [address, answer] of [[`0x${(table + 100n).toString(16)}`, /1,048,576 bytes at.*100 bytes.*site_table/], ["8", /No recorded block held 0x8/]] as const) {
      await page.getByRole("textbox", { name: "Address" }).fill(address);
      await press(page, "Look up");
      await page.locator(".blocks", { hasText: answer }).waitFor();
      assert.deepEqual(await page.locator(".blocks .own-code").allInnerTexts(), address === "8" ? [] : ["site_table", "main"]);
    }
  });
});
