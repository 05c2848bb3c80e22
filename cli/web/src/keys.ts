// The shortcuts of the whole page. views/help.ts lists them.

import type { Connection } from "./connection";
import type { Scene } from "./model/scene";
import { go, setRange } from "./state";
import { toggleTheme } from "./theme";
import { isInverted } from "./views/flame";
import { showHelp } from "./views/help";
import type { Tab, Toolbar } from "./views/toolbar";

export interface Targets {
  toolbar: Toolbar;
  live: Connection | null;
}

function undo({ state }: Scene, view: string | undefined): void {
  if (state.search) go({ search: "" });
  else if (view === "sites" && state.open) go({ open: "" });
  else if (view === "flame" && state.zoom) go({ zoom: "" });
  else setRange("", "");
}

export function press(event: KeyboardEvent, scene: Scene, { toolbar, live }: Targets): void {
  const { target, key } = event;
  if (event.ctrlKey || event.metaKey || event.altKey || event.defaultPrevented || document.querySelector("dialog")) return;
  if (target instanceof HTMLSelectElement || (target instanceof HTMLInputElement && target.type !== "checkbox")) {
    if (key === "Escape") target.blur();
    return;
  }
  const [tabs, view] = [toolbar.offered(scene), toolbar.current(scene)?.name];
  const step = (by: number): void => go({ figure: scene.figures.at((scene.figures.indexOf(scene.figure) + by) % scene.figures.length)?.name });
  const invert = (): void => {
    if (view === "tree") go({ tree: scene.state.tree ? "" : "down" });
    if (view === "flame") go({ flame: isInverted(scene) ? "callers" : "inverted", zoom: "" });
  };
  const open = (tab: Tab) => (): void => {
    go({ view: tab.name });
    tab.view.element.querySelector<HTMLElement>("[tabindex='0'], input[type=text]")?.focus({ preventScroll: true });
  };
  const actions = new Map<string, () => void>([
    ...tabs.map((tab, position): [string, () => void] => [String(position + 1), open(tab)]),
    ["/", () => toolbar.search.focus()],
    ["f", () => step(1)],
    ["F", () => step(-1)],
    ["i", invert],
    ["r", () => live?.refresh()],
    ["p", () => live?.toggleFollowing()],
    ["t", toggleTheme],
    ["?", showHelp],
    ["Escape", () => undo(scene, view)],
  ]);
  if (!actions.has(key)) return;
  event.preventDefault();
  actions.get(key)?.();
}
