// Runs of frames outside the user's own code, which a stack shows as one line each, as the text report does.

import type { Frame } from "./stacks";

/** How many dependencies a folded line names. */
const NAMED = 3;

/** Frames that follow each other in a stack, from the position `start` on. More than one are folded. */
export interface FrameRun {
  start: number;
  frames: Frame[];
}

/** The site and the allocator frames inside it never fold, nor does a stack that has none of the user's code. */
export function runsOf(frames: Frame[]): FrameRun[] {
  const site = Math.max(0, frames.findIndex(({ plumbing, standIn }) => !plumbing && !standIn));
  const hasOwn = frames.slice(site).some(({ own }) => own);
  const folds = (at: number): boolean => hasOwn && at > site && typeof frames[at]?.dependency === "string";
  const runs: FrameRun[] = [];
  frames.forEach((frame, at) => {
    if (folds(at) && folds(at - 1)) runs.at(-1)?.frames.push(frame);
    else runs.push({ start: at, frames: [frame] });
  });
  return runs;
}

/** As in `57 frames of tokio, std`. */
export function foldedWords(frames: Frame[]): string {
  // The standard library is in nearly every run, and tells least.
  const names = [...new Set(frames.flatMap(({ dependency }) => dependency || []))].sort((a, b) => Number(a === "std") - Number(b === "std"));
  return `${frames.length} frames${names.length > 0 ? " of " : ""}${names.slice(0, NAMED).join(", ")}${names.length > NAMED ? " and others" : ""}`;
}
