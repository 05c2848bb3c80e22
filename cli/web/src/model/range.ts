// A range of time, and how a saved page answers it.

import type { Flows, Rows, Run } from "../data";
import { add } from "./numbers";

export interface Range {
  since_us: number;
  at_us: number;
  /** The width of the intervals that it was rounded to; 0 if it is exact. */
  rounded_us: number;
}

export const RANGE_FIGURES = [
  "survivor_bytes", "lasting_bytes", "growth_bytes", "allocated_bytes", "allocations", "live_bytes", "live_allocations",
] as const;

const UNITS = new Map([["us", 1], ["ms", 1e3], ["s", 1e6], ["sec", 1e6], ["m", 6e7], ["min", 6e7], ["h", 36e8]]);

/** The time of a moment, written as for `--since` and `--at`. */
export function timeOf(run: Run, moment: string): number | undefined {
  if (moment === "start") return 0;
  if (moment === "end") return run.duration_us;
  if (moment === "peak") return run.processes[run.peak_process]?.peak_us;
  if (moment.startsWith("mark:")) return run.marks.find((mark) => mark.label === moment.slice(5))?.time_us;
  const [, number, unit] = /^(\d+\.?\d*|\.\d+) ?([a-z]+)$/.exec(moment) ?? [];
  const scale = UNITS.get(unit ?? "");
  return scale && Math.round(Number(number) * scale);
}

/** The nearest range of whole intervals, and of one at least. */
export function rounded(run: Run, { interval_us }: Flows, since_us: number, at_us: number): Range {
  const intervals = Math.floor(run.duration_us / interval_us) + 1;
  const first = Math.min(Math.round(since_us / interval_us), intervals - 1);
  const last = at_us >= run.duration_us ? intervals : Math.max(Math.round(at_us / interval_us), first + 1);
  return { since_us: first * interval_us, at_us: last * interval_us, rounded_us: interval_us };
}

/** The figures that `--since` and `--at` would give for a rounded range. */
export function figuresIn(run: Run, flows: Flows, rows: Rows, range: Range): Map<string, Float64Array> {
  const [first, end] = [range.since_us / flows.interval_us, range.at_us / flows.interval_us];
  const made = RANGE_FIGURES.map((name) => [name, new Float64Array(rows.node.length)] as const);
  const columns = Object.fromEntries(made) as Record<(typeof RANGE_FIGURES)[number], Float64Array>;
  // A process that was gone at a moment of the run holds nothing then. While any runs, the end is such a moment.
  const isRunning = run.processes.some(({ ended }) => ended === "running");
  const goneAt = (time_us: number): boolean[] =>
    run.threads.map((thread) => {
      const process = run.processes[thread.process];
      return process !== undefined && process.ended !== "running" && process.end_us < time_us && (isRunning || time_us <= run.duration_us);
    });
  const [goneBefore, goneAfter] = [goneAt(range.since_us), goneAt(range.at_us)];
  flows.row.forEach((row, cell) => {
    const [born, at, bytes, thread] = [flows.born[cell] ?? 0, flows.at[cell] ?? 0, flows.bytes[cell] ?? 0, rows.thread[row] ?? 0];
    const inside = born >= first && born < end;
    if (inside) {
      add(columns.allocations, row, flows.allocations[cell]);
      add(columns.allocated_bytes, row, flows.allocated_bytes[cell]);
    }
    if (at < first && !goneBefore[thread]) add(columns.growth_bytes, row, -bytes);
    if (goneBefore[thread] || goneAfter[thread]) return;
    if (inside) add(columns.lasting_bytes, row, bytes);
    if (at >= end) return;
    add(columns.growth_bytes, row, bytes);
    add(columns.live_bytes, row, bytes);
    add(columns.live_allocations, row, flows.blocks[cell]);
    if (inside) add(columns.survivor_bytes, row, bytes);
  });
  // Estimates come in fractions.
  return new Map(made.map(([name, column]) => [name, column.map(Math.round)]));
}
