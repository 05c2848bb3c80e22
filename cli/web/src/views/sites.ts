// The table of sites, or of whatever else the stacks are grouped by. In a comparison it ranks the changes.

import type { Figure } from "../data";
import { type Child, fill, h, keyed } from "../dom";
import * as format from "../format";
import { type Group, groupingOf, groupings, groupsOf, netOf, ownCallerOf, sumOver } from "../model/groups";
import { growthOf } from "../model/growth";
import { highest, remembered } from "../model/numbers";
import { type Scene, mainFigures, totalOf } from "../model/scene";
import { describe, placeOf } from "../model/stacks";
import { go } from "../state";
import { frameName } from "./frames";
import { type View, amount, arrowKeys, badge, empty, link, meter, noMatch, nothingAllocated, segments, swatch } from "./parts";
import { SitePanel } from "./site";

const PAGE = 50;

interface Ranked {
  group: Group;
  value: number;
}

function rank(scene: Scene, groups: Group[]): Ranked[] {
  const size = (value: number): number => (scene.base ? Math.abs(value) : value);
  const ranked = groups.map((group) => ({
    group, value: netOf(scene, scene.figure.name, group.rows), tie: Math.abs(netOf(scene, "allocated_bytes", group.rows)),
  }));
  if (scene.state.order === "name") return ranked.sort((a, b) => a.group.name.localeCompare(b.group.name));
  ranked.sort((a, b) => size(b.value) - size(a.value) || b.tie - a.tie);
  return scene.state.order === "rising" ? ranked.reverse() : ranked;
}

function headings(scene: Scene, figures: Figure[], noun: string): HTMLElement {
  const { order } = scene.state;
  const heading = (title: string, sort: string | undefined, attributes: Record<string, string | number>, click: () => void): HTMLElement =>
    h("th", { ...attributes, "aria-sort": sort }, h("button", { type: "button", key: title, click }, title));
  const ofFigure = (figure: Figure): Child => {
    const chosen = figure === scene.figure;
    const sort = !chosen || order === "name" ? undefined : order ? "ascending" : "descending";
    const click = (): void => go({ figure: figure.name, order: sort === "descending" ? "rising" : "" });
    return [
      chosen && scene.base && [h("th", "number minor", "Base"), h("th", "number minor", "New")],
      heading(figure.title, sort, { class: chosen ? "number" : "number minor", tip: figure.meaning }, click),
      chosen && h("th", "share"),
    ];
  };
  return h("tr", {}, heading(format.capitalized(noun), order === "name" ? "ascending" : undefined, {}, () => go({ order: "name" })), figures.map(ofFigure));
}

function cells(scene: Scene, figures: Figure[], rows: number[], longest: number, colour?: string): Child {
  return figures.map((figure) => {
    const value = netOf(scene, figure.name, rows);
    const signed = figure.signed || scene.base !== null;
    const number = h("td", figure === scene.figure ? "number" : "number minor", amount(scene, figure, value, signed));
    if (figure !== scene.figure) return number;
    const [base, now] = [sumOver(scene.base?.get(figure.name), rows), sumOver(scene.columns.get(figure.name), rows)];
    const share = scene.base ? format.relativeChange(base, now) : figure.signed || value === 0 ? "" : format.percent(value, totalOf(scene, figure.name));
    return [
      scene.base && [base, now].map((side) => h("td", "number minor side", amount(scene, figure, side))),
      number,
      h("td", "share", meter(longest ? value : 0, longest, signed ? (value > 0 ? "flame-more" : "flame-less") : colour), h("span", {}, share)),
    ];
  });
}

export class Sites implements View {
  private readonly controls = h("div", "controls");
  private readonly table = h("div", "scroll");
  private readonly panel = new SitePanel();
  readonly element = h("div", {}, this.controls, h("div", "split", this.table, this.panel.element));
  private readonly groupsMemo = remembered<[listed: Group[], unchanged: Group[]]>();
  private limit = PAGE;
  private open = "";

  constructor() {
    arrowKeys(this.table);
  }

  update(scene: Scene): void {
    const { search, open } = scene.state;
    const noun = groupingOf(scene);
    const [groups, unchanged] = this.groupsMemo([scene.columns, noun, search], () => {
      const all = groupsOf(scene, noun, search);
      const isListed = all.map(({ rows }) => !scene.base || scene.figures.some(({ name }) => netOf(scene, name, rows) !== 0));
      return [all.filter((_, at) => isListed[at]), all.filter((_, at) => !isListed[at])];
    });
    const options = groupings(scene).map((name): [string, string] => [name, format.capitalized(name)]);
    const lacksNames = scene.state.group === "name" && noun !== "name" && scene.range !== null;
    fill(this.controls,
      options.length > 1 && segments("Group by", noun, options, (group) => go({ group, open: "" })),
      lacksNames && h("span", "note", "A saved page cannot rank names in a range"),
      h("span", "spacer"),
      h("span", "note", format.counted(groups.length, noun === "own" ? "site" : noun), scene.base && " with a difference", search && ", counting only the stacks that match"));
    const opened = groups.find(({ key }) => key === open);
    const none = scene.base ? empty("No change", "Every site has the same figures on both sides.") : nothingAllocated();
    fill(this.table, groups.length > 0 ? this.draw(scene, rank(scene, groups), unchanged, noun === "own" ? "own site" : noun, opened) : search ? noMatch(search) : none);
    const hadFocus = this.panel.element.contains(document.activeElement);
    this.panel.show(scene, opened);
    if (hadFocus && !opened) keyed(this.table, this.open)?.focus();
    if (opened && open !== this.open) keyed(this.table, open)?.scrollIntoView({ block: "nearest" });
    this.open = opened?.key ?? "";
  }

  private draw(scene: Scene, ranked: Ranked[], unchanged: Group[], noun: string, opened: Group | undefined): HTMLElement {
    const main = mainFigures(scene);
    const figures = main.includes(scene.figure) ? main : [scene.figure, ...main];
    const longest = highest(ranked.map(({ value }) => Math.abs(value)));
    const row = ({ group }: Ranked, position: number): HTMLElement => {
      const facts = group.frame && scene.sheet.sites[group.key];
      const growing = group.frame && growthOf(scene).get(group.key);
      const colour = group.frame && scene.bands?.colours.get(group.key);
      const own = noun === "site" || noun === "function" ? ownCallerOf(scene, group.rows) : undefined;
      const click = (): void => go({ open: group === opened ? "" : group.key });
      return h("tr", { key: group.key, tabindex: position === 0 ? 0 : -1, "aria-selected": group === opened, click },
        h("td", "function",
          h("div", "line", group.frame && scene.bands && swatch(colour),
            group.frame ? frameName(group.frame) : h("span", { class: "name", tip: group.description }, group.name), h("span", "place", group.place),
            facts?.remarks.map((remark) => badge(remark, "remark", remark)),
            growing && h("span", "badge warning", "growing", h("span", "minor", ` ${growing.rate}`))),
          own && h("span", { class: "own", tip: describe(own) }, "‹ ", h("span", "own-code", own.name), " ", h("span", "place", placeOf(own)))),
        cells(scene, figures, group.rows, longest, colour));
    };
    const rowsOf = (part: Ranked[]): number[] => part.flatMap(({ group }) => group.rows);
    const unchangedRows = unchanged.flatMap(({ rows }) => rows);
    // The opened row is there, whatever its rank.
    const isListed = ({ group }: Ranked, position: number): boolean => position < this.limit || group === opened;
    const rest = ranked.filter((entry, position) => !isListed(entry, position));
    const more = link("Show more", () => {
      this.limit += 4 * PAGE;
      this.update(scene);
    });
    return h("table", { class: opened ? "sites beside" : "sites", role: "grid" },
      h("thead", {}, headings(scene, figures, noun)),
      h("tbody", {}, ranked.filter(isListed).map(row),
        rest.length > 0 && h("tr", "others", h("td", "function", format.counted(rest.length, `other ${noun}`), more), cells(scene, figures, rowsOf(rest), 0)),
        unchanged.length > 0 && h("tr", "others unchanged", h("td", "function", format.counted(unchanged.length, `unchanged ${noun}`)), cells(scene, figures, unchangedRows, 0))),
      h("tfoot", {}, h("tr", {}, h("td", "function", "Total"), cells(scene, figures, rowsOf(ranked).concat(unchangedRows), 0))));
  }
}
