// Runs of frames outside the user's own code, which stacks and trees show as one line each, as the text report does.

import { entry, remembered } from "./numbers";
import { EVERYTHING, type Frame, type Stacks } from "./stacks";

/** How many dependencies a folded line names. */
const NAMED = 3;
/** A shorter run hides no own code in a tree, and its names tell more than its length. */
const SHORTEST_IN_TREE = 5;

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

/** The frame that stands for a run, and the node that calls the run. */
export interface Fold {
  frame: Frame;
  caller: number;
}

const foldsMemo = remembered<Map<number, Fold>>();

/** The long runs that lead to the user's own code, such as a runtime's, by the node of the own frame that each calls. */
export function foldsOf(stacks: Stacks): Map<number, Fold> {
  const endingAt = (node: number): Fold | null => {
    const frames = [];
    for (; node !== 0 && stacks.frame(node).dependency !== null; node = stacks.parent(node)) frames.push(stacks.frame(node));
    return frames.length < SHORTEST_IN_TREE ? null : { frame: { ...EVERYTHING, name: foldedWords(frames), folded: true }, caller: node };
  };
  return foldsMemo([stacks], () => {
    const [folds, byEnd] = [new Map<number, Fold>(), new Map<number, Fold | null>()];
    for (let node = 1; node < stacks.size; node++) {
      const fold = stacks.frame(node).own && entry(byEnd, stacks.parent(node), () => endingAt(stacks.parent(node)));
      if (fold) folds.set(node, fold);
    }
    return folds;
  });
}
