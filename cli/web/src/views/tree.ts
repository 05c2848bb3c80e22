// The call tree, from the outermost callers down or from the allocating functions up.

import { fill, h, icon, keyed, styled } from "../dom";
import * as format from "../format";
import { type Branch, rootOf } from "../model/branches";
import { sum } from "../model/numbers";
import type { Scene } from "../model/scene";
import { describe, placeOf } from "../model/stacks";
import { go } from "../state";
import { type View, amount, arrowKeys, badge, frameToggles, meter, noMatch, nothingToShow, prunedNote, segments } from "./parts";

/** How many children a row shows at first, and how many more each time. */
const PAGE = 40;
/** A search opens the paths to its matches until there are this many rows. */
const OPENED_BY_SEARCH = 300;

export class Tree implements View {
  private readonly controls = h("div", "controls");
  private readonly body = h("div", "scroll");
  readonly element = h("div", {}, this.controls, this.body);
  /** By path, the rows that the reader opened or closed, and how many children each may show. */
  private readonly opened = new Map<string, boolean>();
  private readonly limits = new Map<string, number>();
  private shape = "";
  private scene: Scene | undefined;

  constructor() {
    arrowKeys(this.body);
    this.body.addEventListener("keydown", (event) => this.press(event));
  }

  update(scene: Scene): void {
    const { tree, search } = (this.scene = scene).state;
    if (this.shape !== `${tree} ${search}`) [this.opened, this.limits].forEach((choices) => choices.clear());
    this.shape = `${tree} ${search}`;
    fill(this.controls,
      segments("Direction", tree, [["", "Bottom up"], ["down", "Top down"]], (tree) => go({ tree })),
      frameToggles(scene), h("span", "spacer"), prunedNote(scene));
    const root = rootOf(scene, !tree);
    const rows = this.rows(scene, root);
    const heading = (text: string, tip: string): HTMLElement => h("th", { class: "number", tip }, text);
    fill(this.body, root.amounts.weight === 0 ? nothingToShow(scene) : rows.length === 0 ? noMatch(search) :
      h("table", { class: "tree", role: "treegrid" },
        h("thead", {}, h("tr", {},
          heading("Inclusive", `${scene.figure.title}, of all stacks through this row`),
          h("th", "share", tree ? "Of the total" : "Of the parent"),
          heading("Exclusive", "What the function allocated itself"),
          h("th", {}, tree ? "Function, then what it calls" : "Function, then its callers"))),
        h("tbody", {}, rows)));
  }

  private rows(scene: Scene, root: Branch): HTMLElement[] {
    const rows: HTMLElement[] = [];
    const visit = (parent: Branch, path: string, searching: boolean, inChain: boolean): void => {
      const children = parent.children.filter(({ amounts }) => !searching || amounts.matched > 0);
      const limit = this.limits.get(path) ?? PAGE;
      for (const branch of children.slice(0, limit)) {
        const [key, leadsToMatch] = [`${path}.${branch.id}`, searching && !branch.isMatch];
        const byItself = leadsToMatch ? rows.length < OPENED_BY_SEARCH : inChain && children.length === 1;
        const isOpen = (this.opened.get(key) ?? byItself) && branch.children.length > 0;
        rows.push(this.row(scene, branch, key, isOpen, rows.length === 0));
        if (isOpen) visit(branch, key, leadsToMatch, byItself || this.opened.get(key) === true);
      }
      if (children.length > limit) rows.push(this.rest(scene, children.slice(limit), path, limit));
    };
    visit(root, "", scene.state.search !== "", true);
    return rows;
  }

  private cells(scene: Scene, branches: Branch[]): HTMLElement[] {
    const [first] = branches;
    const whole = (scene.state.tree ? first?.line[0] : first?.parent)?.amounts.weight ?? 0;
    const weight = sum(branches.map(({ amounts }) => amounts.weight));
    return [
      h("td", "number", amount(scene, scene.figure, sum(branches.map(({ amounts }) => amounts.value)))),
      h("td", "share", meter(weight, whole), !scene.figure.signed && h("span", {}, format.percent(weight, whole))),
      h("td", "number", amount(scene, scene.figure, sum(branches.map(({ exclusive }) => exclusive)))),
    ];
  }

  private row(scene: Scene, branch: Branch, key: string, isOpen: boolean, isFirst: boolean): HTMLElement {
    const { frame, depth, children, isMatch } = branch;
    const click = (): void => this.change(() => this.opened.set(key, !isOpen));
    return h("tr", { key, click, tabindex: isFirst ? 0 : -1, "aria-level": depth, "aria-expanded": children.length > 0 ? isOpen : undefined },
      this.cells(scene, [branch]),
      styled(h("td", "function", icon("chevron"),
        h("span", { class: `name${isMatch ? " match" : ""}${frame.standIn ? " stand-in" : ""}`, tip: describe(frame) }, frame.name),
        h("span", "place", placeOf(frame)), frame.inlined && !scene.state.inlined && badge("inlined")), { "--depth": depth - 1 }));
  }

  private rest(scene: Scene, branches: Branch[], path: string, limit: number): HTMLElement {
    const click = (): void => this.change(() => this.limits.set(path, limit + 5 * PAGE));
    return h("tr", { class: "others", key: `${path}.more`, tabindex: -1, click }, this.cells(scene, branches),
      styled(h("td", "function", icon("chevron"), `${format.counted(branches.length, "other")}; show more`), { "--depth": (branches[0]?.depth ?? 1) - 1 }));
  }

  private change(change: () => void): void {
    change();
    if (this.scene) this.update(this.scene);
  }

  private press(event: KeyboardEvent): void {
    const row = event.target;
    if (!(row instanceof HTMLTableRowElement) || event.altKey || !["ArrowLeft", "ArrowRight"].includes(event.key)) return;
    event.preventDefault();
    const [inwards, expanded] = [event.key === "ArrowRight", row.getAttribute("aria-expanded")];
    if (expanded === String(!inwards)) row.click();
    else if (!inwards) keyed(this.body, row.dataset.key?.replace(/\.\w+$/, "") ?? "")?.focus();
    else if (expanded && row.nextElementSibling instanceof HTMLElement) row.nextElementSibling.focus();
  }
}
