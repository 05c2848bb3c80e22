// The totals of every heap, in the chosen process and range.

import type { Heap, Run, Sheet } from "../data";
import { sum } from "./numbers";
import { figuresIn, rangeIn } from "./range";
import type { Scene } from "./scene";

/** Nothing if the heap's own sheet is missing, or was not cut at both ends of the range. */
function inRange({ sheet: shown, process, range }: Scene, sheet: Sheet | undefined): Heap["figures"] {
  const [run, flows] = [sheet?.run, sheet?.run?.flows];
  const own = run && flows && range && rangeIn(run, flows, shown.heap, process, [range.since, range.at]);
  if (!sheet || !run || !flows || !own || typeof own === "string" || own.rounded_us || !own.ends) return {};
  const isChosen = (_: number, row: number): boolean => process < 0 || run.threads[sheet.rows.thread[row] ?? 0]?.process === process;
  return Object.fromEntries([...figuresIn(run, flows, sheet.rows, own.ends)].map(([name, column]) => [name, sum(column.filter(isChosen))]));
}

export function heapsOf(scene: Scene, run: Run): Heap[] {
  const { page, process, range } = scene;
  const own = run.processes.length > 1 ? run.processes[process]?.heaps : undefined;
  const narrowed = (heap: Heap): Heap[] => {
    if (own && !Object.hasOwn(own, heap.name)) return [];
    // The remarks have amounts of the whole run.
    const remarks = own || range?.ends ? heap.kind : heap.remarks;
    if (range?.ends) return [{ ...heap, remarks, figures: inRange(scene, page.kind === "saved" ? page.sheets.find((sheet) => sheet.heap === heap.name) : undefined) }];
    const values = own?.[heap.name];
    const figures = Object.entries(heap.figures).map(([name, value]): [string, number | null] => [name, values && value !== null ? (values[name] ?? 0) : value]);
    return [{ ...heap, remarks, figures: Object.fromEntries(figures) }];
  };
  return run.heaps.flatMap(narrowed);
}
