// One row of the table, opened: its figures, source lines, sizes, lifetimes and stacks.

import type { Bucket, SiteFacts } from "../data";
import { type Child, fill, h, icon } from "../dom";
import * as format from "../format";
import { type Group, netOf, stacksOf } from "../model/groups";
import { highest, sum } from "../model/numbers";
import type { Scene } from "../model/scene";
import { go } from "../state";
import { frameList, sourceLines } from "./frames";
import { amount, iconButton, link, meter, plumbingToggle } from "./parts";

const STACKS = 5;

function figures(scene: Scene, group: Group, facts: SiteFacts | undefined): HTMLElement {
  const entries = scene.figures.map((figure) => {
    const value = netOf(scene, figure.name, group.rows);
    const error = facts?.errors[figure.name];
    return (value !== 0 || figure === scene.figure) && h("div", { tip: figure.meaning },
      h("dt", {}, figure.title),
      h("dd", {}, amount(scene, figure, value, figure.signed || scene.base !== null), error ? h("small", {}, ` ± ${format.amount(figure, error, false)}`) : null));
  });
  return h("dl", "figures", entries, facts?.growth && h("div", {}, h("dt", {}, "Still growing"), h("dd", {}, facts.growth)));
}

function histogram(scene: Scene, title: string, buckets: Bucket[] = []): Child {
  const counts = buckets.map(([, count]) => count);
  const row = ([label, count]: Bucket): HTMLElement =>
    h("div", { tip: `${format.percent(count, sum(counts))} of the blocks`, "data-count": count },
      h("span", {}, label), meter(count, highest(counts)), h("span", "amount", (scene.estimated && count ? "~" : "") + format.count(count)));
  return buckets.length > 0 && h("section", { class: "histogram", "aria-label": title }, h("h4", {}, title), buckets.map(row));
}

export class SitePanel {
  readonly element = h("aside", { class: "panel", hidden: true });
  private key = "";
  private limit = STACKS;
  /** The stacks whose state the reader has changed, and the frames whose source is open. */
  private readonly toggled = new Set<string>();

  show(scene: Scene, group: Group | undefined): void {
    this.element.hidden = !group;
    const isNew = this.key !== group?.key;
    this.key = group?.key ?? "";
    if (!group) return;
    if (isNew) {
      this.limit = STACKS;
      this.toggled.clear();
    }
    const { frame } = group;
    const facts = frame && scene.sheet.sites[group.key];
    const isExact = scene.whole && !scene.state.search;
    const distributions = [histogram(scene, "Sizes", facts?.sizes), histogram(scene, "Lifetimes", facts?.lifetimes)].filter(Boolean);
    fill(this.element,
      h("div", "heading", h("h3", {}, group.name), iconButton("close", "Close", () => go({ open: "" }))),
      h("p", "where", group.description.split("\n").filter((line) => line !== group.name).map((line) => h("span", {}, line))),
      figures(scene, group, isExact ? facts : undefined),
      frame?.file && frame.line > 0 && scene.sheet.run && sourceLines(scene.page, frame),
      distributions.length > 0 && [
        h("div", "histograms", distributions),
        facts?.reallocs && h("p", "note", `Reallocs: ${facts.reallocs}.`),
        !isExact && h("p", "note", "Sizes and lifetimes are of the whole site, whatever the search, process, thread or rounded range."),
      ],
      this.stacks(scene, group));
    if (isNew) {
      this.element.scrollTop = 0;
      this.element.querySelector(".heading")?.scrollIntoView({ block: "nearest" });
    }
  }

  private stacks(scene: Scene, group: Group): Child {
    const stacks = stacksOf(scene, group.rows);
    const signed = scene.figure.signed || scene.base !== null;
    const total = sum(stacks.map(({ value }) => value));
    const redraw = (change: () => unknown) => (): void => {
      change();
      this.show(scene, group);
    };
    const item = ({ node, value }: (typeof stacks)[number], position: number): HTMLElement => {
      const [key, frames] = [`stack ${position}`, scene.stacks.framesOf(node)];
      const isOpen = (position === 0) !== this.toggled.has(key);
      const callers = scene.stacks.framesOf(scene.stacks.site(node)).slice(group.frame ? 1 : 0).filter(({ plumbing }) => !plumbing);
      const click = redraw(() => this.toggled.delete(key) || this.toggled.add(key));
      return h("div", "stack",
        h("button", { type: "button", key, "aria-expanded": isOpen, click }, icon("chevron"),
          amount(scene, scene.figure, value, signed), !signed && h("span", "note", format.percent(value, total)),
          h("span", "callers", callers.slice(0, 6).map(({ name }) => name).join(" ‹ ") || "no callers")),
        isOpen && frameList(scene.page, frames, this.toggled, key));
    };
    const rest = stacks.slice(this.limit);
    return [
      h("div", "heading", h("h4", {}, format.counted(stacks.length, "stack")), scene.sheet.run && plumbingToggle(scene)),
      stacks.slice(0, this.limit).map(item),
      rest.length > 0 && h("p", "note rest",
        amount(scene, scene.figure, sum(rest.map(({ value }) => value)), signed), `in ${format.counted(rest.length, "other stack")}`,
        link("Show more", redraw(() => (this.limit += 4 * STACKS)))),
    ];
  }
}
