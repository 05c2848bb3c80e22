// Lost against reachable, and the lost blocks by their owner: a block that nothing points to, or a cycle.

import { type Child, fill, h, icon } from "../dom";
import * as format from "../format";
import { remembered } from "../model/numbers";
import type { Scene } from "../model/scene";
import { type Frame, Stacks } from "../model/stacks";
import { go, redraw } from "../state";
import { frameList, sourceLines } from "../views/frames";
import { type View, arrowKeys, badge, empty, link, meter, noMatch, swatch } from "../views/parts";
import type { Amount, Kind, Listed, Owner } from "./data";
import { blocks, caveats, heading, keyMaker, kindLabel, kindMatcher, kindWords, noVerdict, openSite, size, stackedBar } from "./parts";
import type { Scanner } from "./scanner";
import { pointersOf } from "./scope";

const stacksMemo = remembered<Stacks>();

function balance([lost, reachable]: [Amount, Amount]): HTMLElement {
  const side = (title: string, name: string, [bytes, count]: Amount): HTMLElement =>
    h("span", { class: "side", key: name }, swatch(name), title, size(`${name}_bytes`, bytes),
      h("span", "note", "in ", blocks(`${name}_allocations`, count), count === 1 ? " block" : " blocks"));
  return h("div", "balance", side("Lost", "lost", lost), stackedBar([[lost[0], "lost", "Lost"], [reachable[0], "reachable", "Still reachable"]]),
    side("Still reachable", "reachable", reachable));
}

function nothingLost(): HTMLElement {
  return empty("Nothing is lost", "A chain of pointers leads to every block that is not suppressed. ", link("See who holds them", () => go({ view: "holders" })));
}

function title({ cycle, members }: Owner): Child {
  const kinds = members.top.map(([kind]) => kind);
  if (!cycle) return kinds.map(kindLabel);
  // Two kinds in a cycle point to each other. Of more, the order is not known.
  const names = kinds.map((kind) => kind.class ?? kind.name).join(kinds.length === 2 ? " ⇄ " : ", ");
  return [badge("cycle", "failure"), h("span", { class: "name", tip: kinds.map(kindWords).join("\n") }, names + (members.others ? ", …" : ""))];
}

/** Lines tell apart the stacks that have the same functions. */
function callers(frames: Frame[]): string {
  const names = frames.filter(({ plumbing }) => !plumbing).map(({ name, line, own }) => (own && line ? `${name}:${line}` : name));
  return names.slice(0, 6).join(" ‹ ");
}

function kindList(label: string, { top, others, rest }: Listed<[Kind, Amount]>): HTMLElement {
  const item = (key: string, [bytes, count]: Amount, content: Child): HTMLElement =>
    h("li", { key }, size("bytes", bytes), h("span", "note", "in ", blocks("allocations", count), count === 1 ? " block" : " blocks"), content);
  return h("ul", { class: "kinds", "aria-label": label },
    top.map(([kind, amount]) => item(kindWords(kind), amount, h("button", { type: "button", click: () => openSite(kind.site, "lost_bytes") }, kindLabel(kind)))),
    others > 0 && item("others", rest, h("span", "note", format.counted(others, "other site"))));
}

export class Lost implements View {
  private readonly top = h("div");
  private readonly list = h("div", "scroll owner-list");
  private readonly panel = h("section", { class: "owner-details", "aria-label": "Owner" });
  readonly element = h("div", "scan-view lost", this.top, this.list, this.panel);
  /** The stacks whose state the reader has changed, and the frames whose source is open. */
  private readonly toggled = new Set<string>();

  constructor(private readonly scanner: Scanner) {
    arrowKeys(this.list);
  }

  update(scene: Scene): void {
    const [pointers, { search, owner: wanted }] = [pointersOf(scene), scene.state];
    const scans = pointers?.scans ?? [];
    fill(this.top,
      h("div", "controls", pointers?.verdict ? balance(pointers.verdict) : h("span", "spacer"), this.scanner.controls(scene, scans)),
      h("div", "scan-notices", this.scanner.notices(scene, scans), pointers?.verdict && caveats(pointers)));
    const [keyOf, matches] = [keyMaker(), kindMatcher(search)];
    const owners = (pointers?.owners.top ?? [])
      .map((owner) => ({ owner, key: keyOf(String(owner.cycle) + owner.members.top.map(([kind]) => kindWords(kind)).sort().join()) }))
      .filter(({ owner }) => [...owner.members.top, ...owner.held.top].some(([kind]) => matches(kind)));
    const chosen = owners.find(({ key }) => key === wanted) ?? owners[0];
    this.panel.hidden = !chosen;
    if (!pointers?.verdict || pointers.owners.top.length === 0) {
      fill(this.list, pointers?.verdict ? nothingLost() : noVerdict(scene, pointers));
      return;
    }
    const [[lost], { others, rest }] = [pointers.verdict[0], pointers.owners];
    const cells = ([bytes, count]: Amount): HTMLElement[] => [
      h("td", "number", size("bytes", bytes)), h("td", "share", meter(bytes, lost, "lost")), h("td", "number", blocks("allocations", count)),
    ];
    const row = ({ owner, key }: (typeof owners)[number]): HTMLElement =>
      h("tr", { key, tabindex: owner === chosen?.owner ? 0 : -1, "aria-selected": owner === chosen?.owner, click: () => go({ owner: key }) },
        h("td", "function", title(owner)), cells(owner.amount));
    fill(this.list, !chosen ? noMatch(search) :
      h("table", "owners",
        h("thead", {}, h("tr", {},
          h("th", { tip: "A lost block that no other points to, or a cycle of lost blocks. To free it is to mend the leak" }, "Owner"),
          heading("Lost", "The owners, and the lost blocks that they lead to"), h("th", "share"), heading("Blocks"))),
        h("tbody", {}, owners.map(row),
          others > 0 && h("tr", "others", h("td", "function", format.counted(others, "other owner") + (search ? ", not searched" : "")), cells(rest)))));
    if (chosen) fill(this.panel, this.details(scene, chosen.owner, chosen.key));
  }

  private details(scene: Scene, owner: Owner, ownerKey: string): Child {
    const packed = scene.sheet.scans?.stacks ?? scene.sheet.stacks;
    const stacks = stacksMemo([packed], () => new Stacks(packed));
    const hasSources = scene.page.kind === "served" || (scene.page.kind === "saved" && scene.page.excerpts !== null);
    const stack = ([node, bytes]: [number, number], position: number): HTMLElement => {
      const [key, frames] = [`${ownerKey} ${position}`, stacks.framesOf(stacks.site(node))];
      const isOpen = (position === 0 && !hasSources) !== this.toggled.has(key);
      const click = (): void => {
        if (!this.toggled.delete(key)) this.toggled.add(key);
        redraw();
      };
      return h("div", { class: "stack", key },
        h("button", { type: "button", "aria-expanded": isOpen, click }, icon("chevron"), size("stack_bytes", bytes),
          h("span", "callers", callers(frames))),
        isOpen && frameList(scene.page, frames, this.toggled, key));
    };
    const { top, others, rest } = owner.stacks;
    const first = top[0]?.[0] ?? 0;
    const origin = stacks.frame(stacks.own(first) || stacks.site(first));
    const shape = [
      h("div", `owner${owner.cycle ? " cycle" : ""}`,
        h("h4", {}, owner.cycle ? [icon("refresh"), `${format.counted(owner.count, "cycle")} that no root leads to`] : `Nothing points to ${format.counted(owner.count, "block")}`),
        kindList("Owners", owner.members)),
      owner.held.top.length > 0 && h("div", "owned", h("h4", {}, owner.count === 1 ? "It holds" : "They hold"), kindList("Held", owner.held)),
    ];
    const origins = [
      h("h4", {}, "Where the owners were allocated"),
      hasSources && origin.file !== "" && origin.line > 0 && sourceLines(scene.page, origin),
      top.map(stack),
      others > 0 && h("p", "note rest", size("stack_bytes", rest[0]), `in ${format.counted(others, "other stack")}`),
    ];
    return [h("div", "shape", shape), h("div", "origins", origins)];
  }
}
