// Where the data comes from: the page itself, or the server that sent it.

import type { Excerpt, Found, Page, Sheet } from "./data";

export async function embedded(): Promise<Page> {
  const text = atob(document.getElementById("data")?.textContent ?? "");
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  const json = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return (await new Response(json).json()) as Page;
}

async function ask(route: string, query: Record<string, string>, signal?: AbortSignal): Promise<Response> {
  const given = new URLSearchParams(Object.entries(query).filter(([, value]) => value !== ""));
  const response = await fetch(`api/${route}?${given.toString()}`, { signal }).catch(() => {
    throw new Error("The server does not answer.");
  });
  if (!response.ok) throw new Error(await response.text());
  return response;
}

export interface Edition {
  sheet: Sheet;
  generation: string;
}

/** Gives null if the trace is still as it was in the generation `known`. */
export async function fetchSheet(
  query: { heap: string; since: string; at: string; known: string },
  signal: AbortSignal,
): Promise<Edition | null> {
  const response = await ask("sheet", query, signal);
  if (response.status === 204) return null;
  return { sheet: (await response.json()) as Sheet, generation: response.headers.get("Tracker-Generation") ?? "" };
}

export async function findAddress(address: string, signal: AbortSignal): Promise<Found> {
  return (await (await ask("find", { address }, signal)).json()) as Found;
}

export async function excerpt(page: Page, file: string, line: number): Promise<Excerpt | null> {
  if (page.kind === "served") {
    return (await (await ask("source", { file, line: String(line) })).json()) as Excerpt | null;
  }
  const excerpts = (page.kind === "saved" ? page.excerpts : null) ?? {};
  const found = Object.hasOwn(excerpts, file) ? excerpts[file] : undefined;
  return found && line in found.lines ? found : null;
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
