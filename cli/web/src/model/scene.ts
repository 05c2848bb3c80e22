// What the views draw: a sheet, narrowed to the chosen process, thread and range.

import type { Columns, Figure, Page, Sheet } from "../data";
import type { State } from "../state";
import { type Bands, bandsOf } from "./bands";
import { type Column, remembered, sum } from "./numbers";
import { RANGE_FIGURES, type Range, figuresIn, rounded, timeOf } from "./range";
import { Stacks } from "./stacks";

export interface Selection {
  /** The chosen process and thread, as positions in the run's lists; -1 for all. */
  process: number;
  thread: number;
  range: Range | null;
  /** The figures to offer, the most telling first. */
  figures: Figure[];
  /** A value for each row, which is 0 for those that are not chosen. */
  columns: Map<string, Column>;
  base: Map<string, Column> | null;
  totals: Map<string, number>;
  /** As `columns` has them, but with each process at its own peak. */
  ownPeaks: Column | undefined;
}

export interface Scene extends Selection {
  page: Page;
  sheet: Sheet;
  stacks: Stacks;
  state: State;
  figure: Figure;
  bands: Bands | null;
  estimated: boolean;
  /** The sheet's own facts about sites, such as their errors, are about just what is shown. */
  whole: boolean;
}

const [stacksMemo, selectionMemo, bandsMemo] = [remembered<Stacks>(), remembered<Selection>(), remembered<Bands | null>()];

export function sceneOf(page: Page, sheet: Sheet, state: State): Scene {
  const stacks = stacksMemo([sheet], () => new Stacks(sheet.stacks));
  const selection = selectionMemo([sheet, state.process, state.thread, state.since, state.at], () => select(sheet, state));
  const { process, thread, figures, range } = selection;
  const bands = bandsMemo([sheet, process, thread], () => sheet.run && bandsOf(sheet.run, stacks, process, thread));
  const figure = figures.find(({ name }) => name === state.figure) ?? figures[0];
  if (!figure) throw new Error("The profile has no figures.");
  const whole = process < 0 && !range?.rounded_us;
  return { ...selection, page, sheet, stacks, state, figure, bands, whole, estimated: sheet.sample_bytes !== null };
}

function rangeOf({ run }: Sheet, state: State): Range | null {
  if (!run) return null;
  const [since_us, at_us] = [timeOf(run, state.since || "start"), timeOf(run, state.at || "end")];
  if (run.flows && (state.since || state.at) && since_us !== undefined && at_us !== undefined && since_us <= at_us) {
    return rounded(run, run.flows, since_us, at_us);
  }
  if (run.since === "start" && run.at === "end") return null;
  return { since_us: timeOf(run, run.since) ?? 0, at_us: timeOf(run, run.at) ?? run.duration_us, rounded_us: 0 };
}

function select(sheet: Sheet, state: State): Selection {
  const { run, rows } = sheet;
  const thread = run?.threads.findIndex(({ key }) => key === state.thread) ?? -1;
  const asked = state.process && run?.processes[Number(state.process)] ? Number(state.process) : -1;
  const process = run?.threads[thread]?.process ?? asked;
  const range = rangeOf(sheet, state);
  const mapOf = (columns: Columns): Map<string, Column> => new Map(Object.entries(columns));
  const columns: Map<string, Column> = run?.flows && range?.rounded_us ? figuresIn(run, run.flows, rows, range) : mapOf(rows.figures);
  const ownPeaks = columns.get("peak_bytes");
  for (const [name, column] of run ? columns : []) {
    // Peaks are at different times, so only one process's counts.
    const only = process < 0 && name === "peak_bytes" ? (run?.peak_process ?? -1) : process;
    const chosen = run?.threads.map((other, at) => (thread < 0 ? only < 0 || other.process === only : at === thread)) ?? [];
    if (chosen.includes(false)) columns.set(name, new Float64Array(column).map((value, row) => (chosen[rows.thread[row] ?? 0] ? value : 0)));
  }
  const main: readonly string[] = range?.rounded_us ? RANGE_FIGURES : sheet.main;
  const rank = ({ name }: Figure): number => (main.includes(name) ? main.indexOf(name) : main.length);
  const figures = sheet.figures.filter(({ name }) => columns.has(name)).sort((a, b) => rank(a) - rank(b));
  const totals = new Map([...columns].map(([name, column]) => [name, sum(column)]));
  return { process, thread, range, figures, columns, base: rows.base && mapOf(rows.base), totals, ownPeaks };
}

export function totalOf(scene: Scene, name: string): number {
  return scene.totals.get(name) ?? 0;
}

/** The figures that deserve a tile and a column. */
export function mainFigures(scene: Scene): Figure[] {
  const main: readonly string[] = scene.range?.rounded_us ? RANGE_FIGURES.slice(0, 5) : scene.sheet.main;
  return scene.figures.filter(({ name }) => main.includes(name));
}
