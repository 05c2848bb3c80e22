// A stack as a list, and the source lines of its frames.

import type { Excerpt, Page } from "../data";
import { type Child, h, icon } from "../dom";
import { type FrameRun, foldedWords, runsOf } from "../model/folds";
import { entry } from "../model/numbers";
import { type Frame, describe, placeOf } from "../model/stacks";
import { reveal, whenReleased } from "../place";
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
  const indents = lines.map(([, text]) => text.search(/\S/)).filter((indent) => indent >= 0);
  const margin = indents.length > 0 ? Math.min(...indents) : 0;
  return h("div", "source",
    h("pre", { key: `${line} ${file}` }, lines.map(([number, text]) => h("div", Number(number) === line ? "current" : "", h("span", {}, number), text.slice(margin)))),
    found.changed && h("p", "note", "The file has been modified since the run, so the line may have moved."));
}

/** The marked line of some source lines, or the note in their place. Null until they have come. */
export function markedLine(source: Element): Element | null {
  return source.querySelector(".current") ?? source.firstElementChild;
}

/** A frame's name, which stands out if it is of the user's own code, and its language unless that is compiled. */
export function frameName(frame: Frame, tone = ""): Child {
  return [
    h("span", { class: `name${frame.own ? " own-code" : ""}${frame.standIn ? " stand-in" : ""} ${tone}`, tip: describe(frame) }, frame.name),
    frame.language !== "" && badge(frame.language, "language"),
  ];
}

function guessMark(): HTMLElement {
  return badge("guessed", "warning", "Found by a frame pointer, since the code that it calls has no unwind table. Frames may be missing there.");
}

/** `shown` has the frames whose source is open and the runs that are unfolded. It outlives the list. */
export function frameList(page: Page, frames: Frame[], shown: Set<string>, prefix: string): HTMLElement {
  const toggle = (key: string): void => {
    if (!shown.delete(key)) shown.add(key);
    redraw();
  };
  const item = (frame: Frame, position: number, tone: string): HTMLElement => {
    const key = `${prefix} ${position}`;
    // Python names code that has no file as in `<string>`.
    const hasSource = /^[^<]/.test(frame.file) && frame.line > 0 && (page.kind === "served" || (page.kind === "saved" && page.excerpts !== null));
    const click = ({ currentTarget }: Event): void => {
      const line = currentTarget instanceof Element ? currentTarget.closest("li") : null;
      reveal(() => (line?.lastElementChild?.matches(".source") ? markedLine(line.lastElementChild) : null));
      toggle(key);
    };
    const place = hasSource
      ? h("button", { class: "place link", type: "button", "aria-expanded": shown.has(key), click }, placeOf(frame))
      : h("span", "place", placeOf(frame));
    const isQuiet = frame.plumbing || frame.standIn || (hasOwn && !frame.own);
    return h("li", { key, class: `${tone} ${isQuiet ? "quiet" : ""}` },
      h("div", "frame", frameName(frame), frame.inlined && badge("inlined"), frame.guessed && guessMark(), place),
      shown.has(key) && sourceLines(page, frame));
  };
  const lines = ({ start, frames }: FrameRun): Child => {
    if (frames.length === 1) return frames.map((frame) => item(frame, start, ""));
    const key = `${prefix} ${start} run`;
    return [
      h("li", { key, class: "fold" },
        h("button", { type: "button", "aria-expanded": shown.has(key), click: () => toggle(key) }, icon("chevron"), foldedWords(frames))),
      shown.has(key) && frames.map((frame, at) => item(frame, start + at, "unfolded")),
    ];
  };
  // A comparison knows whose code a site is, but not whose its callers are.
  const hasOwn = page.kind !== "verdict" && frames.some(({ own }) => own);
  return h("ol", "frames", runsOf(frames).map(lines));
}
