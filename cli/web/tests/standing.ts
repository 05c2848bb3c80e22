// A served page must always say what it shows, whatever becomes of the program, the trace and the server.

import assert from "node:assert/strict";
import { type ChildProcessWithoutNullStreams as Child, spawn } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { test } from "node:test";
import type { Page } from "playwright-core";
import { serve, typeMoment } from "./asking";
import { TRACED, TRACKER, awaitOutput, browse, openView, press, record, row, tracker } from "./harness";

const FAILED_REQUEST = /Failed to load resource/;

interface Context {
  after(cleanUp: () => unknown): void;
}

async function start(context: Context, word: string, trace: string | null): Promise<{ program: Child; table: string }> {
  const program = spawn("./app", [word], { env: trace ? { ...TRACED, TRACK_OUTPUT: trace } : process.env });
  context.after(() => program.kill());
  return { program, table: await awaitOutput(program, /table (\w+)\n/) };
}

async function quit(program: Child): Promise<void> {
  program.stdin.write("q");
  await once(program, "exit");
}

async function says(page: Page, label: string): Promise<void> {
  await page.locator("header").getByText(label, { exact: true }).waitFor();
  if (label !== "Live") assert.equal(await page.locator("header").getByText("Live", { exact: true }).count(), 0);
}

await test("one run", async (context) => {
  const { program, table } = await start(context, "one", "one.gz");
  const ctl = (...words: string[]): string => tracker("ctl", String(program.pid), ...words);
  const { server, url } = await serve(context, "one.gz");
  await browse(url, async (page) => {
    await context.test("a range pauses the page", async () => {
      await says(page, "Live");
      await typeMoment(page, "From", "mark:loaded");
      await says(page, "Paused");
    });

    await context.test("a later mark is known, and a misspelt one is named", async () => {
      ctl("mark", "later");
      await typeMoment(page, "To", "mark:latter");
      await page.getByText(/no mark `latter`.*later/).waitFor();
      await typeMoment(page, "To", "mark:later");
      assert.equal(await page.locator(".notice.failure").count(), 0);
      assert.equal(await page.getByLabel("To", { exact: true }).inputValue(), "mark:later");
    });
    await press(page, "Clear");

    await context.test("a server that hangs is out of touch, until it goes on", async () => {
      server.kill("SIGSTOP");
      await says(page, "Out of touch").finally(() => server.kill("SIGCONT"));
      assert.equal(await page.getByText("Exact", { exact: true }).count(), 0);
      await openView(page, "Sites");
      program.stdin.write("m");
      await row(page, "site_more").waitFor();
      await says(page, "Live");
    });

    await context.test("a stop of the recording is shown", async () => {
      ctl("stop");
      await says(page, "Recording stopped");
      assert.equal(await page.getByText("Exact", { exact: true }).count(), 0);
      ctl("start");
      await says(page, "Live");
    });

    await context.test("an address learns of its free, and the exit is announced", async () => {
      await openView(page, "Address");
      await page.getByRole("textbox", { name: "Address" }).fill(table);
      await press(page, "Look up");
      await page.locator(".blocks", { hasText: /Freed\s*not yet/ }).waitFor();
      await quit(program);
      await page.locator(".blocks", { hasText: /Freed\s*at \d/ }).waitFor();
      await says(page, "Ended");
      await page.getByRole("status").getByText("The program exited").waitFor();
    });

    await context.test("a server that is gone is out of touch", async () => {
      server.kill();
      await says(page, "Out of touch");
    });
  }, undefined, FAILED_REQUEST);
});

await test("the server waits for a trace, and follows its path to each new run", async (context) => {
  const { url } = await serve(context, "live.gz");
  assert.equal((await fetch(`${url}debug/pprof/heap`)).status, 503);
  const first = await start(context, "first", "live.gz");
  await browse(url, async (page) => {
    const title = (word: string): Promise<void> => page.locator("h1", { hasText: word }).waitFor();
    await title("first");
    await quit(first.program);
    const second = await start(context, "second", "live.gz");
    await title("second");
    await page.getByText("This is a new run").waitFor();

    await press(page, "Live");
    await quit(second.program);
    await start(context, "third", "live.gz");
    await says(page, "Replaced by a new run");
    await title("second");
    await press(page, "Show the new run");
    await title("third");
    await says(page, "Paused");
  }, undefined, FAILED_REQUEST);
});

await test("a new run and a new server bring the new source", async (context) => {
  const edition = (text: string): void => {
    writeFileSync("piped.c", `${text}\n`);
    record("edited.gz");
  };
  edition("the first edition");
  const { server, url } = await serve(context, "edited.gz");
  await browse(url, async (page) => {
    await openView(page, "Sites");
    await row(page, "site_piped").click();
    await page.locator(".source", { hasText: "the first edition" }).waitFor();
    server.kill();
    await once(server, "exit");
    edition("the second edition");
    await serve(context, "edited.gz", "--port", new URL(url).port);
    await page.locator(".source", { hasText: "the second edition" }).waitFor();
  }, undefined, FAILED_REQUEST);
});

await test("the end of an attach is shown", async (context) => {
  const { program } = await start(context, "attached", null);
  const attach = spawn(TRACKER, ["attach", String(program.pid), "-o", "attached.gz"]);
  context.after(() => attach.kill());
  await browse((await serve(context, "attached.gz")).url, async (page) => {
    await says(page, "Live");
    attach.kill("SIGINT");
    await says(page, "Detached");
  }, undefined, FAILED_REQUEST);
});
