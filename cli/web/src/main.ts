// Puts the views together, and redraws them whenever the URL, the data or the theme changes.

import { Connection } from "./connection";
import type { Page } from "./data";
import { fill, h } from "./dom";
import { press } from "./keys";
import { type Scene, sceneOf } from "./model/scene";
import { revealSought, watchPlace, whenReleased } from "./place";
import { scanTabs } from "./scans/tabs";
import { embedded, messageOf } from "./source";
import { currentState, go, onStateChange } from "./state";
import { startTheme } from "./theme";
import { refreshTooltip, startTooltips } from "./tooltip";
import { Address } from "./views/address";
import { Flame } from "./views/flame";
import { recheckSources } from "./views/frames";
import { Growing } from "./views/growing";
import { Header } from "./views/header";
import { empty, link } from "./views/parts";
import { Processes } from "./views/processes";
import { Sites } from "./views/sites";
import { Timeline } from "./views/timeline";
import { type Tab, Toolbar } from "./views/toolbar";
import { Totals } from "./views/totals";
import { Tree } from "./views/tree";

function tabsOf(page: Page, live: Connection | null): Tab[] {
  const tabs: Tab[] = [
    { name: "flame", title: "Flame graph", view: new Flame() },
    { name: "sites", title: "Sites", view: new Sites() },
  ];
  if (page.kind === "verdict") return tabs.reverse();
  tabs.push({ name: "tree", title: "Call tree", view: new Tree() }, { name: "processes", title: "Processes", view: new Processes() });
  tabs.push(...scanTabs(() => live?.refresh()));
  return page.kind === "served" ? [...tabs, { name: "address", title: "Address", view: new Address() }] : tabs;
}

function start(page: Page, root: HTMLElement): void {
  const live = page.kind === "served" ? new Connection(() => whenReleased(draw)) : null;
  const tabs = tabsOf(page, live);
  const [overview, toolbar] = [[new Header(live), new Totals(), new Timeline(), new Growing()], new Toolbar(tabs)];
  const stage = h("div", { role: "tabpanel" });
  let scene: Scene | undefined;

  function draw(): void {
    const state = currentState();
    const sheet = page.kind === "served" ? live?.edition?.sheet : (page.sheets.find(({ heap }) => heap === state.heap) ?? page.sheets[0]);
    if (!sheet) {
      const [failure, reset] = [live?.failure, link("Show the whole run", () => go({ heap: "", since: "", at: "", process: "", thread: "" }))];
      if (failure?.kind === "no run") fill(root, empty("Waiting for a run", failure.message));
      else if (failure) fill(root, empty("This view cannot be shown", failure.message, " ", failure.kind === "refused" && reset));
      return;
    }
    if (!scene) root.replaceChildren(...overview.map(({ element }) => element), h("section", "card explorer", toolbar.element, stage));
    if (sheet !== scene?.sheet) recheckSources();
    scene = sceneOf(page, sheet, state);
    const view = toolbar.current(scene)?.view;
    if (view && stage.firstChild !== view.element) stage.replaceChildren(view.element);
    for (const part of [...overview, toolbar, view]) part?.update(scene);
    revealSought();
    refreshTooltip();
  }

  if (page.kind === "saved" && page.opening && !location.hash) history.replaceState(null, "", `#${page.opening}`);
  onStateChange(() => {
    live?.follow();
    draw();
  });
  addEventListener("themechange", draw);
  addEventListener("keydown", (event) => {
    if (scene) press(event, scene, { toolbar, live });
  });
  live?.follow();
  draw();
}

const root = h("main", {}, empty("Opening the profile…"));
startTheme();
document.getElementById("unopened")?.replaceWith(root);
startTooltips();
watchPlace();
embedded()
  .then((page) => start(page, root))
  .catch((error: unknown) => {
    fill(root, empty("This profile cannot be opened", `The file may be cut short, or the browser older than 2023. ${messageOf(error)}`));
  });
