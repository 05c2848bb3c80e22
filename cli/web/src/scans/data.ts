// What the CLI sends of scans and of resident memory. cli/src/views/html/scans writes it.

import type { PackedStacks } from "../data";

export interface Scans {
  /** Why the run has no total of what is lost. */
  why_unknown: string | null;
  /** Those of the run, and then of single processes. */
  pointers: Pointers[];
  /** The stacks that `pointers` name. */
  stacks: PackedStacks;
  resident: Resident;
}

export type Amount = [bytes: number, blocks: number];

/** The first items of a list, with the count and the sum of the others. */
export interface Listed<T> {
  top: T[];
  others: number;
  rest: Amount;
}

export interface ScanMoment {
  label: string;
  time_us: number;
  at_exit: boolean;
}

export interface Pointers {
  process: number | null;
  scans: (ScanMoment & { unseen_blocks: boolean })[];
  verdict: [lost: Amount, reachable: Amount] | null;
  why_no_verdict: string | null;
  retained_too_low: boolean;
  owners: Listed<Owner>;
  /** Each comes after its parent. The lightest may be missing, but count in `held`. */
  holders: Holder[];
  held: Amount;
  types: Listed<Type>;
}

/** The blocks of one site and class. They are named after the user's own code, and `via` is a dependency's site. */
export interface Kind {
  name: string;
  place: string;
  via: string | null;
  class: string | null;
  site: string;
}

/** Lost blocks that nothing points to, or lost cycles, with what they lead to. */
export interface Owner {
  cycle: boolean;
  count: number;
  amount: Amount;
  members: Listed<[Kind, Amount]>;
  held: Listed<[Kind, Amount]>;
  stacks: Listed<[node: number, bytes: number]>;
}

/** One with neither a root nor a kind stands for steps that are left out. */
export interface Holder {
  parent: number | null;
  root: string | null;
  kind: Kind | null;
  linked: boolean;
  own: Amount;
  held: Amount;
  retained: number;
}

export interface Type {
  name: string | null;
  full: string | null;
  lost: Amount;
  reachable: Amount;
  retained: number;
}

export interface Resident {
  parts: [name: string, label: string][];
  /** That of the run, and then of single processes. */
  histories: History[];
  /** The largest process first. */
  scans: ResidentScan[];
}

export interface History {
  process: number | null;
  times_us: number[];
  /** A column for each part. */
  bytes: number[][];
}

export interface ResidentScan extends ScanMoment {
  process: number;
  owners: [name: string, bytes: number][];
  swapped_bytes: number;
  savings: [name: string, how: string, bytes: number][];
  sites: PageSite[];
  map: PageMap | null;
}

export interface PageSite {
  id: string;
  name: string;
  place: string;
  blocks: number;
  resident_bytes: number;
  overhead_bytes: number | null;
  pinned_bytes: number;
}

export interface PageMap {
  page_bytes: number;
  cell_bytes: number;
  areas: Area[];
}

export interface Area {
  name: string;
  /** The address of each cell, in cells. */
  at: number[];
  /** Those that are resident and the allocator's. */
  bytes: number[];
  /** For each cell, three numbers for each site: its position in `sites` or -1, and the bytes that it uses and pins. */
  shares: number[][];
}
