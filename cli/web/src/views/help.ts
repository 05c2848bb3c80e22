import { h } from "../dom";
import { iconButton } from "./parts";

const SHORTCUTS: [string[], string][] = [
  [["1", "…", "5"], "Switch view"],
  [["/"], "Search"],
  [["f", "F"], "Next or previous figure"],
  [["i"], "Invert the flame graph or the tree"],
  [["↑", "↓", "←", "→"], "Move among frames and rows"],
  [["Enter"], "Zoom into a frame, or open a row"],
  [["Esc"], "Undo the search, the open row, the zoom, the range"],
  [["r"], "Refresh a served page"],
  [["p"], "Pause or resume following"],
  [["t"], "Light or dark"],
  [["?"], "This list"],
];

export function showHelp(): void {
  const rows = SHORTCUTS.map(([keys, action]) => [h("dt", {}, keys.map((key) => (key === "…" ? key : h("kbd", {}, key)))), h("dd", {}, action)]);
  const dialog: HTMLDialogElement = h("dialog", { "aria-label": "Keyboard shortcuts", close: () => dialog.remove() },
    h("div", "heading", h("h2", {}, "Keyboard shortcuts"), iconButton("close", "Close", () => dialog.close())),
    h("dl", {}, rows));
  document.body.append(dialog);
  dialog.showModal();
}
