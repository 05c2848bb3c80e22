// The flame graph: its controls, and the pointer and keys on its canvas.

import { type Child, fill, h, styled } from "../dom";
import * as format from "../format";
import { type Branch, rootOf } from "../model/branches";
import { hiddenMatches } from "../model/hidden";
import { sum } from "../model/numbers";
import type { Scene } from "../model/scene";
import { describe, searchFor } from "../model/stacks";
import { go } from "../state";
import { hideTooltip, showTooltip } from "../tooltip";
import { type Box, type Picture, ROW, layOut, paint, tintsOf } from "./flame-canvas";
import { frameName } from "./frames";
import { type View, amount, amountText, empty, frameToggles, hiddenNote, link, nothingToShow, prunedNote, segments, swatch } from "./parts";

/** Paths that lack their outer end only line up from their sites. */
export function isInverted({ page, state }: Scene): boolean {
  return state.flame ? state.flame === "inverted" : page.kind === "verdict" && page.verdict.cut_paths;
}

function details({ scene, rows }: Picture, { branch, others }: Box): Child {
  const parts = others ? branch.children.slice(-others) : [branch];
  const total = (part: "value" | "base" | "weight"): number => sum(parts.map(({ amounts }) => amounts[part]));
  const [value, base, { figure }] = [total("value"), total("base"), scene];
  const [name, ...places] = others ? [format.counted(others, "narrow frame")] : describe(branch.frame).split("\n");
  const kinds = [branch.frame.language, branch.frame.own ? "your own code" : branch.frame.dependency].filter(Boolean);
  const line = (label: string, text: string): Child => h("div", "line", h("span", "name", label), h("b", {}, text));
  const share = format.percent(total("weight"), rows[0]?.[0]?.branch.amounts.weight ?? 0);
  return [
    h("div", "title code", name?.slice(0, 400)),
    !others && kinds.length > 0 && h("div", "where", kinds.join(", ")),
    places.map((place) => h("div", "where", place)),
    scene.base
      ? [line("Base", amountText(scene, figure, base)), line("New", amountText(scene, figure, value)),
        line("Change", `${amountText(scene, figure, value - base, true)} ${format.relativeChange(base, value)}`)]
      : [line(figure.title, amountText(scene, figure, value) + (figure.signed ? "" : ` · ${share}`)),
        !others && !isInverted(scene) && branch.exclusive !== 0 && line("In the function itself", amountText(scene, figure, branch.exclusive))],
  ];
}

export class Flame implements View {
  private readonly controls = h("div", "controls");
  private readonly canvas = h("canvas", { tabindex: 0, role: "application", tip: "", "aria-label": "Flame graph. Arrow keys move, and Enter zooms." });
  /** Lies on the cursor's row, for the browser to bring into view. */
  private readonly marker = h("div", "marker");
  private readonly extent = h("div", {}, this.canvas, this.marker);
  private readonly scroller = h("div", { class: "flame", tabindex: -1, scroll: () => this.paint() }, this.extent);
  private readonly blank = h("div");
  private readonly status = h("div", { class: "status", "aria-live": "polite" });
  readonly element = h("div", {}, this.controls, this.scroller, this.blank, this.status);
  private picture: Picture | undefined;
  /** Where the pointer rests, unless the keyboard has taken over. */
  private pointer: MouseEvent | undefined;

  constructor() {
    new ResizeObserver(() => {
      if (this.picture && this.scroller.clientWidth > 0) this.update(this.picture.scene);
    }).observe(this.controls);
    this.canvas.addEventListener("pointermove", (event) => this.hover(event));
    this.canvas.addEventListener("pointerleave", () => this.hover(undefined));
    this.canvas.addEventListener("click", (event) => this.zoomTo(this.boxAt(event)?.branch));
    this.canvas.addEventListener("keydown", (event) => this.press(event));
  }

  update(scene: Scene): void {
    const root = rootOf(scene, isInverted(scene));
    const zoom = root.descend(scene.state.zoom);
    const isBlank = root.amounts.weight === 0;
    this.scroller.hidden = this.status.hidden = isBlank;
    fill(this.blank, isBlank && (scene.state.widths ? empty("No change", "No path differs in this figure.") : nothingToShow(scene)));
    this.drawControls(scene, root, zoom);
    const before = this.picture;
    const rows = isBlank ? [] : layOut(zoom, this.extent.clientWidth);
    const pointed = before?.cursor && root.descend(before.cursor.branch.path);
    this.picture = { scene, rows, zoom, cursor: pointed && rows[pointed.depth]?.find((box) => box.branch === pointed) };
    // A marker below the last row would add room to scroll into.
    styled(this.marker, { top: 0 });
    styled(this.extent, { height: `${rows.length * ROW}px` });
    styled(this.canvas, { height: `${Math.min(rows.length * ROW, this.scroller.clientHeight)}px` });
    if (before?.scene.state.zoom !== scene.state.zoom) this.scroller.scrollTop = (zoom.depth - 3) * ROW;
    this.paint();
    this.describeCursor();
    if (this.pointer && before?.scene.sheet !== scene.sheet && this.canvas.matches(":hover")) this.hover(this.pointer);
  }

  private hover(pointer: MouseEvent | undefined): void {
    const box = pointer && this.boxAt(pointer);
    // When the keyboard scrolls the graph from under the pointer, its cursor stays.
    if (pointer ?? this.pointer) this.point(box);
    this.pointer = pointer;
    this.canvas.classList.toggle("pointing", box !== undefined);
    if (pointer && box && this.picture) showTooltip(pointer.clientX, pointer.clientY, details(this.picture, box));
    else hideTooltip();
  }

  private drawControls(scene: Scene, root: Branch, zoom: Branch): void {
    const { search, widths } = scene.state;
    const { matched, weight } = root.amounts;
    const direction = isInverted(scene) ? "inverted" : "callers";
    const cut = scene.page.kind === "verdict" && scene.page.verdict.cut_paths;
    fill(this.controls,
      segments("Direction", direction, [["callers", "Callers first"], ["inverted", "Inverted"]], (flame) => go({ flame, zoom: "" })),
      scene.base && segments("Widths", widths, [["", "Whole heap"], ["change", "Only the change"]], (widths) => go({ widths })),
      frameToggles(scene),
      zoom !== root && link("Reset zoom", () => go({ zoom: "" })),
      h("span", "spacer"),
      hiddenNote(scene),
      search && (matched > 0 || hiddenMatches(scene).length === 0) && h("span", "note matched", swatch("match"), matched === 0 ? "No frame matches" : [
        "Matches hold ", !scene.base && !scene.figure.signed && [amount(scene, scene.figure, matched), ", "], format.percent(matched, weight)]),
      (scene.base !== null || scene.figure.signed) && h("span", "note", swatch("flame-more"), "more", swatch("flame-less"), "less"),
      cut && h("span", { class: "note", tip: "Between two traces, --callers 0 keeps every path whole" }, "Long paths are cut"),
      prunedNote(scene));
  }

  private paint(): void {
    if (this.picture) paint(this.canvas, this.picture, this.scroller.scrollTop);
  }

  private describeCursor(): void {
    if (!this.picture) return;
    const { scene, zoom, cursor } = this.picture;
    const { frame, amounts } = cursor?.branch ?? zoom;
    fill(this.status,
      frameName(frame),
      amount(scene, scene.figure, amounts.value - amounts.base, scene.figure.signed || scene.base !== null),
      h("span", "spacer"),
      !scene.base && !scene.figure.signed && h("span", "note kinds", tintsOf(scene.stacks).map(([colour, words]) => [swatch(colour), h("span", colour === "flame-own" ? "own-code" : "", words)])),
      zoom.frame.full === ""
        ? h("span", "note", "Click a frame to zoom")
        : link("Sites under the zoomed function", () => go({ view: "sites", search: searchFor(zoom.frame), open: "" })));
  }

  private boxAt({ clientX, clientY }: MouseEvent): Box | undefined {
    const corner = this.canvas.getBoundingClientRect();
    const [offsetX, offsetY] = [clientX - corner.left, clientY - corner.top];
    const row = this.picture?.rows[Math.floor((offsetY + this.scroller.scrollTop) / ROW)];
    return row?.find(({ left, width }) => offsetX >= left && offsetX < left + width);
  }

  private point(box: Box | undefined): void {
    if (!this.picture || box === this.picture.cursor) return;
    this.picture.cursor = box;
    this.paint();
    this.describeCursor();
  }

  private zoomTo(branch: Branch | undefined): void {
    if (branch) go({ zoom: branch.path });
  }

  private press(event: KeyboardEvent): void {
    if (!this.picture || event.altKey || event.ctrlKey || event.metaKey) return;
    const { rows, zoom, cursor } = this.picture;
    const branch = cursor?.branch ?? zoom;
    const row = (depth: number): Box[] => rows[depth]?.filter(({ others }) => others === 0) ?? [];
    const at = row(branch.depth).findIndex((box) => box.branch === branch);
    const moves = new Map([
      ["ArrowLeft", row(branch.depth)[at - 1]],
      ["ArrowRight", row(branch.depth)[at + 1]],
      ["ArrowUp", row(branch.depth - 1).find((box) => box.branch === branch.parent)],
      ["ArrowDown", row(branch.depth + 1).find((box) => box.branch.parent === branch)],
    ]);
    if (event.key === "Enter") this.zoomTo(branch);
    if (!moves.has(event.key)) return;
    event.preventDefault();
    const next = moves.get(event.key);
    if (!next) return;
    this.pointer = undefined;
    hideTooltip();
    styled(this.marker, { top: `${next.branch.depth * ROW}px`, height: `${ROW}px` }).scrollIntoView({ block: "nearest" });
    this.point(next);
  }
}
