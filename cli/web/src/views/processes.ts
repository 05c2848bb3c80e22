// The run's heaps side by side, and its processes as a tree.

import type { Run } from "../data";
import { type Child, fill, h, styled } from "../dom";
import * as format from "../format";
import { sumOver } from "../model/groups";
import { heapsOf } from "../model/heaps";
import { entry } from "../model/numbers";
import { type Scene, mainFigures, withProcess } from "../model/scene";
import { go } from "../state";
import { type View, amount, arrowKeys, badge, link } from "./parts";

const PAGE = 200;

function heaps(scene: Scene, run: Run): Child {
  const { page, sheet } = scene;
  const all = heapsOf(scene, run);
  const figures = mainFigures(scene).filter(({ name }) => all.some((heap) => typeof heap.figures[name] === "number"));
  const row = ({ name, remarks, estimated, figures: values }: Run["heaps"][number], position: number): HTMLElement => {
    const offered = page.kind === "served" || page.sheets.some(({ heap }) => heap === name);
    const choice = { tabindex: position === 0 ? 0 : -1, click: () => go({ heap: name, thread: "", open: "", zoom: "" }) };
    return h("tr", { key: `heap ${name}`, "aria-selected": name === sheet.heap, ...(offered ? choice : { tip: "Not in this page: save it with --heap" }) },
      h("td", "function", h("span", "name", name), h("span", "place", remarks)),
      figures.map((figure) => {
        const value = values[figure.name];
        return h("td", "number", typeof value === "number" ? amount({ ...scene, estimated }, figure, value) : h("span", { tip: "This page cannot tell" }, "–"));
      }));
  };
  const process = run.processes[scene.process];
  const note = [
    process && `Of ${process.label}${scene.thread < 0 ? "" : ", with all its threads"}. `,
    run.filter && scene.range?.ends && "Only the stacks that match --filter. ",
    "Heaps lie on each other, so they are never added",
  ];
  return [
    h("div", "controls", h("h3", {}, "Heaps"), h("span", "note", note)),
    h("div", "scroll", h("table", { class: "heaps", role: "grid" },
      h("thead", {}, h("tr", {}, h("th", {}, "Heap"), figures.map(({ title }) => h("th", "number", title)))),
      h("tbody", {}, all.map(row)))),
  ];
}

/** Positions and depths, each process after the one that started it. */
function familyOrder({ processes }: Run): [number, number][] {
  const children = new Map<number | null, number[]>();
  processes.forEach(({ started_by }, position) => entry(children, started_by, () => []).push(position));
  const below = (parent: number | null, depth: number): [number, number][] => (children.get(parent) ?? []).map((child): [number, number] => [child, depth]).reverse();
  const [order, pending] = [[] as [number, number][], below(null, 0)];
  for (let next = pending.pop(); next; next = pending.pop()) {
    order.push(next);
    for (const child of below(next[0], next[1] + 1)) pending.push(child);
  }
  return order;
}

export class Processes implements View {
  readonly element = h("div");
  private limit = PAGE;

  constructor() {
    arrowKeys(this.element);
  }

  update(scene: Scene): void {
    const { run } = scene.sheet;
    if (run) fill(this.element, this.processes(scene, run), heaps(scene, run));
  }

  private processes(scene: Scene, run: Run): Child {
    // All are counted between the same two moments. If those are the chosen one's own, no other has figures.
    const everyone = withProcess(scene, "");
    const isOwnRange = scene.process >= 0 && (everyone.range?.since_us !== scene.range?.since_us || everyone.range?.at_us !== scene.range?.at_us);
    const all = isOwnRange ? withProcess(scene, run.processes[scene.process]?.key ?? "") : everyone;
    const figures = mainFigures(all);
    const rowsOf = new Map<number | undefined, number[]>();
    scene.sheet.rows.thread.forEach((thread, row) => entry(rowsOf, run.threads[thread]?.process, () => []).push(row));
    const row = ([position, depth]: [number, number], line: number): Child => {
      const process = run.processes[position];
      if (!process) return null;
      const { label, command, ended, start_us, end_us, peak_rss_bytes } = process;
      const share = (time_us: number): string => `${(100 * time_us) / Math.max(1, run.duration_us)}%`;
      const click = (): void => go({ process: position === scene.process ? "" : process.key, thread: "" });
      const valueOf = (name: string): number => sumOver(name === "peak_bytes" ? all.ownPeaks : all.columns.get(name), rowsOf.get(position) ?? []);
      return h("tr", { key: `process ${process.key}`, tabindex: line === 0 ? 0 : -1, "aria-selected": position === scene.process, click },
        styled(h("td", "function", h("span", "name", label), ended !== "exit" && badge(process.detached && ended === "running" ? "detached" : ended, ended === "killed" ? "warning" : ""),
          h("span", { class: "place", tip: command }, command)), { "--depth": Math.min(depth, 12) }),
        h("td", { class: "life minor", tip: `${format.duration(start_us)} to ${format.duration(end_us)}` },
          styled(h("span", "meter", h("i")), { "--from": share(start_us), "--share": share(end_us - start_us), "--colour": "var(--meter)" })),
        figures.map((figure) => h("td", "number", (!isOwnRange || position === scene.process) && amount(scene, figure, valueOf(figure.name)))),
        h("td", "number", peak_rss_bytes === null ? "" : format.bytes(peak_rss_bytes)));
    };
    const more = link(`Show more of the ${format.count(run.processes.length)}`, () => {
      this.limit += 5 * PAGE;
      this.update(scene);
    });
    return [
      h("div", "controls", h("h3", {}, "Processes"), run.among
        ? link(`Show all ${format.count(run.among.length)}`, () => go({ process: "", thread: "" }))
        : h("span", "note", "Choose one to see it alone in every view"), run.processes.length > this.limit && more),
      h("div", "scroll", h("table", { class: "processes", role: "grid" },
        h("thead", {}, h("tr", {}, h("th", {}, "Process"), h("th", "life minor", "Life"), figures.map(({ title }) => h("th", "number", title)), h("th", "number", "Peak RSS"))),
        h("tbody", {}, familyOrder(run).slice(0, this.limit).map(row)))),
    ];
  }
}
