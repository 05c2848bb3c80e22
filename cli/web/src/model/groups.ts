// The rows of the table: sites, or whatever else the stacks are grouped by.

import { baseName } from "../format";
import { type Column, entry } from "./numbers";
import type { Scene } from "./scene";
import { type Frame, describe, functionKey, matcher, placeOf } from "./stacks";

export interface Identity {
  key: string;
  name: string;
  place: string;
  description: string;
  /** Only a site has one. */
  frame?: Frame;
}

export interface Group extends Identity {
  rows: number[];
}

export function groupings({ sheet: { run }, range }: Scene): string[] {
  if (!run) return ["site"];
  const named = run.names.length > 1 && !range?.ends;
  return ["site", "own", "function", "file", "module", "thread", "process", ...(named ? ["name"] : [])];
}

export function groupingOf(scene: Scene): string {
  return groupings(scene).find((grouping) => grouping === scene.state.group) ?? "site";
}

function ofFrame(frame: Frame, grouping: string): Identity {
  if (grouping === "site") return { key: frame.site, name: frame.name, place: placeOf(frame), description: describe(frame), frame };
  if (grouping === "own") return { key: frame.site, name: frame.name, place: placeOf(frame), description: describe(frame) };
  if (grouping === "function") {
    const whole = { ...frame, line: 0 };
    return { key: functionKey(frame), name: frame.name, place: placeOf(whole), description: describe(whole) };
  }
  const path = (grouping === "file" && frame.file) || frame.module || "(unknown)";
  return { key: path, name: baseName(path), place: path.slice(0, Math.max(0, path.lastIndexOf("/"))), description: path };
}

function identifier({ sheet: { run, rows }, stacks }: Scene, grouping: string): (row: number) => Identity {
  const known = new Map<number, Identity>();
  const labelled = (key: string, name = ""): Identity => ({ key, name, place: "", description: name });
  return (row) => {
    const thread = run?.threads[rows.thread[row] ?? 0];
    if (grouping === "name") return labelled(`=${run?.names[rows.name[row] ?? 0] ?? ""}`, run?.names[rows.name[row] ?? 0] || "(unnamed)");
    if (grouping === "thread" && thread) return labelled(thread.key, thread.label);
    if (grouping === "process" && thread) return labelled(String(thread.process), run.processes[thread.process]?.label);
    const node = rows.node[row] ?? 0;
    const site = grouping === "own" ? stacks.own(node) : stacks.site(node);
    if (grouping === "own" && site === 0) return labelled("none", "(no own code)");
    return entry(known, stacks.frameId(site), () => ofFrame(stacks.frame(site), grouping));
  };
}

/** A search keeps the stacks with a matching frame, and all of a group whose name matches. */
export function groupsOf(scene: Scene, grouping: string, search: string): Group[] {
  const [identify, groups] = [identifier(scene, grouping), new Map<string, Group>()];
  const [matching, matches] = [search ? scene.stacks.matching(search) : null, matcher(search)];
  const columns = [...scene.columns.values(), ...(scene.base?.values() ?? [])];
  scene.sheet.rows.node.forEach((node, row) => {
    if (!columns.some((column) => column[row] !== 0)) return;
    const identity = identify(row);
    if (matching && !matching[node] && !matches(identity.name)) return;
    entry(groups, identity.key, () => ({ ...identity, rows: [] })).rows.push(row);
  });
  return [...groups.values()];
}

export function sumOver(column: Column | undefined, rows: number[]): number {
  let total = 0;
  if (column) for (const row of rows) total += column[row] ?? 0;
  return total;
}

/** The value of some rows, less their base if there is one. */
export function netOf(scene: Scene, name: string, rows: number[]): number {
  return sumOver(scene.columns.get(name), rows) - sumOver(scene.base?.get(name), rows);
}

/** The frame in the user's own code that has most of the chosen figure in some rows, unless it is their site. */
export function ownCallerOf(scene: Scene, rows: number[]): Frame | undefined {
  const { stacks, sheet, figure } = scene;
  const byFrame = new Map<Frame | undefined, number[]>();
  for (const row of rows) {
    const node = sheet.rows.node[row] ?? 0;
    const own = stacks.own(node);
    entry(byFrame, own === 0 || own === stacks.site(node) ? undefined : stacks.frame(own), () => []).push(row);
  }
  const callers = [...byFrame].map(([frame, rows]) => ({
    frame, value: Math.abs(netOf(scene, figure.name, rows)), bytes: netOf(scene, "allocated_bytes", rows),
  }));
  return callers.sort((a, b) => b.value - a.value || b.bytes - a.bytes)[0]?.frame;
}

/** The distinct stacks of some rows, the largest in the chosen figure first. */
export function stacksOf(scene: Scene, rows: number[]): { node: number; value: number }[] {
  const byNode = new Map<number, number[]>();
  for (const row of rows) {
    const node = scene.sheet.rows.node[row] ?? 0;
    entry(byNode, scene.state.plumbing ? node : scene.stacks.site(node), () => []).push(row);
  }
  const stacks = [...byNode].map(([node, rows]) => ({
    node, value: netOf(scene, scene.figure.name, rows), count: netOf(scene, "allocations", rows),
  }));
  return stacks.sort((a, b) => Math.abs(b.value) - Math.abs(a.value) || b.count - a.count);
}
