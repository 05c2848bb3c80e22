// A sheet's stacks, as a tree with one frame in each node. Every node is numbered above its parent.

import type { PackedStacks } from "../data";
import { baseName } from "../format";

export interface Frame {
  name: string;
  /** With its parameters and template arguments; empty if the code has no name. */
  full: string;
  file: string;
  line: number;
  module: string;
  site: string;
  /** Empty for compiled code. */
  language: string;
  inlined: boolean;
  plumbing: boolean;
  /** It is no code, but stands for frames that are missing or were left out. */
  standIn: boolean;
  /** It is in the user's own code. */
  own: boolean;
  /** It was found by a frame pointer, since the code that it calls has no unwind table. */
  guessed: boolean;
  /** The library, package or crate of a frame that folds with its like: empty if unknown, and null for other frames. */
  dependency: string | null;
  /** It stands for a run of such frames. */
  folded?: boolean;
}

export const EVERYTHING: Frame = {
  name: "all", full: "", file: "", line: 0, module: "", site: "", language: "", inlined: false, plumbing: false, standIn: true, own: false,
  guessed: false, dependency: null,
};

export function placeOf({ file, line, module, full }: Frame): string {
  return file ? baseName(file) + (line ? `:${line}` : "") : full ? baseName(module) : "";
}

export function describe({ full, name, file, line, module, language }: Frame): string {
  return [full || name, file && file + (line ? `:${line}` : ""), !language && module].filter(Boolean).join("\n");
}

export function lacksName({ full, module, standIn }: Frame): boolean {
  return full === "" && module !== "" && !standIn;
}

/** The same for all lines of a function. An interpreter's frames share a module, so their files tell them apart. */
export function functionKey(frame: Frame): string {
  return `${frame.full || frame.name}\0${frame.language ? frame.file : frame.module}`;
}

/** A search ignores case unless it has a capital letter. */
export function matcher(search: string): (text: string) => boolean {
  return search === search.toLowerCase() ? (text) => text.toLowerCase().includes(search) : (text) => text.includes(search);
}

/** The search that finds a frame's function and no other. */
export function searchFor({ full, file, language }: Frame): string {
  return `"${full}"${language && file ? ` in ${file}` : ""}`;
}

export function frameMatcher(search: string): (frame: Frame) => boolean {
  const [, exact, path = ""] = /^"(.+)"(?: in (.+))?$/s.exec(search) ?? [];
  if (exact) return ({ name, full, file }) => (full || name) === exact && file.endsWith(path);
  const matches = matcher(search);
  return ({ name, full, file, module }) => [name, full, file, module].some(matches);
}

export class Stacks {
  readonly frames: Frame[];
  readonly size: number;
  private readonly parents: Int32Array;
  /** The innermost node of each stack that is no allocator frame, or 0. */
  private readonly sites: Int32Array;
  private readonly owns: Int32Array;

  constructor(private readonly packed: PackedStacks) {
    const text = (position: number): string => packed.strings[position] ?? "";
    this.frames = packed.frames.map(([name, full, file, module, site, line, flags, language, dependency]) => ({
      name: text(name), full: text(full), file: text(file), module: text(module), site: text(site), line, language: text(language),
      inlined: (flags & 1) !== 0, plumbing: (flags & 2) !== 0, standIn: (flags & 4) !== 0, own: (flags & 8) !== 0,
      guessed: (flags & 16) !== 0, dependency: flags & 32 ? text(dependency) : null,
    }));
    this.size = packed.back.length;
    this.parents = new Int32Array(packed.back).map((back, node) => node - back);
    this.sites = new Int32Array(this.size);
    this.owns = new Int32Array(this.size);
    for (let node = 1; node < this.size; node++) {
      const { plumbing, standIn, own } = this.frame(node);
      this.owns[node] = own ? node : this.own(this.parent(node));
      this.sites[node] = plumbing || standIn ? (this.sites[this.parent(node)] ?? 0) : node;
    }
  }

  parent(node: number): number {
    return this.parents[node] ?? 0;
  }

  frameId(node: number): number {
    return this.packed.frame[node] ?? 0;
  }

  frame(node: number): Frame {
    return this.frames[this.frameId(node)] ?? EVERYTHING;
  }

  /** The stack without the plumbing inside its site. One of nothing but plumbing stays whole. */
  site(node: number): number {
    return this.sites[node] || node;
  }

  /** The innermost node of the stack that is in the user's own code, or 0. */
  own(node: number): number {
    return this.owns[node] ?? 0;
  }

  /** Innermost first. */
  framesOf(node: number): Frame[] {
    const frames = [];
    for (; node !== 0; node = this.parent(node)) frames.push(this.frame(node));
    return frames;
  }

  /** For each node, whether any frame of its stack matches. */
  matching(search: string): Uint8Array {
    const [frames, found] = [this.frames.map(frameMatcher(search)), new Uint8Array(this.size)];
    for (let node = 1; node < this.size; node++) found[node] = found[this.parent(node)] || Number(frames[this.frameId(node)]);
    return found;
  }
}
