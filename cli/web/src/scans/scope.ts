// The findings that are about just the process that a scene shows, or about all.

import type { Scene } from "../model/scene";
import type { History, Pointers, ResidentScan } from "./data";

function chosen<T extends { process: number | null }>({ sheet, process }: Scene, all: T[] = []): T | undefined {
  const wanted = process < 0 || sheet.run?.processes.length === 1 ? null : process;
  return all.find((item) => item.process === wanted);
}

export function pointersOf(scene: Scene): Pointers | undefined {
  return chosen(scene, scene.sheet.scans?.pointers);
}

export function historyOf(scene: Scene): History | undefined {
  return chosen(scene, scene.sheet.scans?.resident.histories);
}

/** Pages are those of one process: the chosen one, or else the largest. */
export function residentScanOf({ sheet, process }: Scene): ResidentScan | undefined {
  return sheet.scans?.resident.scans.find((scan) => process < 0 || scan.process === process);
}

/** A new scan would not show in a range that has closed. */
export function canScan({ page, sheet: { run }, process }: Scene): boolean {
  return page.kind === "served" && run?.at === "end" && run.processes.some(({ ended, detached }, at) => ended === "running" && !detached && (process < 0 || at === process));
}
