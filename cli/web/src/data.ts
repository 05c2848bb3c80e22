// What the CLI sends. cli/src/views/html writes it, and both sides ship together, so it has no version.

import type { Scans } from "./scans/data";

export type Page =
  | { kind: "served" }
  | { kind: "saved"; sheets: Sheet[]; excerpts: Record<string, Excerpt> | null; opening: string }
  | { kind: "verdict"; sheets: Sheet[]; verdict: Verdict };

/** One heap, in one window of time. */
export interface Sheet {
  heap: string;
  /** Those that have a column are shown. */
  figures: Figure[];
  /** The names of the figures to show first. */
  main: string[];
  sample_bytes: number | null;
  warnings: string[];
  stacks: PackedStacks;
  rows: Rows;
  /** How many stacks were shortened to keep the page small. */
  pruned: number;
  sites: Record<string, SiteFacts>;
  rises: Rise[];
  run: Run | null;
  scans: Scans | null;
}

/** How the stack of a row keeps growing in the row's process. */
export interface Rise {
  row: number;
  bytes_per_second: number;
  error: number | null;
  /** The rate is of several stacks that rise only together. */
  with_others: boolean;
  /** The span of the evidence, and whether that ends where the process went idle. */
  from_us: number;
  until_us: number;
  until_idle: boolean;
}

export interface Figure {
  name: string;
  title: string;
  meaning: string;
  bytes: boolean;
  signed: boolean;
}

export interface PackedStacks {
  strings: string[];
  /** Positions in `strings` of the short name, full name, file, module and site id; the line; the flags; the positions of the language and the dependency. */
  frames: [number, number, number, number, number, number, number, number, number][];
  /** For each node, how far back its parent is, and its frame. The first is the empty stack. */
  back: number[];
  frame: number[];
}

export type Columns = Record<string, number[]>;

/** The figures of each stack, thread and block name. A process's rows have its own peak. */
export interface Rows {
  node: number[];
  thread: number[];
  name: number[];
  figures: Columns;
  base: Columns | null;
}

export interface SiteFacts {
  remarks: string[];
  sizes: Bucket[];
  lifetimes: Bucket[];
  reallocs: string | null;
  /** The standard error of each estimate. */
  errors: Record<string, number>;
}

export type Bucket = [label: string, blocks: number];

export interface Run {
  command: string;
  complete: boolean;
  exact: boolean;
  /** Whether some process was recorded for long enough to tell what grows. */
  growth_judged: boolean;
  /** The longest time for which any process was not recorded. */
  paused_us: number | null;
  duration_us: number;
  since: string;
  at: string;
  /** Whether the command that made the page had no `--since` or `--at`. */
  flags_ask_whole_run: boolean;
  /** The heap whose peak the moment `peak` is. */
  peak_heap: string;
  filter: string | null;
  peak_process: number;
  errors: Record<string, number>;
  processes: Process[];
  /** All the run's processes, if the server has replayed only one. */
  among: [key: string, label: string][] | null;
  threads: Thread[];
  names: string[];
  heaps: Heap[];
  marks: Mark[];
  marks_left_out: number;
  levels: Levels;
  flows: Flows | null;
}

export interface Process {
  /** The same in every edition of a growing trace. */
  key: string;
  pid: number;
  label: string;
  command: string;
  ended: "exit" | "exec" | "killed" | "running";
  detached: boolean;
  started_by: number | null;
  start_us: number;
  end_us: number;
  peak_us: number;
  peak_rss_bytes: number | null;
  peak_rss_parts: Record<string, number> | null;
  /** The figures of each of its heaps that are not 0. It is empty if there is no other process. */
  heaps: Record<string, Record<string, number>>;
}

export interface Thread {
  process: number;
  key: string;
  label: string;
}

export interface Heap {
  name: string;
  kind: string;
  remarks: string;
  estimated: boolean;
  figures: Record<string, number | null>;
}

export interface Mark {
  label: string;
  time_us: number;
}

/** Bytes over time, at the highest instant of each interval. A series lists only its changes. */
export interface Levels {
  times_us: number[];
  /** One without a frame stands for a thread's smallest sites together. */
  sites: (Series & { frame: number | null; thread: number })[];
  /** By process. */
  rss: Series[];
}

export interface Series {
  at: number[];
  change: number[];
}

/** What happened during the segment `at` to a row's blocks from the segment `born`. Each cut begins a segment. */
export interface Flows {
  /** Every process is cut at the first reading of its clock from each multiple of this, and from each of `times_us`. */
  interval_us: number;
  times_us: number[];
  /** By heap. */
  peak_processes: Record<string, number>;
  /** By process: those readings, the first of its marks with each label, and its peak in each heap. */
  cuts: { time_us: number; mark?: string; peak?: string }[][];
  row: number[];
  born: number[];
  at: number[];
  bytes: number[];
  blocks: number[];
  allocations: number[];
  allocated_bytes: number[];
}

export interface Excerpt {
  lines: Record<string, string>;
  changed: boolean;
}

export interface Verdict {
  title: string;
  headline: string;
  outcome: "passed" | "failed" | "none";
  scope: string | null;
  gaps: string[];
  rules: { rule: string; breaches: string[]; matches_nothing: boolean }[];
  cut_paths: boolean;
}

export interface Found {
  address: string;
  warnings: { message: string }[];
  blocks: FoundBlock[];
  earlier_blocks: number;
}

export interface FoundBlock {
  pid: number;
  heap: string;
  start: string;
  size: number;
  offset: number;
  name: string | null;
  thread: { tid: number | null; name: string | null };
  allocated_ms: number;
  ended: string;
  until_ms: number | null;
  frames: { function: string | null; file: string | null; line: number | null; module: string | null; language: string | null; offset?: string; inlined: boolean; guessed?: boolean }[];
}
