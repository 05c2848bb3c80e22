// What is still growing among the chosen stacks, with rates as the text report gives them.

import * as format from "../format";
import type { Rise } from "../data";
import { entry, highest, remembered, sum } from "./numbers";
import type { Scene } from "./scene";
import type { Frame } from "./stacks";

export interface Growing {
  frame: Frame;
  /** As in `+12.5 KiB/s`. */
  rate: string;
  /** The rate of each stack that grows, by its node as `stacksOf` has it, the fastest first. */
  stacks: Map<number, string>;
  rises: Rise[];
}

const UNITS = [[1, "s"], [60, "min"], [3600, "h"]] as const;

function pace(rises: Rise[]): number {
  return sum(rises.map(({ bytes_per_second }) => bytes_per_second));
}

function grouped<Key>(rises: Rise[], keyOf: (rise: Rise) => Key): [Key, Rise[]][] {
  const groups = new Map<Key, Rise[]>();
  for (const rise of rises) entry(groups, keyOf(rise), () => []).push(rise);
  return [...groups].sort((a, b) => pace(b[1]) - pace(a[1]));
}

function find({ sheet: { run, rows, rises }, stacks, process, estimated, state }: Scene, search: string): Map<string, Growing> {
  const matching = search && rises.length > 0 ? stacks.matching(search) : null;
  const nodeOf = ({ row }: Rise): number => rows.node[row] ?? 0;
  const chosen = rises.filter((rise) => (process < 0 || run?.threads[rows.thread[rise.row] ?? 0]?.process === process) && (!matching || matching[nodeOf(rise)]));
  const frameOf = (rise: Rise): Frame => stacks.frame(stacks.site(nodeOf(rise)));
  const sites = grouped(chosen, (rise) => frameOf(rise).site);
  const fastest = highest(sites.map(([, own]) => pace(own)));
  const [seconds, unit] = UNITS.find(([seconds]) => fastest * seconds >= 1024) ?? UNITS[2];
  const bytes = (perSecond: number): string => format.bytes(Math.round(perSecond * seconds));
  const rate = (own: Rise[]): string => `${estimated ? "~" : "+"}${bytes(pace(own))}/${unit}`;
  const growing = (own: Rise[], frame: Frame): Growing => {
    const error = Math.hypot(...own.map(({ error }) => error ?? 0));
    const byStack = grouped(own, (rise) => (state.plumbing ? nodeOf(rise) : stacks.site(nodeOf(rise))));
    const words = (part: Rise[]): string => rate(part) + (part.some(({ with_others }) => with_others) ? " with other stacks" : "");
    return { frame, rises: own, rate: rate(own) + (error ? ` ±${bytes(error)}` : ""), stacks: new Map(byStack.map(([node, part]) => [node, words(part)])) };
  };
  return new Map(sites.flatMap(([site, own]) => (own[0] ? [[site, growing(own, frameOf(own[0]))]] : [])));
}

/** When these sites were seen to grow, as in `from 1 s to 4 s`. */
export function spanOf(sites: Growing[]): string {
  const rises = sites.flatMap(({ rises }) => rises);
  const from = rises.reduce((earliest, { from_us }) => Math.min(earliest, from_us), Infinity);
  const idle = rises.every(({ until_idle }) => until_idle) ? ", when the program went idle" : "";
  return `from ${format.duration(from)} to ${format.duration(highest(rises.map(({ until_us }) => until_us)))}${idle}`;
}

/** Growth is judged for whole processes, in the window that the sheet was made for. */
export function knowsGrowth({ thread, range }: Scene): boolean {
  return thread < 0 && !range?.ends;
}

const [allMemo, searchedMemo] = [remembered<Map<string, Growing>>(), remembered<Map<string, Growing>>()];

/** By site, the fastest first. */
export function growthOf(scene: Scene, search = scene.state.search): Map<string, Growing> {
  return (search ? searchedMemo : allMemo)([scene.columns, search, scene.state.plumbing], () => (knowsGrowth(scene) ? find(scene, search) : new Map<string, Growing>()));
}
