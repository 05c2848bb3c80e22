// A stack as a list, and the source lines of its frames.

import type { Excerpt, Page } from "../data";
import { fill, h } from "../dom";
import { type Frame, describe, placeOf } from "../model/stacks";
import { excerpt, messageOf } from "../source";
import { badge } from "./parts";

/** Lines on each side. The CLI sends as many. */
const CONTEXT = 5;
const fetched = new Map<string, Excerpt | null>();

function whyNone(page: Page, file: string): string {
  return page.kind === "saved" && !page.excerpts ? "Source lines are in a saved page only if it is written with --sources." : `${file} is not at hand.`;
}

export function sourceLines(page: Page, { file, line }: Frame): HTMLElement {
  const element = h("div", "source");
  const draw = (found: Excerpt | null): void => {
    const lines = Object.entries(found?.lines ?? {}).filter(([number]) => Math.abs(Number(number) - line) <= CONTEXT);
    fill(element,
      found ? h("pre", {}, lines.map(([number, text]) => h("div", Number(number) === line ? "current" : "", h("span", {}, number), text))) : h("p", "note", whyNone(page, file)),
      found?.changed && h("p", "note", "The file has been modified since the run, so the line may have moved."));
  };
  const key = `${line} ${file}`;
  const known = fetched.get(key);
  // Drawn at once if it can be, or each refresh would make it flicker.
  if (known !== undefined) draw(known);
  else {
    excerpt(page, file, line).then((found) => {
      fetched.set(key, found);
      draw(found);
    }, (error: unknown) => fill(element, h("p", "note", messageOf(error))));
  }
  return element;
}

/** `shown` has the frames whose source is open, and outlives the list. */
export function frameList(page: Page, frames: Frame[], shown: Set<string>, prefix: string): HTMLElement {
  const item = (frame: Frame, position: number): HTMLElement => {
    const [key, element] = [`${prefix} ${position}`, h("li", frame.plumbing || frame.standIn ? "quiet" : "")];
    const hasSource = frame.file !== "" && frame.line > 0 && (page.kind === "served" || (page.kind === "saved" && page.excerpts !== null));
    const click = (): void => {
      if (!shown.delete(key)) shown.add(key);
      draw();
    };
    const place = (): HTMLElement => hasSource
      ? h("button", { class: "place link", type: "button", key, "aria-expanded": shown.has(key), click }, placeOf(frame))
      : h("span", "place", placeOf(frame));
    const draw = (): void => fill(element,
      h("div", "frame", h("span", { class: "name", tip: describe(frame) }, frame.name), frame.inlined && badge("inlined"), frame.language !== "" && badge(frame.language), place()),
      shown.has(key) && sourceLines(page, frame));
    draw();
    return element;
  };
  return h("ol", "frames", frames.map(item));
}
