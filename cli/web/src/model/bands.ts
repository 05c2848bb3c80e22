// The timeline's layers: the sites that held most, and all the others together.

import type { Run, Series } from "../data";
import { add, entry, highest, sum } from "./numbers";
import type { Frame, Stacks } from "./stacks";

const BANDS = 7;

export interface Bands {
  times_us: number[];
  top: { frame: Frame; bytes: Float64Array }[];
  total: Float64Array;
  rss: Float64Array | null;
  /** The style sheet's colour for each of the top sites, which it keeps in every view. */
  colours: Map<string, string>;
}

function levels(parts: Series[], length: number): Float64Array {
  const values = new Float64Array(length);
  for (const { at, change } of parts) at.forEach((point, position) => add(values, point, change[position]));
  for (let point = 1; point < length; point++) add(values, point, values[point - 1]);
  return values;
}

/** The colour that each site had last. */
const lastSlots = new Map<string, number>();

/** A site keeps its colour, and so its place in the pile, for as long as it is among the top ones. */
function slotsOf(sites: string[]): Map<string, number> {
  const [slots, free] = [new Map<string, number>(), new Set(Array(BANDS).keys())];
  for (const [site, slot] of lastSlots) if (sites.includes(site) && free.delete(slot)) slots.set(site, slot);
  for (const site of sites.filter((site) => !slots.has(site))) {
    const [slot = 0] = free;
    free.delete(slot);
    slots.set(site, slot);
    for (const [other, taken] of lastSlots) if (taken === slot) lastSlots.delete(other);
    lastSlots.set(site, slot);
  }
  return slots;
}

export function bandsOf(run: Run, stacks: Stacks, process: number, thread: number): Bands {
  const { times_us, sites, rss } = run.levels;
  const chosen = sites.filter((series) =>
    thread < 0 ? process < 0 || run.threads[series.thread]?.process === process : series.thread === thread,
  );
  const bySite = new Map<string, { frame: Frame; parts: Series[] }>();
  for (const series of chosen) {
    const frame = stacks.frames[series.frame ?? -1];
    if (frame) entry(bySite, frame.site, () => ({ frame, parts: [] })).parts.push(series);
  }
  const total = levels(chosen, times_us.length);
  // A site too thin to see would only lengthen the legend.
  const least = highest(total) / 500;
  const top = [...bySite.values()]
    .map(({ frame, parts }) => ({ frame, bytes: levels(parts, times_us.length) }))
    .filter(({ bytes }) => highest(bytes) > least)
    // Both a tall spike and a long plateau deserve a colour.
    .map((band) => ({ ...band, size: highest(band.bytes) + (3 * sum(band.bytes)) / times_us.length }))
    .sort((a, b) => b.size - a.size)
    .slice(0, BANDS);
  const resident = levels(rss.filter((_, at) => process < 0 || at === process), times_us.length);
  const slots = slotsOf(top.map(({ frame }) => frame.site));
  top.sort((a, b) => (slots.get(a.frame.site) ?? 0) - (slots.get(b.frame.site) ?? 0));
  const colours = new Map([...slots].map(([site, slot]) => [site, `band-${slot}`]));
  return { times_us, top, total, rss: highest(resident) > 0 ? resident : null, colours };
}
