// The matches of a search that the flame graph and the call tree do not draw.

import { remembered } from "./numbers";
import type { Scene } from "./scene";
import { frameMatcher } from "./stacks";

export type HiddenKind = "allocator" | "inlined";

const memo = remembered<HiddenKind[]>();

/** The kinds of hidden frame that are all that matches in some stack which has any of the figure. */
export function hiddenMatches({ stacks, sheet, columns, base, figure, state: { search, plumbing, inlined } }: Scene): HiddenKind[] {
  return memo([stacks, columns, figure, search, plumbing, inlined], () => {
    if (!search) return [];
    const [matches, anywhere, drawn] = [stacks.frames.map(frameMatcher(search)), stacks.matching(search), new Uint8Array(stacks.size)];
    for (let node = 1; node < stacks.size; node++) {
      drawn[node] = drawn[stacks.parent(node)] || Number(matches[stacks.frameId(node)] && !(inlined && stacks.frame(node).inlined));
    }
    const kinds = new Set<HiddenKind>();
    sheet.rows.node.forEach((node, row) => {
      const end = plumbing ? node : stacks.site(node);
      if (!anywhere[node] || drawn[end] || !(columns.get(figure.name)?.[row] || base?.get(figure.name)?.[row])) return;
      kinds.add(anywhere[end] ? "inlined" : "allocator");
    });
    return [...kinds].sort();
  });
}
