// A stack as a list, and the source lines of its frames.

import type { Excerpt, Page } from "../data";
import { type Child, h } from "../dom";
import { entry } from "../model/numbers";
import { type Frame, describe, placeOf } from "../model/stacks";
import { whenReleased } from "../place";
import { excerpt, messageOf } from "../source";
import { redraw } from "../state";
import { badge } from "./parts";

/** Lines on each side. The CLI sends as many. */
const CONTEXT = 5;

/** The lines around a place, why there are none, or undefined until the answer comes. */
interface Fetched {
  answer?: Excerpt | string;
  stale: boolean;
}

const fetched = new Map<string, Fetched>();

/** A file may have been edited, or the program rebuilt. The old lines stay until the new ones come. */
export function recheckSources(): void {
  for (const known of fetched.values()) known.stale = true;
}

function whyNone(page: Page, file: string): string {
  return page.kind === "saved" && !page.excerpts ? "Source lines are in a saved page only if it is written with --sources." : `${file} is not at hand.`;
}

function linesAround(page: Page, file: string, line: number): Fetched["answer"] {
  const known = entry(fetched, `${line} ${file}`, (): Fetched => ({ stale: true }));
  if (known.stale) {
    known.stale = false;
    void excerpt(page, file, line)
      .then((found) => found ?? whyNone(page, file), (error: unknown) => known.answer ?? messageOf(error))
      .then((answer) => {
        if (JSON.stringify(answer) === JSON.stringify(known.answer)) return;
        known.answer = answer;
        whenReleased(redraw);
      });
  }
  return known.answer;
}

export function sourceLines(page: Page, { file, line }: Frame): HTMLElement {
  const found = linesAround(page, file, line);
  if (typeof found !== "object") return h("div", "source", found && h("p", "note", found));
  const lines = Object.entries(found.lines).filter(([number]) => Math.abs(Number(number) - line) <= CONTEXT);
  return h("div", "source",
    h("pre", { key: `${line} ${file}` }, lines.map(([number, text]) => h("div", Number(number) === line ? "current" : "", h("span", {}, number), text))),
    found.changed && h("p", "note", "The file has been modified since the run, so the line may have moved."));
}

/** A frame's name, and what kind of frame it is. */
export function frameName(frame: Frame): Child {
  return [h("span", { class: "name", tip: describe(frame) }, frame.name), frame.inlined && badge("inlined"), frame.language !== "" && badge(frame.language)];
}

/** `shown` has the frames whose source is open, and outlives the list. */
export function frameList(page: Page, frames: Frame[], shown: Set<string>, prefix: string): HTMLElement {
  const item = (frame: Frame, position: number): HTMLElement => {
    const key = `${prefix} ${position}`;
    const hasSource = frame.file !== "" && frame.line > 0 && (page.kind === "served" || (page.kind === "saved" && page.excerpts !== null));
    const click = (): void => {
      if (!shown.delete(key)) shown.add(key);
      redraw();
    };
    const place = hasSource
      ? h("button", { class: "place link", type: "button", key, "aria-expanded": shown.has(key), click }, placeOf(frame))
      : h("span", "place", placeOf(frame));
    return h("li", frame.plumbing || frame.standIn ? "quiet" : "", h("div", "frame", frameName(frame), place), shown.has(key) && sourceLines(page, frame));
  };
  return h("ol", "frames", frames.map(item));
}
