// The call tree, from the outermost callers down or from the allocating functions up.

import { fill, h, icon, keyed, styled } from "../dom";
import * as format from "../format";
import { type Branch, rootOf } from "../model/branches";
import { sum } from "../model/numbers";
import type { Scene } from "../model/scene";
import { placeOf } from "../model/stacks";
import { go, redraw } from "../state";
import { frameName } from "./frames";
import { type View, amount, arrowKeys, badge, frameToggles, hiddenNote, meter, noMatch, nothingToShow, prunedNote, segments } from "./parts";

/** How many children a row shows at first, and how many more each time. */
const PAGE = 40;
/** A search opens the paths to its matches until there are this many rows. */
const OPENED_BY_SEARCH = 300;

/** The rows that the reader opened or closed, by the digests of their paths. In the URL a closed one has a minus. */
function choicesOf({ state }: Scene): Map<string, boolean> {
  return new Map(state.rows.split(".").filter(Boolean).map((word) => [word.replace("-", ""), !word.startsWith("-")]));
}

function choose(scene: Scene, path: string, isOpen: boolean): void {
  const words = [...choicesOf(scene).set(format.digest(path), isOpen)].map(([id, open]) => (open ? id : `-${id}`));
  go({ rows: words.join(".") }, "replace");
}

export class Tree implements View {
  private readonly controls = h("div", "controls");
  private readonly body = h("div", "scroll");
  readonly element = h("div", {}, this.controls, this.body);
  /** By path, how many children each row may show. */
  private readonly limits = new Map<string, number>();
  private shape = "";

  constructor() {
    arrowKeys(this.body);
    this.body.addEventListener("keydown", (event) => this.press(event));
  }

  update(scene: Scene): void {
    const { tree, search } = scene.state;
    if (this.shape !== `${tree} ${search}`) this.limits.clear();
    this.shape = `${tree} ${search}`;
    fill(this.controls,
      segments("Direction", tree, [["", "Bottom up"], ["down", "Top down"]], (tree) => go({ tree })),
      frameToggles(scene), h("span", "spacer"), hiddenNote(scene), prunedNote(scene));
    const root = rootOf(scene, !tree, true);
    const rows = this.rows(scene, root);
    const heading = (text: string, tip: string): HTMLElement => h("th", { class: "number", tip }, text);
    fill(this.body, rows.length === 0 ? (search ? noMatch(search) : nothingToShow(scene)) :
      h("table", { class: "tree", role: "treegrid" },
        h("thead", {}, h("tr", {},
          heading("Inclusive", `${scene.figure.title}, of all stacks through this row`),
          h("th", "share", tree ? "Of the total" : "Of the parent"),
          heading("Exclusive", "What the function allocated itself"),
          h("th", {}, tree ? "Function, then what it calls" : "Function, then its callers"))),
        h("tbody", {}, rows)));
  }

  private rows(scene: Scene, root: Branch): HTMLElement[] {
    const [rows, choices] = [[] as HTMLElement[], choicesOf(scene)];
    const visit = (parent: Branch, path: string, searching: boolean, inChain: boolean): void => {
      const { children } = parent;
      const limit = this.limits.get(path) ?? PAGE;
      // An opened row is there, whatever its rank.
      const isListed = (branch: Branch, position: number): boolean => position < limit || (choices.size > 0 && choices.has(format.digest(`${path}.${branch.id}`)));
      for (const branch of children.filter(isListed)) {
        const [key, leadsToMatch] = [`${path}.${branch.id}`, searching && !branch.isMatch && branch.amounts.matched > 0];
        const byItself = leadsToMatch ? rows.length < OPENED_BY_SEARCH : inChain && children.length === 1;
        const chosen = choices.get(format.digest(key));
        const isOpen = (chosen ?? byItself) && branch.children.length > 0;
        rows.push(this.row(scene, branch, key, isOpen, rows.length === 0));
        if (isOpen) visit(branch, key, leadsToMatch, byItself || chosen === true);
      }
      const rest = children.filter((branch, position) => !isListed(branch, position));
      if (rest.length > 0) rows.push(this.rest(scene, rest, path, limit));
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
    const click = (): void => choose(scene, key, !isOpen);
    return h("tr", { key, click, tabindex: isFirst ? 0 : -1, "aria-level": depth, "aria-expanded": children.length > 0 ? isOpen : undefined },
      this.cells(scene, [branch]),
      styled(h("td", "function", h("div", "line", icon("chevron"),
        frameName(frame, isMatch ? "match" : ""),
        h("span", "place", placeOf(frame)), frame.inlined && !scene.state.inlined && badge("inlined"))), { "--depth": depth - 1 }));
  }

  private rest(scene: Scene, branches: Branch[], path: string, limit: number): HTMLElement {
    const click = (): void => {
      this.limits.set(path, limit + 5 * PAGE);
      redraw();
    };
    return h("tr", { class: "others", key: `${path}.more`, tabindex: -1, click }, this.cells(scene, branches),
      styled(h("td", "function", icon("chevron"), `${format.counted(branches.length, "other")}; show more`), { "--depth": (branches[0]?.depth ?? 1) - 1 }));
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
