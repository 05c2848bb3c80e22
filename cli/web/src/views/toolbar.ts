// The choice of view, and of what every view shows: figure, heap, process, thread and search.

import { fill, h, icon } from "../dom";
import type { Scene } from "../model/scene";
import { currentState, go } from "../state";
import { offerKeys } from "./help";
import type { View } from "./parts";

export interface Tab {
  name: string;
  title: string;
  view: View;
  /** Whether it has anything to show. Without this, it always has. */
  offered?: (scene: Scene) => boolean;
  /** Whether it has news, and so should be shown first. */
  opening?: (scene: Scene) => boolean;
  /** Whether it is the same whatever figure is chosen. */
  ownFigures?: boolean;
}

/** A menu that is only redrawn when it differs, so that a refresh does not close it. */
class Menu {
  private readonly select: HTMLSelectElement;
  readonly element: HTMLElement;
  private drawn = "";

  constructor(label: string, choose: (value: string) => void) {
    this.select = h("select", { "aria-label": label, change: () => choose(this.select.value) });
    this.element = h("label", "menu", h("span", {}, label), this.select);
  }

  offer(options: [string, string][], chosen: string, shown = options.length > 1): void {
    this.element.hidden = !shown;
    const drawn = JSON.stringify(options);
    if (drawn !== this.drawn) fill(this.select, options.map(([value, text]) => h("option", { value }, text)));
    this.drawn = drawn;
    if (this.select.selectedOptions[0]?.value !== chosen) this.select.value = chosen;
  }
}

export class Toolbar implements View {
  private readonly list = h("nav", { class: "tabs", role: "tablist" });
  private readonly figure = new Menu("Figure", (figure) => go({ figure }));
  private readonly heap = new Menu("Heap", (heap) => go({ heap, thread: "", open: "", zoom: "" }));
  private readonly process = new Menu("Process", (process) => go({ process, thread: "" }));
  private readonly thread = new Menu("Thread", (thread) => go({ thread }));
  readonly search = h("input", { type: "search", placeholder: "Function, file or module", "aria-label": "Search", spellcheck: "false" });
  readonly element = h("div", "toolbar", this.list,
    h("div", "choices", [this.figure, this.heap, this.process, this.thread].map((menu) => menu.element),
      h("label", "search", icon("search"), this.search, h("kbd", {}, "/"))));
  private typing = 0;
  /** Chosen once, so that news never takes a view from under the reader. */
  private opening: Tab | undefined;

  constructor(private readonly tabs: Tab[]) {
    this.search.addEventListener("input", () => {
      clearTimeout(this.typing);
      this.typing = setTimeout(() => this.submit(), 120);
    });
    this.search.addEventListener("keydown", (event) => {
      if (event.key !== "Escape" || event.isComposing) return;
      event.preventDefault();
      if (this.search.value === "") this.search.blur();
      this.search.value = "";
      this.submit();
    });
    this.list.addEventListener("keydown", ({ target, key, altKey }) => {
      if (!(target instanceof Element) || altKey) return;
      const next = key === "ArrowLeft" ? target.previousElementSibling : key === "ArrowRight" ? target.nextElementSibling : null;
      if (!(next instanceof HTMLElement)) return;
      next.focus();
      next.click();
    });
  }

  /** Beginning and ending a search are steps in the history. The letters between them are not. */
  private submit(): void {
    clearTimeout(this.typing);
    this.typing = 0;
    const search = this.search.value;
    go({ search }, search && currentState().search ? "replace" : "push");
  }

  offered(scene: Scene): Tab[] {
    return this.tabs.filter((tab) => tab.offered?.(scene) ?? true);
  }

  current(scene: Scene): Tab | undefined {
    const tabs = this.offered(scene);
    this.opening ??= tabs.find((tab) => tab.opening?.(scene)) ?? tabs[0];
    return tabs.find(({ name }) => name === scene.state.view) ?? tabs.find((tab) => tab === this.opening) ?? tabs[0];
  }

  update(scene: Scene): void {
    const { page, sheet, state, figures, figure, process, thread } = scene;
    const current = this.current(scene);
    offerKeys(this.offered(scene).length, page.kind === "served");
    fill(this.list, this.offered(scene).map((tab) =>
      h("button", { type: "button", role: "tab", "aria-selected": tab === current, key: tab.name, click: () => go({ view: tab.name }) }, tab.title)));
    const heaps = page.kind === "served" ? (sheet.run?.heaps.map(({ name }) => name) ?? []) : page.sheets.map(({ heap }) => heap);
    const processes = sheet.run?.among ?? sheet.run?.processes.map(({ key, label }): [string, string] => [key, label]) ?? [];
    const threads = sheet.run?.threads.filter((other) => process < 0 || other.process === process) ?? [];
    const all: [string, string] = ["", "All"];
    const hasThreads = new Set(threads.map((other) => other.process)).size < threads.length;
    this.figure.offer(figures.map(({ name, title }) => [name, title]), figure.name, figures.length > 1 && !current?.ownFigures);
    this.heap.offer(heaps.map((name) => [name, name]), sheet.heap);
    this.process.offer([all, ...processes], sheet.run?.processes[process]?.key ?? "", processes.length > 1);
    this.thread.offer([all, ...threads.map(({ key, label }): [string, string] => [key, label])], thread < 0 ? "" : state.thread, hasThreads || thread >= 0);
    if (this.typing === 0 && this.search.value !== state.search) this.search.value = state.search;
  }
}
