// The matches of a search that the flame graph and the call tree do not draw.

import { foldsOf } from "./folds";
import { remembered } from "./numbers";
import type { Scene } from "./scene";
import { frameMatcher } from "./stacks";

export type HiddenKind = "allocator" | "dependency" | "inlined";

const memo = remembered<HiddenKind[]>();

/** The kinds of hidden frame that are all that matches in some stack which has any of the figure. */
export function hiddenMatches({ stacks, sheet, columns, base, figure, state: { search, plumbing, inlined, dependencies } }: Scene): HiddenKind[] {
  return memo([stacks, columns, figure, search, plumbing, inlined, dependencies], () => {
    if (!search) return [];
    const [matches, anywhere, folds] = [stacks.frames.map(frameMatcher(search)), stacks.matching(search), dependencies ? null : foldsOf(stacks)];
    const [drawn, drawnUnfolded] = [new Uint8Array(stacks.size), new Uint8Array(stacks.size)];
    for (let node = 1; node < stacks.size; node++) {
      const isMatch = Number(matches[stacks.frameId(node)] && !(inlined && stacks.frame(node).inlined));
      drawn[node] = drawn[folds?.get(node)?.caller ?? stacks.parent(node)] || isMatch;
      drawnUnfolded[node] = drawnUnfolded[stacks.parent(node)] || isMatch;
    }
    const kinds = new Set<HiddenKind>();
    sheet.rows.node.forEach((node, row) => {
      const end = plumbing ? node : stacks.site(node);
      if (!anywhere[node] || drawn[end] || !(columns.get(figure.name)?.[row] || base?.get(figure.name)?.[row])) return;
      kinds.add(drawnUnfolded[end] ? "dependency" : anywhere[end] ? "inlined" : "allocator");
    });
    return [...kinds].sort();
  });
}
