// Where the data comes from: the page itself, or the server that sent it.

import type { Excerpt, Found, Page, Sheet } from "./data";
import { capitalized } from "./format";

export async function embedded(): Promise<Page> {
  const text = atob(document.getElementById("data")?.textContent ?? "");
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  const json = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return (await new Response(json).json()) as Page;
}

/** What the server says of its run. */
export interface Status {
  run: string;
  /** It changes whenever the trace has grown. */
  generation: string;
  standing: "running" | "stopped" | "detached" | "ended";
}

export interface Edition extends Status {
  sheet: Sheet;
}

export type Question = Record<"heap" | "since" | "at" | "process", string>;

export class Refusal extends Error {
  constructor(readonly kind: "no answer" | "no run" | "refused", message: string, readonly status?: Status) {
    super(message);
  }
}

/** How long a request waits before it asks whether the server is alive, and how long it waits for that. */
const PATIENCE_MS = 4000;

function statusOf({ headers }: Response): Status {
  const header = (name: string): string => headers.get(`Tracker-${name}`) ?? "";
  return { run: header("Run"), generation: header("Generation"), standing: header("Standing") as Status["standing"] };
}

/** A replay may take minutes, but a server that is alive gives the page itself at once. */
async function ask(route: string, query: Record<string, string>, signal?: AbortSignal): Promise<{ response: Response; body: string }> {
  const given = new URLSearchParams(Object.entries(query).filter(([, value]) => value !== ""));
  const request = new AbortController();
  const abort = (): void => request.abort();
  signal?.addEventListener("abort", abort);
  const watchdog = setInterval(() => void fetch(".", { method: "HEAD", signal: AbortSignal.timeout(PATIENCE_MS) }).catch(abort), PATIENCE_MS);
  const answer = await fetch(`api/${route}?${given.toString()}`, { signal: request.signal })
    .then(async (response) => ({ response, body: await response.text() }))
    .catch(() => {
      throw new Refusal("no answer", "The server does not answer.");
    })
    .finally(() => clearInterval(watchdog));
  const { response, body } = answer;
  if (response.status >= 500) throw new Refusal(response.status === 503 ? "no run" : "no answer", body);
  if (!response.ok) throw new Refusal("refused", capitalized(body), response.headers.has("Tracker-Run") ? statusOf(response) : undefined);
  return answer;
}

export async function fetchStatus(signal: AbortSignal): Promise<Status> {
  return statusOf((await ask("status", {}, signal)).response);
}

/** Gives no sheet if the trace is still as it was in the generation `known`. */
export async function fetchSheet(question: Question, known: string, signal: AbortSignal): Promise<Edition | Status> {
  const { response, body } = await ask("sheet", { ...question, known }, signal);
  return response.status === 204 ? statusOf(response) : { ...statusOf(response), sheet: JSON.parse(body) as Sheet };
}

export async function findAddress(address: string, signal: AbortSignal): Promise<Found> {
  return JSON.parse((await ask("find", { address }, signal)).body) as Found;
}

export async function excerpt(page: Page, file: string, line: number): Promise<Excerpt | null> {
  if (page.kind === "served") {
    return JSON.parse((await ask("source", { file, line: String(line) })).body) as Excerpt | null;
  }
  const excerpts = (page.kind === "saved" ? page.excerpts : null) ?? {};
  const found = Object.hasOwn(excerpts, file) ? excerpts[file] : undefined;
  return found && line in found.lines ? found : null;
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
