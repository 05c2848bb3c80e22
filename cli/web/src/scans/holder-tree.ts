// The rows of the tree of holders that are in sight.

import { matcher } from "../model/stacks";
import type { Amount, Holder, Pointers } from "./data";
import { keyMaker, kindMatcher, kindWords } from "./parts";

/** A row opens by itself if this share of everything is under it, or if it leads to a match, until there are so many rows. */
const NOTABLE = 0.1;
const OPENED_ROWS = 40;
const OPENED_BY_SEARCH = 300;
/** How many children a row shows until the reader asks for all. */
const CHILDREN = 12;

export interface Branch {
  key: string;
  holder: Holder;
  children: Branch[];
}

export interface Row {
  key: string;
  depth: number;
  /** A row without one stands for the holders that are not shown. */
  holder?: Holder;
  held: Amount;
  /** Undefined if it cannot be opened. */
  isOpen?: boolean;
  isMatch?: boolean;
}

/** Gives a branch above all roots. Children are ordered by what they retain, or by what they hold if that is more. */
export function treeOf({ holders, held }: Pointers): Branch {
  const top: Branch = { key: "", holder: { parent: null, root: null, kind: null, linked: false, own: [0, 0], held, retained: 0 }, children: [] };
  const [branches, keyOf] = [[] as Branch[], keyMaker()];
  for (const holder of holders) {
    const parent = branches[holder.parent ?? -1] ?? top;
    const branch = { key: keyOf(parent.key + (holder.kind ? kindWords(holder.kind) : (holder.root ?? ""))), holder, children: [] };
    branches.push(branch);
    parent.children.push(branch);
  }
  const weight = ({ holder }: Branch): number => Math.max(holder.retained, holder.held[0]);
  for (const { children } of [top, ...branches]) children.sort((a, b) => weight(b) - weight(a));
  return top;
}

/** `chosen` has the rows that the reader has opened or closed. */
export function rowsOf(top: Branch, search: string, chosen: Map<string, boolean>): Row[] {
  const [matches, matchesKind, rows] = [matcher(search), kindMatcher(search), [] as Row[]];
  const isMatch = ({ holder: { kind, root } }: Branch): boolean => search !== "" && (kind ? matchesKind(kind) : matches(root ?? ""));
  const leadsToMatch = (branch: Branch): boolean => isMatch(branch) || branch.children.some(leadsToMatch);
  let byThemselves = 0;
  const visit = (parent: Branch, depth: number, searching: boolean): void => {
    const [key, { held, own }] = [`${parent.key}m`, parent.holder];
    const children = searching ? parent.children.filter(leadsToMatch) : parent.children;
    const shown = chosen.get(key) ? children : children.slice(0, CHILDREN);
    const rest: Amount = [held[0] - own[0], held[1] - own[1]];
    for (const branch of shown) {
      const { holder } = branch;
      const goesOn = searching && !isMatch(branch);
      const byItself = search ? goesOn && byThemselves < OPENED_BY_SEARCH : holder.held[0] - holder.own[0] >= NOTABLE * top.holder.held[0] && byThemselves < OPENED_ROWS;
      if (byItself) byThemselves += search ? 1 : Math.min(CHILDREN, branch.children.length);
      const isOpen = holder.held[1] > holder.own[1] ? (chosen.get(branch.key) ?? byItself) : undefined;
      rows.push({ key: branch.key, depth, holder, held: holder.held, isOpen, isMatch: isMatch(branch) });
      if (isOpen) visit(branch, depth + 1, goesOn);
      rest[0] -= holder.held[0];
      rest[1] -= holder.held[1];
    }
    if (rest[1] > 0) rows.push({ key, depth, held: rest, isOpen: shown.length < children.length ? false : undefined });
  };
  if (!search || top.children.some(leadsToMatch)) visit(top, 0, search !== "");
  return rows;
}
