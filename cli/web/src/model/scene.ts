// What the views draw: a sheet, narrowed to the chosen process, thread and range.

import type { Columns, Figure, Page, Run, Sheet } from "../data";
import type { State } from "../state";
import { type Bands, bandsOf } from "./bands";
import { type Column, remembered, sum } from "./numbers";
import { RANGE_FIGURES, type Range, figuresIn, rangeIn, windowOf } from "./range";
import { Stacks } from "./stacks";

export interface Selection {
  /** The chosen process and thread, as positions in the run's lists; -1 for all. */
  process: number;
  thread: number;
  range: Range | null;
  /** Why the process or the range in the URL is not the one that is shown. */
  refusal: string;
  /** The names of the figures that deserve a tile and a column. */
  main: readonly string[];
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
  const whole = (process < 0 || sheet.run?.processes.length === 1) && thread < 0 && !range?.ends;
  return { ...selection, page, sheet, stacks, state, figure, bands, whole, estimated: sheet.sample_bytes !== null };
}

/** Gives a sentence if the range that is asked for cannot be shown. */
function rangeOf({ heap }: Sheet, run: Run, process: number, { since, at }: State): Range | string | null {
  const own = windowOf(run);
  if (!run.flows) return own;
  if (since || at) return rangeIn(run, run.flows, heap, process, [since || "start", at || "end"]);
  // The sheet's own window was placed among all processes.
  return own && process >= 0 && run.processes.length > 1 ? rangeIn(run, run.flows, heap, process, [own.since, own.at]) : own;
}

function processOf(run: Run, key: string): number {
  if (run.among) return 0;
  return /^\d+$/.test(key) && run.processes[Number(key)] ? Number(key) : run.processes.findIndex((process) => process.key === key);
}

/** While others run, a process that has ended holds nothing. By itself it holds what it never freed. */
function restoreLive(columns: Map<string, Column>, length: number): void {
  for (const unit of ["bytes", "allocations"]) {
    const [leaked = new Float64Array(length), suppressed] = ["leaked", "suppressed"].map((kind) => columns.get(`${kind}_${unit}`));
    columns.set(`leaked_${unit}`, leaked).set(`live_${unit}`, Float64Array.from(leaked, (value, row) => value + (suppressed?.[row] ?? 0)));
  }
}

function select(sheet: Sheet, state: State): Selection {
  const { run, rows } = sheet;
  const thread = run?.threads.findIndex(({ key }) => key === state.thread) ?? -1;
  const process = run ? (run.threads[thread]?.process ?? processOf(run, state.process || (state.thread.split(".")[0] ?? ""))) : -1;
  const asked = run && rangeOf(sheet, run, process, state);
  const range = typeof asked === "string" ? run && windowOf(run) : asked;
  const refusal = [
    typeof asked === "string" && `${asked} The range is left out.`,
    state.process && process < 0 && "The chosen process is not listed by itself, so all are shown.",
  ].filter(Boolean).join(" ");
  const mapOf = (columns: Columns): Map<string, Column> => new Map(Object.entries(columns));
  const columns: Map<string, Column> = run?.flows && range?.ends ? figuresIn(run, run.flows, rows, range.ends) : mapOf(rows.figures);
  const isOutlived = !range && process >= 0 && run?.processes[process]?.ended !== "running" && run?.processes.some(({ ended }) => ended === "running");
  if (isOutlived) restoreLive(columns, rows.node.length);
  const ownPeaks = columns.get("peak_bytes");
  for (const [name, column] of run ? columns : []) {
    // Peaks are at different times, so only one process's counts.
    const only = process < 0 && name === "peak_bytes" ? (run?.peak_process ?? -1) : process;
    const chosen = run?.threads.map((other, at) => (thread < 0 ? only < 0 || other.process === only : at === thread)) ?? [];
    if (chosen.includes(false)) columns.set(name, new Float64Array(column).map((value, row) => (chosen[rows.thread[row] ?? 0] ? value : 0)));
  }
  const main: readonly string[] = range?.ends ? RANGE_FIGURES.slice(0, 5) : sheet.main.map((name) => (isOutlived && name === "live_bytes" ? "leaked_bytes" : name));
  const rank = ({ name }: Figure): number => (main.includes(name) ? main.indexOf(name) : main.length);
  const figures = sheet.figures.filter(({ name }) => columns.has(name)).sort((a, b) => rank(a) - rank(b));
  const totals = new Map([...columns].map(([name, column]) => [name, sum(column)]));
  return { process, thread, range, refusal, main, figures, columns, base: rows.base && mapOf(rows.base), totals, ownPeaks };
}

/** The same scene with another process and all its threads, or with all processes if `key` is empty. */
export function withProcess(scene: Scene, key: string): Scene {
  const isSame = scene.thread < 0 && (scene.sheet.run?.processes[scene.process]?.key ?? "") === key;
  return isSame ? scene : { ...scene, ...select(scene.sheet, { ...scene.state, process: key, thread: "" }) };
}

export function totalOf(scene: Scene, name: string): number {
  return scene.totals.get(name) ?? 0;
}

/** The figures that deserve a tile and a column. */
export function mainFigures(scene: Scene): Figure[] {
  return scene.figures.filter(({ name }) => scene.main.includes(name));
}
