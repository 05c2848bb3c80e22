// A range of time, and how a saved page answers it.

import type { Flows, Rows, Run } from "../data";
import { add, highest } from "./numbers";

export interface Range {
  /** Its ends, as `--since` and `--at` take them. */
  since: string;
  at: string;
  since_us: number;
  at_us: number;
  /** The width of the intervals that a time was rounded to; 0 if it is as asked. */
  rounded_us: number;
  /** Only if its figures are sums of a saved page's flows: its ends in each process. */
  ends: Ends[] | null;
}

/** The segments of a process that lie in a range, and whether the process was gone at its ends. */
interface Ends {
  first: number;
  end: number;
  goneBefore: boolean;
  goneAfter: boolean;
}

/** A moment lies exactly in the process where it happened, and by its time in the others. */
interface Placed {
  moment: string;
  time_us: number;
  owner?: { process: number; segment: number };
}

export const RANGE_FIGURES = [
  "survivor_bytes", "lasting_bytes", "growth_bytes", "allocated_bytes", "allocations", "live_bytes", "live_allocations",
] as const;

const UNITS = new Map([["us", 1], ["µs", 1], ["ms", 1e3], ["s", 1e6], ["sec", 1e6], ["m", 6e7], ["min", 6e7], ["h", 36e8]]);
const MARKS_NAMED = 12;
export const MOMENT_FORMS = "Give start, peak, end, a time such as 1.5s, or mark:LABEL.";

function typedTime(moment: string): number | undefined {
  const [, number, unit] = /^(\d+\.?\d*|\.\d+) ?([a-zµ]+)$/.exec(moment) ?? [];
  const scale = UNITS.get(unit ?? "");
  return scale && Math.round(Number(number) * scale);
}

export function isMoment(text: string): boolean {
  return ["start", "peak", "end"].includes(text) || text.startsWith("mark:") || typedTime(text) !== undefined;
}

/** The time of a moment of the window that a sheet was made for. */
function timeOf(run: Run, moment: string): number | undefined {
  if (moment === "start") return 0;
  if (moment === "peak") return run.processes[run.peak_process]?.peak_us;
  return moment.startsWith("mark:") ? run.marks.find((mark) => mark.label === moment.slice(5))?.time_us : typedTime(moment);
}

/** The window that a sheet's own figures are of, unless that is the whole run. */
export function windowOf(run: Run): Range | null {
  const { since, at, duration_us } = run;
  if (since === "start" && at === "end") return null;
  return { since, at, since_us: timeOf(run, since) ?? duration_us, at_us: timeOf(run, at) ?? duration_us, rounded_us: 0, ends: null };
}

function atTime(time_us: number): Placed {
  return { moment: `${time_us / 1e6}s`, time_us };
}

function noSuchMark(run: Run, { cuts }: Flows, label: string): string {
  if (run.marks.some((mark) => mark.label === label)) return `This page had no room for the mark “${label}”; tracker serve has them all.`;
  const labels = [...new Set(cuts.flat().flatMap(({ mark }) => mark ?? []))];
  const more = labels.length > MARKS_NAMED ? ` and ${labels.length - MARKS_NAMED} more` : "";
  return `There is no mark “${label}” in this page; there are: ${labels.slice(0, MARKS_NAMED).join(", ") || "none"}${more}.`;
}

/** Gives a sentence if the moment is not in the run. */
function place(run: Run, flows: Flows, heap: string, process: number, moment: string): Placed | string {
  if (moment === "start" || moment === "end") return { moment, time_us: moment === "end" ? run.duration_us : 0 };
  const within = (process: number, kind: "mark" | "peak", name: string): Placed[] => {
    const cuts = flows.cuts[process] ?? [];
    const at = cuts.findIndex((cut) => cut[kind] === name);
    return at < 0 ? [] : [{ moment, time_us: cuts[at]?.time_us ?? 0, owner: { process, segment: at + 1 } }];
  };
  if (moment === "peak") {
    return within(process < 0 ? (flows.peak_processes[heap] ?? -1) : process, "peak", heap)[0] ?? `The heap ${heap} has no peak here.`;
  }
  if (moment.startsWith("mark:")) {
    const marks = flows.cuts.flatMap((_, other) => within(other, "mark", moment.slice(5))).sort((a, b) => a.time_us - b.time_us);
    if (!marks[0]) return noSuchMark(run, flows, moment.slice(5));
    // To a process alone, another's mark is just a time.
    return process < 0 ? marks[0] : (marks.find(({ owner }) => owner?.process === process) ?? atTime(marks[0].time_us));
  }
  const time_us = typedTime(moment);
  return time_us === undefined ? MOMENT_FORMS : atTime(time_us);
}

function isTime({ moment, owner }: Placed, process: number): boolean {
  return moment !== "start" && moment !== "end" && owner?.process !== process;
}

/** Moves each time at which the processes were not cut to the nearest end of an interval, and keeps the two apart. */
function rounded(run: Run, { interval_us, times_us }: Flows, since: Placed, at: Placed): [Placed, Placed] {
  const isOff = ({ moment, time_us }: Placed): boolean =>
    typedTime(moment) !== undefined && time_us % interval_us !== 0 && time_us <= run.duration_us && !times_us.includes(time_us);
  const onGrid = (time_us: number, round: (intervals: number) => number): number => round(time_us / interval_us) * interval_us;
  if (isOff(since)) {
    const nearest = onGrid(since.time_us, Math.round);
    const time_us = nearest < Math.min(at.time_us, run.duration_us) ? nearest : onGrid(since.time_us, Math.floor);
    since = time_us === 0 ? { moment: "start", time_us } : atTime(time_us);
  }
  if (isOff(at)) {
    const time_us = Math.max(onGrid(at.time_us, Math.round), onGrid(since.time_us, Math.floor) + interval_us);
    at = time_us > run.duration_us ? { moment: "end", time_us: run.duration_us } : atTime(time_us);
  }
  return [since, at];
}

function segmentOf(run: Run, flows: Flows, process: number, { moment, time_us, owner }: Placed): number {
  if (owner?.process === process) return owner.segment;
  if (moment === "end") return Infinity;
  if (time_us <= (run.processes[process]?.start_us ?? 0)) return 0;
  const at = flows.cuts[process]?.findIndex((cut) => cut.mark === undefined && cut.peak === undefined && cut.time_us >= time_us) ?? -1;
  return at < 0 ? Infinity : at + 1;
}

/** What `--heap`, `--process`, `--since` and `--at` would count, or a sentence that says why they would refuse. */
export function rangeIn(run: Run, flows: Flows, heap: string, process: number, moments: [string, string]): Range | string {
  const [from, to] = [place(run, flows, heap, process, moments[0]), place(run, flows, heap, process, moments[1])];
  if (typeof from === "string") return from;
  if (typeof to === "string") return to;
  const backwards = "The range ends before it begins.";
  if (from.time_us > to.time_us && [from, to].every(({ moment }) => typedTime(moment) !== undefined)) return backwards;
  const [since, at] = rounded(run, flows, from, to);
  const chosen = run.processes.filter((_, other) => process < 0 || other === process);
  const last_us = highest(chosen.map(({ end_us }) => end_us));
  // While any process runs, the end is now.
  const endsNow = at.moment === "end" && chosen.some(({ ended }) => ended === "running");
  const ends = run.processes.map(({ ended, end_us }, other): Ends => {
    const isGone = (placed: Placed): boolean => ended !== "running" && isTime(placed, other) && end_us < placed.time_us && placed.time_us <= last_us;
    const [first, end] = [segmentOf(run, flows, other, since), segmentOf(run, flows, other, at)];
    return { first, end, goneBefore: isGone(since), goneAfter: isGone(at) || (endsNow && ended !== "running") };
  });
  if (ends.some(({ first, end }, other) => end < first && (process < 0 || other === process))) return backwards;
  const rounded_us = since === from && at === to ? 0 : flows.interval_us;
  return { since: since.moment, at: at.moment, since_us: since.time_us, at_us: at.time_us, rounded_us, ends };
}

export function figuresIn(run: Run, flows: Flows, rows: Rows, ends: Ends[]): Map<string, Float64Array> {
  const made = RANGE_FIGURES.map((name) => [name, new Float64Array(rows.node.length)] as const);
  const columns = Object.fromEntries(made) as Record<(typeof RANGE_FIGURES)[number], Float64Array>;
  const ofThread = run.threads.map(({ process }) => ends[process]);
  flows.row.forEach((row, cell) => {
    const [born, at, bytes, own] = [flows.born[cell] ?? 0, flows.at[cell] ?? 0, flows.bytes[cell] ?? 0, ofThread[rows.thread[row] ?? 0]];
    if (!own) return;
    const inside = born >= own.first && born < own.end;
    if (inside) {
      add(columns.allocations, row, flows.allocations[cell]);
      add(columns.allocated_bytes, row, flows.allocated_bytes[cell]);
    }
    if (at < own.first && !own.goneBefore) add(columns.growth_bytes, row, -bytes);
    if (own.goneBefore || own.goneAfter) return;
    if (inside) add(columns.lasting_bytes, row, bytes);
    if (at >= own.end) return;
    add(columns.growth_bytes, row, bytes);
    add(columns.live_bytes, row, bytes);
    add(columns.live_allocations, row, flows.blocks[cell]);
    if (inside) add(columns.survivor_bytes, row, bytes);
  });
  // Estimates come in fractions.
  return new Map(made.map(([name, column]) => [name, column.map((value) => Math.round(value) || 0)]));
}
