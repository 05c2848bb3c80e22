// Puts questions to a page, and starts what a served page needs.

import { type ChildProcessWithoutNullStreams as Child, execFileSync, spawn } from "node:child_process";
import type { Page } from "playwright-core";
import { TRACED, TRACKER, awaitOutput } from "./harness";

interface Context {
  after(cleanUp: () => unknown): void;
}

export function recordPhased(trace: string, ...words: string[]): void {
  execFileSync("./app", words, { env: { ...TRACED, TRACK_OUTPUT: trace } });
}

export async function serve(context: Context, ...words: string[]): Promise<{ server: Child; url: string }> {
  const server = spawn(TRACKER, ["serve", ...words, ...(words.includes("--port") ? [] : ["--port", "0"])]);
  context.after(() => server.kill("SIGKILL"));
  return { server, url: await awaitOutput(server, /(http\S+)\n/) };
}

export async function answered(page: Page): Promise<void> {
  await page.locator("body:not([aria-busy=true])").waitFor();
}

/** Goes to a state as the Back button would, keeping the process that the menu has chosen. */
export async function ask(page: Page, state: Record<string, string>): Promise<void> {
  await page.evaluate((state) => {
    const process = new URLSearchParams(location.hash.slice(1)).get("process") ?? "";
    history.pushState(null, "", `#${new URLSearchParams({ process, ...state }).toString()}`);
    dispatchEvent(new PopStateEvent("popstate"));
  }, state);
  await answered(page);
}

export async function typeMoment(page: Page, end: "From" | "To", moment: string): Promise<void> {
  await page.getByLabel(end, { exact: true }).fill(moment);
  await page.keyboard.press("Enter");
  await answered(page);
}

/** The figures in each row of a table, by the row's key. */
export async function rowsOf(page: Page, table: string): Promise<Map<string, Record<string, number>>> {
  return new Map(await page.locator(`${table} tbody tr[data-key]`).evaluateAll((rows) =>
    rows.map((row): [string, Record<string, number>] => {
      const amounts = [...row.querySelectorAll<HTMLElement>("[data-figure]")];
      return [row.dataset.key ?? "", Object.fromEntries(amounts.map(({ dataset }) => [dataset.figure ?? "", Number(dataset.value)]))];
    })));
}
