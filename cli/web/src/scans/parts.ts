// Small pieces that the views of scans share.

import { type Child, h, styled } from "../dom";
import * as format from "../format";
import type { Scene } from "../model/scene";
import { matcher } from "../model/stacks";
import { go } from "../state";
import { empty, notice } from "../views/parts";
import type { Kind, Pointers } from "./data";
import { canScan } from "./scope";

/** A rounded size with the exact one as its tooltip. `name` is the figure's, as in JSON. */
export function size(name: string, value: number, prefix = ""): HTMLElement {
  const attributes = { class: `amount${value === 0 ? " zero" : ""}`, "data-figure": name, "data-value": value, tip: format.counted(value, "byte") };
  return h("span", attributes, prefix + format.bytes(value));
}

export function blocks(name: string, value: number): HTMLElement {
  return h("span", { class: `amount${value === 0 ? " zero" : ""}`, "data-figure": name, "data-value": value }, format.count(value));
}

export function heading(text: string, tip?: string): HTMLElement {
  return h("th", { class: "number", tip }, text);
}

/** A bar of several parts, each with its bytes, its colour and its name. */
export function stackedBar(parts: [bytes: number, colour: string, name: string][]): HTMLElement {
  const part = ([bytes, colour, name]: (typeof parts)[number]): Child =>
    bytes > 0 && styled(h("i", { key: name, tip: `${name}: ${format.bytes(bytes)}` }), { "flex-grow": bytes, "--colour": `var(--${colour})` });
  return h("div", "stacked", parts.map(part));
}

export function kindWords({ name, place, via, class: type }: Kind): string {
  return [type && `${type} from`, name, place && `(${place})`, via && `via ${via}`].filter(Boolean).join(" ");
}

export function kindLabel(kind: Kind): Child {
  const tip = kindWords(kind);
  return [
    kind.class !== null && h("span", { class: "type", tip }, kind.class),
    h("span", { class: "name", tip }, kind.name),
    h("span", "place", kind.place),
    kind.via !== null && h("span", { class: "via", tip }, `via ${kind.via}`),
  ];
}

export function kindMatcher(search: string): (kind: Kind) => boolean {
  const matches = matcher(search);
  return ({ name, place, via, class: type }) => [name, place, via ?? "", type ?? ""].some(matches);
}

export function openSite(site: string, figure: string): void {
  go({ view: "sites", group: "", search: "", open: site, figure });
}

/** Makes short keys for the URL, which stay the same from one scan to the next. Equal texts are counted. */
export function keyMaker(): (text: string) => string {
  const seen = new Set<number>();
  return (text) => {
    let hash = 0x811c9dc5;
    for (let at = 0; at < text.length; at++) hash = Math.imul(hash ^ text.charCodeAt(at), 0x01000193) >>> 0;
    while (seen.has(hash)) hash++;
    seen.add(hash);
    return hash.toString(36);
  };
}

/** What limits a verdict. */
export function caveats({ verdict, why_no_verdict, scans }: Pointers): Child {
  return [
    why_no_verdict !== null && notice("warning", `${verdict ? "These are the scanned processes only" : "What is lost is unknown"}: ${why_no_verdict}.`),
    verdict && scans.some((scan) => scan.unseen_blocks) && notice("warning", "Memory from before a fork or an attach counts as a root, and may hide losses."),
  ];
}

/** Stands in place of a verdict. */
export function noVerdict(scene: Scene, pointers: Pointers | undefined): HTMLElement {
  const scans = scene.sheet.scans;
  if (!pointers && scans?.pointers.length) {
    return empty("This process is not in the page by itself", "Only those that lose or hold the most are. Choose it with --process.");
  }
  if (canScan(scene) && !pointers?.scans.length) {
    return empty("There is no scan yet", "A scan tells lost blocks from reachable ones, and shows who holds the others and how the heap's pages are used.");
  }
  const why = pointers ? pointers.why_no_verdict : scans?.why_unknown;
  return why ? empty("What is lost is unknown", `${format.capitalized(why)}.`) : empty("Nothing to judge", "No block of this heap was live.");
}
