// One row of the table, opened: its figures, source lines, sizes, lifetimes and stacks.

import type { Bucket, SiteFacts } from "../data";
import { type Child, fill, h, icon } from "../dom";
import * as format from "../format";
import { type Group, netOf, stacksOf } from "../model/groups";
import { type Growing, growthOf } from "../model/growth";
import { highest, sum } from "../model/numbers";
import type { Scene } from "../model/scene";
import { type Frame, type Stacks, placeOf } from "../model/stacks";
import { reveal } from "../place";
import { go, redraw } from "../state";
import { frameList, markedLine, sourceLines } from "./frames";
import { amount, badge, iconButton, link, meter, plumbingToggle } from "./parts";

const STACKS = 5;

function figures(scene: Scene, group: Group, facts: SiteFacts | undefined, growing: Growing | undefined): HTMLElement {
  const entries = scene.figures.map((figure) => {
    const value = netOf(scene, figure.name, group.rows);
    const error = facts?.errors[figure.name];
    return (value !== 0 || figure === scene.figure) && h("div", { tip: figure.meaning },
      h("dt", {}, figure.title),
      h("dd", {}, amount(scene, figure, value, figure.signed || scene.base !== null), error ? h("small", {}, ` ± ${format.amount(figure, error, false)}`) : null));
  });
  return h("dl", "figures", entries, growing && h("div", {}, h("dt", {}, "Still growing"), h("dd", {}, growing.rate)));
}

function histogram(scene: Scene, title: string, buckets: Bucket[] = []): Child {
  const counts = buckets.map(([, count]) => count);
  const row = ([label, count]: Bucket): HTMLElement =>
    h("div", { tip: `${format.percent(count, sum(counts))} of the blocks`, "data-count": count },
      h("span", {}, label), meter(count, highest(counts)), h("span", "amount", (scene.estimated && count ? "~" : "") + format.count(count)));
  return buckets.length > 0 && h("section", { class: "histogram", "aria-label": title }, h("h4", {}, title), buckets.map(row));
}

/** A stack's callers in a line. If the user's own code is far out, the way there is cut short. */
function callerWords(callers: Frame[]): string {
  const first = callers.findIndex(({ own }) => own);
  const names = callers.map((frame, at) => (at === first ? `${frame.name} ${placeOf(frame)}` : frame.name));
  if (first > 2) names.splice(1, first - 1, "…");
  return names.slice(0, 6).join(" ‹ ") || "no callers";
}

/** Gives each stack a key that it has in every edition of a growing trace, although its node changes. */
function stackKeys(stacks: Stacks): (node: number) => string {
  const known = new Map([[0, ""]]);
  return (node) => {
    const unknown = [];
    for (let outer = node; !known.has(outer); outer = stacks.parent(outer)) unknown.push(outer);
    for (const inner of unknown.reverse()) {
      const { site, name, guessed } = stacks.frame(inner);
      known.set(inner, format.digest([known.get(stacks.parent(inner)), site, name, guessed].join()));
    }
    return known.get(node) ?? "";
  };
}

export class SitePanel {
  readonly element = h("aside", { class: "panel", hidden: true });
  private key = "";
  private limit = STACKS;
  /** The stacks, runs of frames and source lines that are open. */
  private readonly opened = new Set<string>();
  /** What the stacks were ranked by when the first was opened for the reader. */
  private ranking = "";

  show(scene: Scene, group: Group | undefined): void {
    this.element.hidden = !group;
    const isNew = this.key !== group?.key;
    this.key = group?.key ?? "";
    if (!group) return;
    if (isNew) [this.limit, this.ranking] = [STACKS, ""];
    const { frame } = group;
    const facts = frame && scene.sheet.sites[group.key];
    const growing = frame && growthOf(scene).get(group.key);
    const isExact = scene.whole && !scene.state.search;
    const distributions = [histogram(scene, "Sizes", facts?.sizes), histogram(scene, "Lifetimes", facts?.lifetimes)].filter(Boolean);
    fill(this.element,
      h("div", "heading", h("h3", {}, group.name, frame?.language && badge(frame.language, "language")), iconButton("close", "Close", () => go({ open: "" }))),
      h("p", "where", group.description.split("\n").filter((line) => line !== group.name).map((line) => h("span", {}, line))),
      figures(scene, group, isExact ? facts : undefined, growing),
      frame?.file && frame.line > 0 && scene.sheet.run && sourceLines(scene.page, frame),
      distributions.length > 0 && [
        h("div", "histograms", distributions),
        facts?.reallocs && h("p", "note", `Reallocs: ${facts.reallocs}.`),
        !isExact && h("p", "note", "Sizes and lifetimes are of the whole site, whatever the search, process, thread or range."),
      ],
      this.stacks(scene, group, growing));
    if (isNew) {
      this.element.scrollTop = 0;
      reveal(() => {
        const source = this.element.querySelector(":scope > .source");
        return source ? markedLine(source) : this.element.firstElementChild;
      });
    }
  }

  private stacks(scene: Scene, group: Group, growing: Growing | undefined): Child {
    // The largest stack may be a working set, so those that grow come first.
    const rising = [...(growing?.stacks.keys() ?? [])];
    const rank = (node: number): number => (rising.includes(node) ? rising.indexOf(node) : rising.length);
    const stacks = stacksOf(scene, group.rows).sort((a, b) => rank(a.node) - rank(b.node));
    const signed = scene.figure.signed || scene.base !== null;
    const total = sum(stacks.map(({ value }) => value));
    const keyOf = stackKeys(scene.stacks);
    const { process, thread, search, plumbing } = scene.state;
    const ranking = JSON.stringify([scene.figure.name, process, thread, search, plumbing]);
    if (ranking !== this.ranking) {
      this.opened.clear();
      this.opened.add(keyOf(stacks[0]?.node ?? 0));
    }
    this.ranking = ranking;
    const item = ({ node, value }: (typeof stacks)[number]): HTMLElement => {
      const key = keyOf(node);
      const callers = scene.stacks.framesOf(scene.stacks.site(node)).slice(group.frame ? 1 : 0).filter((frame) => !frame.plumbing);
      const click = (): void => {
        if (!this.opened.delete(key)) this.opened.add(key);
        redraw();
      };
      return h("div", { class: "stack", key },
        h("button", { type: "button", "aria-expanded": this.opened.has(key), click }, icon("chevron"),
          amount(scene, scene.figure, value, signed), !signed && h("span", "note", format.percent(value, total)),
          growing?.stacks.has(node) && badge(`growing ${growing.stacks.get(node) ?? ""}`, "warning"),
          h("span", "callers", callerWords(callers))),
        this.opened.has(key) && frameList(scene.page, scene.stacks.framesOf(node), this.opened, key));
    };
    // An open stack stays, however far it falls. The keys with a space are those of frames.
    const first = new Set(stacks.slice(0, this.limit).map(({ node }) => keyOf(node)));
    const fallen = [...this.opened].filter((key) => !key.includes(" ") && !first.has(key));
    const isListed = stacks.map(({ node }, position) => position < this.limit || fallen.some((key) => key === keyOf(node)));
    const rest = stacks.filter((_, position) => !isListed[position]);
    const more = (): void => {
      this.limit += 4 * STACKS;
      redraw();
    };
    return [
      h("div", "heading", h("h4", {}, format.counted(stacks.length, "stack")), scene.sheet.run && plumbingToggle(scene)),
      stacks.filter((_, position) => isListed[position]).map(item),
      rest.length > 0 && h("p", "note rest",
        amount(scene, scene.figure, sum(rest.map(({ value }) => value)), signed), `in ${format.counted(rest.length, "other stack")}`, link("Show more", more)),
    ];
  }
}
