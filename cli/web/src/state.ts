// All that decides what is shown lives in the URL's fragment. An empty value is the default.

const KEYS = [
  "view", "figure", "heap", "process", "thread", "since", "at", "search", "group", "open", "order",
  "zoom", "flame", "rows", "widths", "tree", "inlined", "plumbing", "unnamed", "dependencies",
  "rss", "address", "owner", "held", "pin",
] as const;

export type State = Record<(typeof KEYS)[number], string>;

const CHANGED = "statechange";

export function currentState(): State {
  const given = new URLSearchParams(location.hash.slice(1));
  return Object.fromEntries(KEYS.map((key) => [key, given.get(key) ?? ""])) as State;
}

/** `replace` keeps a change, such as a typed letter, out of the browser's history. */
export function go(changes: Partial<State>, how: "push" | "replace" = "push"): void {
  const before = currentState();
  const after = { ...before, ...changes };
  // The opened rows are those of one tree and one search.
  if (after.tree !== before.tree || after.search !== before.search) after.rows = "";
  const entries = Object.entries(after).filter(([, value]) => value !== "");
  const hash = `#${new URLSearchParams(entries).toString()}`;
  if (hash === (location.hash || "#")) return;
  history[how === "push" ? "pushState" : "replaceState"](null, "", hash);
  redraw();
}

/** For a change that is not in the URL, such as an answer that has come. */
export function redraw(): void {
  dispatchEvent(new Event(CHANGED));
}

export function onStateChange(listener: () => void): void {
  addEventListener(CHANGED, listener);
  addEventListener("popstate", listener);
}

/** A range asks another question, so the figure goes back to its default. */
export function setRange(since: string, at: string): void {
  const before = currentState();
  const keepsFigure = Boolean(before.since || before.at) === Boolean(since || at);
  go({ since, at, ...(keepsFigure ? {} : { figure: "", zoom: "" }) });
}
