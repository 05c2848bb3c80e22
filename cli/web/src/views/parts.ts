// Small pieces that several views use.

import type { Figure } from "../data";
import { type Child, h, icon, styled } from "../dom";
import * as format from "../format";
import { foldsOf } from "../model/folds";
import { type HiddenKind, hiddenMatches } from "../model/hidden";
import type { Scene } from "../model/scene";
import { lacksName } from "../model/stacks";
import { type State, go } from "../state";

export interface View {
  readonly element: HTMLElement;
  update(scene: Scene): void;
}

export function amountText(scene: Scene, figure: Figure, value: number, signed = figure.signed): string {
  return (scene.estimated && value !== 0 ? "~" : "") + format.amount(figure, value, signed);
}

/** A rounded number, with the exact one as its tooltip. */
export function amount(scene: Scene, figure: Figure, value: number, signed = figure.signed): HTMLElement {
  const tone = value === 0 ? "zero" : !signed ? "" : value > 0 ? "more" : "less";
  const tip = format.exact(figure, value) + (scene.estimated ? ", estimated from samples" : "");
  const attributes = { class: `amount ${tone}`, "data-figure": figure.name, "data-value": value, tip: figure.bytes || scene.estimated ? tip : undefined };
  return h("span", attributes, amountText(scene, figure, value, signed));
}

export function meter(part: number, whole: number, colour = "meter"): HTMLElement {
  const share = whole === 0 ? 0 : Math.min(1, Math.abs(part / whole));
  return styled(h("span", "meter", part !== 0 && h("i")), { "--share": `${100 * share}%`, "--colour": `var(--${colour})` });
}

export function swatch(colour = "band-other"): HTMLElement {
  return styled(h("i", "swatch"), { "--colour": `var(--${colour})` });
}

export function badge(text: string, tone = "", tip?: string): HTMLElement {
  return h("span", { class: `badge ${tone}`, tip }, text);
}

export function empty(title: string, ...hint: Child[]): HTMLElement {
  return h("div", "empty", h("strong", {}, title), h("p", {}, hint));
}

export function nothingAllocated(): HTMLElement {
  return empty("No allocation was recorded", "There is none in this heap, process, thread and range.");
}

export function nothingToShow(scene: Scene): HTMLElement {
  if ([...scene.totals.values()].every((total) => total === 0) && !scene.base) return nothingAllocated();
  const where = scene.range ? " in this range" : "";
  return empty(`${scene.figure.title}: none${where}`, "No stack has any of this figure. Choose another above.");
}

export function noMatch(search: string): HTMLElement {
  return empty(`Nothing matches “${search}”`, "The search looks at functions, files and modules. ", link("Clear it", () => go({ search: "" })));
}

export function link(label: string, click: () => void): HTMLElement {
  return h("button", { class: "link", type: "button", key: label, click }, label);
}

export function iconButton(name: Parameters<typeof icon>[0], label: string, click: () => void): HTMLElement {
  return h("button", { class: "icon-button", type: "button", "aria-label": label, tip: label, key: label, click }, icon(name));
}

export function notice(tone: "warning" | "failure", ...content: Child[]): HTMLElement {
  return h("div", `notice ${tone}`, icon("warning"), h("div", {}, content));
}

/** Buttons of which one is down. Each is a value and its label. */
export function segments(label: string, chosen: string, options: [string, string][], choose: (value: string) => void): HTMLElement {
  const button = ([value, text]: [string, string]): HTMLElement =>
    h("button", { type: "button", "aria-pressed": value === chosen, key: `${label} ${value}`, click: () => choose(value) }, text);
  return h("div", { class: "segments", role: "group", "aria-label": label }, options.map(button));
}

function toggle(label: string, tip: string, on: boolean, change: Partial<State>): HTMLElement {
  return h("label", { class: "toggle", tip }, h("input", { type: "checkbox", checked: on, key: label, change: () => go(change) }), label);
}

export function plumbingToggle({ state }: Scene): HTMLElement {
  const tip = "The frames inside a site: operator new, containers and wrappers of malloc";
  return toggle("Allocator frames", tip, state.plumbing !== "", { plumbing: state.plumbing ? "" : "on" });
}

export function frameToggles(scene: Scene): Child {
  const { inlined, unnamed, dependencies } = scene.state;
  return scene.sheet.run && [
    toggle("Inlined frames", "Show inlined functions as frames of their own", !inlined, { inlined: inlined ? "" : "off" }),
    plumbingToggle(scene),
    foldsOf(scene.stacks).size > 0 &&
      toggle("Dependency frames", "Show each frame of the long runs that lead to your own code", dependencies !== "", { dependencies: dependencies ? "" : "on" }),
    scene.stacks.frames.some(lacksName) &&
      toggle("Unnamed frames", "Show each frame without a symbol by its address", unnamed !== "", { unnamed: unnamed ? "" : "on" }),
  ];
}

const SHOWING: Record<HiddenKind, [keyof State, string]> = { allocator: ["plumbing", "on"], dependency: ["dependencies", "on"], inlined: ["inlined", ""] };

export function hiddenNote(scene: Scene): Child {
  const kinds = hiddenMatches(scene);
  const show = (): void => go(Object.fromEntries(kinds.map((kind) => SHOWING[kind])));
  return kinds.length > 0 && h("span", "note hidden-matches", `There are matches in hidden ${kinds.join(" and ")} frames. `, link("Show them", show));
}

export function prunedNote({ sheet }: Scene): Child {
  const tip = "To keep the page small, the lightest stacks have their inner callers replaced by (other). Totals and sites are whole.";
  return sheet.pruned > 0 && h("span", { class: "note", tip }, `${format.counted(sheet.pruned, "small stack")} under (other)`);
}

/** Moves the focus among a table's rows with the arrow keys. */
export function arrowKeys(container: HTMLElement): void {
  container.addEventListener("keydown", (event) => {
    const rows = [...container.querySelectorAll<HTMLElement>("tr[tabindex]")];
    const at = rows.findIndex((row) => row === event.target);
    const steps = new Map([["ArrowDown", at + 1], ["j", at + 1], ["ArrowUp", at - 1], ["k", at - 1], ["Home", 0], ["End", rows.length - 1]]);
    const next = steps.get(event.key);
    if (at < 0 || event.ctrlKey || event.metaKey || event.altKey) return;
    if (next !== undefined) rows[next]?.focus();
    else if (event.key === "Enter" || event.key === " ") rows[at]?.click();
    else return;
    event.preventDefault();
  });
}
