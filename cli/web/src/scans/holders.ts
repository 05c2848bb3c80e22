// Who holds the reachable blocks, from the roots down; or the scanned blocks by their C++ type.

import { type Child, fill, h, icon, styled } from "../dom";
import * as format from "../format";
import { remembered } from "../model/numbers";
import type { Scene } from "../model/scene";
import { matcher } from "../model/stacks";
import { go } from "../state";
import { type View, arrowKeys, badge, empty, meter, noMatch, notice, segments } from "../views/parts";
import type { Pointers, Type } from "./data";
import { type Branch, type Row, rowsOf, treeOf } from "./holder-tree";
import { blocks, caveats, heading, kindLabel, noVerdict, openSite, size } from "./parts";
import type { Scanner } from "./scanner";
import { pointersOf } from "./scope";

const RETAINED = "What would become unreachable without it. A block that two rows lead to is retained by neither";
const treeMemo = remembered<Branch>();

/** The URL lists the rows that were opened, and after a minus those that were closed. */
function chosenRows({ state }: Scene): Map<string, boolean> {
  return new Map(state.held.split(".").filter(Boolean).map((word) => [word.replace("-", ""), !word.startsWith("-")]));
}

function choose(scene: Scene, key: string, isOpen: boolean): void {
  go({ held: [...chosenRows(scene).set(key, isOpen)].map(([key, isOpen]) => (isOpen ? key : `-${key}`)).join(".") }, "replace");
}

function label({ holder, isOpen }: Row): Child {
  if (!holder) return h("span", "stand-in", isOpen === false ? "others; show more" : "others, too light to be listed");
  if (holder.root !== null) return h("span", { class: "name root", tip: holder.root }, holder.root);
  if (!holder.kind) return h("span", "stand-in", "further steps");
  return [holder.linked && badge("linked", "", "These lead to more of their kind, as the nodes of a list or a tree do"), kindLabel(holder.kind)];
}

function tree(scene: Scene, pointers: Pointers): HTMLElement {
  const rows = rowsOf(treeMemo([pointers], () => treeOf(pointers)), scene.state.search, chosenRows(scene));
  if (pointers.held[1] === 0) return empty("Nothing is reachable", "No root leads to a live block of this heap.");
  if (rows.length === 0) return noMatch(scene.state.search);
  const row = (row: Row, position: number): HTMLElement => {
    const { key, depth, holder, held, isOpen, isMatch } = row;
    const kind = holder?.kind;
    const click = (): void => {
      if (isOpen !== undefined) choose(scene, key, !isOpen);
      else if (kind) openSite(kind.site, "reachable_bytes");
    };
    return h("tr", { key, click, tabindex: position === 0 ? 0 : -1, "aria-level": depth + 1, "aria-expanded": isOpen },
      h("td", "number", holder && (kind ?? holder.root) !== null && size("retained_bytes", holder.retained, pointers.retained_too_low ? "≥ " : "")),
      h("td", "number", size("bytes", held[0])),
      h("td", "share", meter(held[0], pointers.held[0], "reachable"), h("span", {}, format.percent(held[0], pointers.held[0]))),
      h("td", "number", kind && size("own_bytes", holder.own[0])),
      h("td", "number minor", kind && blocks("own_allocations", holder.own[1])),
      styled(h("td", `function${isMatch ? " matching" : ""}`, icon("chevron"), label(row)), { "--depth": depth }));
  };
  return h("table", { class: "tree", role: "treegrid" },
    h("thead", {}, h("tr", {},
      heading("Retained", RETAINED), heading("Holds", "Its own blocks and all under it. Each block is under its shortest path, so this adds up"),
      h("th", "share", "Of the total"), heading("Itself"), heading("Blocks"), h("th", {}, "Root, then what it points to"))),
    h("tbody", {}, rows.map(row)));
}

function types({ state }: Scene, { types: { top, others, rest }, retained_too_low }: Pointers): HTMLElement {
  const matches = matcher(state.search);
  const row = ({ name, full, lost, reachable, retained }: Type): HTMLElement =>
    h("tr", { key: full ?? "" },
      h("td", "function", name === null ? h("span", { class: "note", tip: "Only an object with virtual functions tells its type" }, "(no type)") : h("span", { class: "name", tip: full ?? "" }, name)),
      h("td", "number", size("retained_bytes", retained, retained_too_low ? "≥ " : "")),
      h("td", "number", size("reachable_bytes", reachable[0])), h("td", "number minor", blocks("reachable_allocations", reachable[1])),
      h("td", "number", size("lost_bytes", lost[0])), h("td", "number minor", blocks("lost_allocations", lost[1])));
  const shown = top.filter(({ full }) => matches(full ?? ""));
  return shown.length === 0 && state.search ? noMatch(state.search) : h("table", "types",
    h("thead", {}, h("tr", {}, h("th", {}, "Type"), heading("Retained", RETAINED), heading("Reachable"), heading("Blocks"), heading("Lost"), heading("Blocks"))),
    h("tbody", {}, shown.map(row),
      others > 0 && h("tr", "others", h("td", { colspan: 6 }, `${format.bytes(rest[0])} in ${format.counted(others, "other type")}`))));
}

export class Holders implements View {
  private readonly top = h("div");
  private readonly body = h("div", "scroll");
  readonly element = h("div", "scan-view holders", this.top, this.body);

  constructor(private readonly scanner: Scanner) {
    arrowKeys(this.body);
    this.body.addEventListener("keydown", (event) => this.press(event));
  }

  update(scene: Scene): void {
    const [pointers, byType] = [pointersOf(scene), scene.state.group === "type"];
    const scans = pointers?.scans ?? [];
    const hasAnswer = pointers && (pointers.verdict !== null || (!byType && pointers.holders.length > 0));
    fill(this.top,
      h("div", "controls", segments("Group by", byType ? "type" : "", [["", "Root"], ["type", "Type"]], (group) => go({ group })),
        h("span", "spacer"), this.scanner.controls(scene, scans)),
      h("div", "scan-notices", this.scanner.notices(scene, scans), hasAnswer && [
        caveats(pointers),
        pointers.retained_too_low && notice("warning", "The pointers are too tangled for exact retained bytes: what several blocks hold only together is left out."),
      ]));
    fill(this.body, !hasAnswer ? noVerdict(scene, pointers) : byType ? types(scene, pointers) : tree(scene, pointers));
  }

  private press(event: KeyboardEvent): void {
    const row = event.target;
    if (!(row instanceof HTMLTableRowElement) || event.altKey || !["ArrowLeft", "ArrowRight"].includes(event.key)) return;
    event.preventDefault();
    const [inwards, expanded, rows] = [event.key === "ArrowRight", row.getAttribute("aria-expanded"), [...this.body.querySelectorAll("tr")]];
    const level = (row: Element): number => Number(row.getAttribute("aria-level"));
    if (expanded === String(!inwards)) row.click();
    else if (!inwards) rows.slice(0, row.rowIndex).reverse().find((above) => level(above) < level(row))?.focus();
    else if (expanded) rows[row.rowIndex + 1]?.focus();
  }
}
