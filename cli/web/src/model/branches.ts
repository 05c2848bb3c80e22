// The tree of functions that the flame graph and the call tree show. A branch finds its children when first asked.

import { baseName } from "../format";
import { foldsOf } from "./folds";
import { add, entry, remembered } from "./numbers";
import type { Scene } from "./scene";
import { EVERYTHING, type Frame, frameMatcher, functionKey, lacksName } from "./stacks";

export interface Amounts {
  value: number;
  base: number;
  /** What decides widths and order. It is never negative, so parts that cancel stay visible. */
  weight: number;
  /** The weight of the stacks through here that have a match anywhere. */
  matched: number;
}

export class Branch {
  private found: Branch[] | undefined;
  readonly depth: number;

  constructor(
    readonly parent: Branch | null,
    readonly frame: Frame,
    readonly amounts: Amounts,
    /** What the function allocated itself. */
    readonly exclusive: number,
    readonly isMatch: boolean,
    private readonly findChildren: (parent: Branch) => Branch[],
  ) {
    this.depth = parent ? parent.depth + 1 : 0;
  }

  /** The heaviest first. */
  get children(): Branch[] {
    return (this.found ??= this.findChildren(this).sort((a, b) => b.amounts.weight - a.amounts.weight));
  }

  /** Tells it from its siblings, in every edition of a growing trace. */
  get id(): string {
    let hash = 0x811c9dc5;
    for (const letter of functionKey(this.frame)) hash = Math.imul(hash ^ letter.charCodeAt(0), 0x01000193);
    return (hash >>> 1).toString(36);
  }

  /** From the root down to this one. */
  get line(): Branch[] {
    const line: Branch[] = [this];
    for (let above = this.parent; above; above = above.parent) line.push(above);
    return line.reverse();
  }

  get path(): string {
    return this.line.slice(1).map(({ id }) => id).join(".");
  }

  /** Follows a path as far as it still leads. */
  descend(path: string): Branch {
    const reached: Branch[] = [this];
    for (const id of path.split(".")) {
      const child = reached.at(-1)?.children.find((other) => other.id === id);
      if (!child) break;
      reached.push(child);
    }
    return reached.at(-1) ?? this;
  }
}

/** The stacks with each function's lines joined. */
interface Joined {
  functions: Frame[];
  functionOf: number[];
  parents: number[];
  firstChild: number[];
  nextSibling: number[];
  ofStack: Int32Array;
}

function join({ stacks, sheet, state }: Scene): Joined {
  // Without symbols one function cannot be told from the next, so a run of such frames is one. Sites stay themselves.
  const isBlurred = stacks.frames.map((frame) => !state.unnamed && lacksName(frame) && !Object.hasOwn(sheet.sites, frame.site));
  const shown = stacks.frames.map((frame, id) => (isBlurred[id] ? { ...frame, name: `${baseName(frame.module)} (unnamed)`, file: "" } : frame));
  const [functions, byKey, byParent] = [[EVERYTHING], new Map<string, number>(), new Map<number, number>()];
  const numberOf = (frame: Frame): number => entry(byKey, functionKey(frame), () => functions.push({ ...frame, line: 0 }) - 1);
  const [ofFrame, folds] = [shown.map(numberOf), state.dependencies ? null : foldsOf(stacks)];
  const joined: Joined = { functions, functionOf: [0], parents: [0], firstChild: [0], nextSibling: [0], ofStack: new Int32Array(stacks.size) };
  const most = 1 + shown.length + (folds?.size ?? 0);
  const child = (parent: number, id: number): number => entry(byParent, parent * most + id, () => {
    joined.functionOf.push(id);
    joined.firstChild.push(0);
    joined.nextSibling.push(joined.firstChild[parent] ?? 0);
    return (joined.firstChild[parent] = joined.parents.push(parent) - 1);
  });
  for (let node = 1; node < stacks.size; node++) {
    const [fold, id] = [folds?.get(node), ofFrame[stacks.frameId(node)] ?? 0];
    const parent = fold ? child(joined.ofStack[fold.caller] ?? 0, numberOf(fold.frame)) : (joined.ofStack[stacks.parent(node)] ?? 0);
    const isSkipped = (state.inlined !== "" && stacks.frame(node).inlined) || (isBlurred[stacks.frameId(node)] && joined.functionOf[parent] === id);
    joined.ofStack[node] = isSkipped ? parent : child(parent, id);
  }
  return joined;
}

type Sums = Record<keyof Amounts, Float64Array>;
const PARTS = ["value", "base", "weight", "matched"] as const;

/** The amounts of the stacks that end in each node. Only those count that `counted` has, if it is given. */
function ownSums(scene: Scene, joined: Joined, matches: boolean[], counted: Uint8Array | null): Sums {
  const column = (): Float64Array => new Float64Array(joined.parents.length);
  const own = { value: column(), base: column(), weight: column(), matched: column() };
  const [values, bases] = [scene.columns.get(scene.figure.name), scene.base?.get(scene.figure.name)];
  scene.sheet.rows.node.forEach((stack, row) => {
    if (counted && !counted[stack]) return;
    const node = joined.ofStack[scene.state.plumbing ? stack : scene.stacks.site(stack)] ?? 0;
    add(own.value, node, values?.[row]);
    add(own.base, node, bases?.[row]);
  });
  const hasMatch = new Uint8Array(joined.parents.length);
  joined.parents.forEach((parent, node) => {
    const [value, base] = [own.value[node] ?? 0, own.base[node] ?? 0];
    const weight = scene.state.widths ? Math.abs(value - base) : Math.max(Math.abs(value), Math.abs(base));
    hasMatch[node] = hasMatch[parent] || Number(matches[joined.functionOf[node] ?? 0]);
    own.weight[node] = weight;
    own.matched[node] = hasMatch[node] ? weight : 0;
  });
  return own;
}

function amountsOf(sums: Sums, nodes: number[]): Amounts {
  const amounts = { value: 0, base: 0, weight: 0, matched: 0 };
  for (const node of nodes) {
    amounts.value += sums.value[node] ?? 0;
    amounts.base += sums.base[node] ?? 0;
    amounts.weight += sums.weight[node] ?? 0;
    amounts.matched += sums.matched[node] ?? 0;
  }
  return amounts;
}

function topDown(joined: Joined, own: Sums, matches: boolean[]): Branch {
  const inclusive = { value: own.value.slice(), base: own.base.slice(), weight: own.weight.slice(), matched: own.matched.slice() };
  for (const column of PARTS.map((part) => inclusive[part])) {
    for (let node = column.length - 1; node > 0; node--) add(column, joined.parents[node] ?? 0, column[node]);
  }
  const branch = (parent: Branch | null, node: number): Branch => {
    const id = joined.functionOf[node] ?? 0;
    return new Branch(parent, joined.functions[id] ?? EVERYTHING, amountsOf(inclusive, [node]), own.value[node] ?? 0, matches[id] ?? false, (self) => {
      const children = [];
      for (let child = joined.firstChild[node]; child; child = joined.nextSibling[child]) {
        if (inclusive.weight[child]) children.push(branch(self, child));
      }
      return children;
    });
  };
  return branch(null, 0);
}

function bottomUp(joined: Joined, own: Sums, matches: boolean[]): Branch {
  /** `origins` are the stacks that pass through the branch, and `next` is where each goes on. */
  const branch = (parent: Branch | null, id: number, origins: number[], next: number[]): Branch => {
    const amounts = amountsOf(own, origins);
    return new Branch(parent, joined.functions[id] ?? EVERYTHING, amounts, parent?.depth === 0 ? amounts.value : 0, matches[id] ?? false, (self) => {
      const callers = new Map<number, [number[], number[]]>();
      const none = (): [number[], number[]] => [[], []];
      next.forEach((node, position) => {
        if (node === 0) return;
        const caller = entry(callers, joined.functionOf[node] ?? 0, none);
        caller[0].push(origins[position] ?? 0);
        caller[1].push(joined.parents[node] ?? 0);
      });
      return [...callers].map(([caller, [origins, next]]) => branch(self, caller, origins, next));
    });
  };
  const origins = [...joined.parents.keys()].filter((node) => own.weight[node] !== 0 || own.value[node] !== 0);
  return branch(null, 0, origins, origins);
}

const [joinedMemo, rootMemo] = [remembered<Joined>(), remembered<Branch>()];

/** If `filtered`, a search leaves only the stacks with a matching frame, shown or not, as `--filter` does. */
export function rootOf(scene: Scene, inverted: boolean, filtered = false): Branch {
  const { stacks, columns, figure, state: { inlined, unnamed, dependencies, plumbing, search, widths } } = scene;
  const joined = joinedMemo([stacks, inlined, unnamed, dependencies], () => join(scene));
  return rootMemo([joined, columns, figure, plumbing, search, widths, inverted, filtered], () => {
    const isMatch = frameMatcher(search);
    const matches = joined.functions.map((frame) => search !== "" && frame !== EVERYTHING && !frame.folded && isMatch(frame));
    return (inverted ? bottomUp : topDown)(joined, ownSums(scene, joined, matches, filtered && search ? stacks.matching(search) : null), matches);
  });
}
