// The totals, as tiles. A click on one makes it the figure of the views below.

import type { Figure } from "../data";
import { type Child, fill, h } from "../dom";
import * as format from "../format";
import { sum } from "../model/numbers";
import { type Scene, mainFigures, totalOf } from "../model/scene";
import { pointersOf } from "../scans/scope";
import { go } from "../state";
import { type View, amount, amountText } from "./parts";

function remark(scene: Scene, figure: Figure): string {
  const { run } = scene.sheet;
  const total = (name: string): number => totalOf(scene, name);
  const about = scene.estimated ? "~" : "";
  if (scene.base) {
    const [base, value] = [sum(scene.base.get(figure.name)), total(figure.name)];
    return `${amountText(scene, figure, base)} → ${amountText(scene, figure, value)}`;
  }
  const blocks = (name: string): string => (total(name) ? `in ${about}${format.counted(total(name), "block")}` : "no blocks");
  switch (figure.name) {
    case "peak_bytes": {
      const process = run?.processes[scene.process < 0 ? run.peak_process : scene.process];
      if (!run || !process) return "";
      const where = scene.thread >= 0 ? ", this thread's share" : scene.process < 0 && run.processes.length > 1 ? ` in ${process.label}` : "";
      return `at ${format.duration(process.peak_us)}${where}`;
    }
    case "leaked_bytes":
      return blocks("leaked_allocations") + (total("suppressed_bytes") ? `, ${format.bytes(total("suppressed_bytes"))} suppressed` : "");
    case "lost_bytes":
      return blocks("lost_allocations") + (pointersOf(scene)?.scans.some(({ at_exit }) => !at_exit) ? ", at the last scan" : "");
    case "reachable_bytes":
      return blocks("reachable_allocations");
    case "live_bytes":
      return blocks("live_allocations");
    case "allocations": {
      const span_us = run ? Math.min(scene.range?.at_us ?? Infinity, run.duration_us) - (scene.range?.since_us ?? 0) : 0;
      return span_us > 0 && scene.process < 0 ? `${about}${format.count((total("allocations") * 1e6) / span_us)} a second` : "";
    }
    case "allocated_bytes":
      return total("allocations") ? `${about}${format.bytes(total("allocated_bytes") / total("allocations"))} on average` : "";
    case "temporary_allocations":
      return `${about}${format.percent(total(figure.name), total("allocations"))} of allocations`;
    case "survivor_bytes":
    case "lasting_bytes":
      return `${about}${format.percent(total(figure.name), total("allocated_bytes"))} of what the range allocated`;
    case "growth_bytes":
      return scene.totals.has("live_bytes") ? `to ${about}${format.bytes(total("live_bytes"))} live` : "";
    default:
      return "";
  }
}

/** A remark that needs two lines breaks between its phrases if it can. */
function phrases(remark: string): HTMLElement {
  return h("span", "remark", remark.split(/(?<=[,→]) | (?=in )/).map((phrase) => [h("span", {}, phrase), " "]));
}

function tile(scene: Scene, figure: Figure): HTMLElement {
  const [base, value] = [sum(scene.base?.get(figure.name)), totalOf(scene, figure.name)];
  const error = scene.whole ? scene.sheet.run?.errors[figure.name] : undefined;
  const aside = scene.base ? format.relativeChange(base, value) : error ? `± ${format.amount(figure, error, false)}` : "";
  const pressed = { type: "button", "aria-pressed": figure === scene.figure, key: figure.name, click: () => go({ figure: figure.name }) };
  return h("button", { class: "tile", ...pressed, tip: [figure.meaning, remark(scene, figure)].filter(Boolean).join("\n") },
    h("span", "label", figure.title),
    h("span", "value", amount(scene, figure, value - base, figure.signed || scene.base !== null), aside && h("small", {}, aside)),
    phrases(remark(scene, figure)));
}

function resident({ sheet: { run }, process, range }: Scene): Child {
  const chosen = run?.processes.filter((_, at) => process < 0 || at === process) ?? [];
  const [most] = chosen.sort((a, b) => (b.peak_rss_bytes ?? 0) - (a.peak_rss_bytes ?? 0));
  if (!most?.peak_rss_bytes || range) return null;
  const parts = Object.entries(most.peak_rss_parts ?? {}).filter(([, bytes]) => bytes > 0).sort((a, b) => b[1] - a[1]);
  const words = parts.map(([name, bytes]) => `${name.replace(/_bytes$/, "").replace("_", " ")} ${format.bytes(bytes)}`);
  return h("div", { class: "tile", tip: [`The most resident memory of ${most.label}`, ...words].join("\n") },
    h("span", "label", "Peak RSS"),
    h("span", { class: "value", "data-rss": most.peak_rss_bytes }, format.bytes(most.peak_rss_bytes)),
    phrases(words.slice(0, 2).join(", ")));
}

export class Totals implements View {
  readonly element = h("section", { class: "tiles", "aria-label": "Totals" });

  update(scene: Scene): void {
    fill(this.element, mainFigures(scene).map((figure) => tile(scene, figure)), resident(scene));
  }
}
