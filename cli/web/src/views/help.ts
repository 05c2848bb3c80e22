import { h } from "../dom";
import { iconButton } from "./parts";

type Shortcut = [keys: string[], action: string];

const COMMON: Shortcut[] = [
  [["/"], "Search. A function's whole name in quotes finds only that function"],
  [["f", "F"], "Next or previous figure"],
  [["i"], "Invert the flame graph or the tree"],
  [["↑", "↓", "←", "→"], "Move among frames and rows"],
  [["Enter"], "Zoom into a frame, or open a row"],
  [["Esc"], "Undo the search, the open row, the zoom, the range"],
  [["t"], "Light or dark"],
  [["?"], "This list"],
];

const SERVED: Shortcut[] = [
  [["r"], "Refresh"],
  [["p"], "Pause or resume following"],
];

let shortcuts = COMMON;

/** Says which keys the page has now. */
export function offerKeys(views: number, isServed: boolean): void {
  shortcuts = [[["1", "…", String(views)], "Switch view"], ...(isServed ? SERVED : []), ...COMMON];
}

export function showHelp(): void {
  const rows = shortcuts.map(([keys, action]) => [h("dt", {}, keys.map((key) => (key === "…" ? key : h("kbd", {}, key)))), h("dd", {}, action)]);
  const dialog: HTMLDialogElement = h("dialog", { "aria-label": "Keyboard shortcuts", close: () => dialog.remove() },
    h("div", "heading", h("h2", {}, "Keyboard shortcuts"), iconButton("close", "Close", () => dialog.close())),
    h("dl", {}, rows));
  document.body.append(dialog);
  dialog.showModal();
}
