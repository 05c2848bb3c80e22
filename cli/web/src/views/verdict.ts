// The result of a comparison or a check, and of each of its rules.

import type { Verdict } from "../data";
import { h, icon } from "../dom";

export function judgement({ headline, outcome, scope, rules, gaps }: Verdict): HTMLElement {
  const item = ({ rule, breaches, matches_nothing }: Verdict["rules"][number]): HTMLElement => {
    const doubt = gaps.length > 0 ? "Not judged" : matches_nothing && "Not judged: it matches no site";
    const [tone, sign, lines] = breaches.length > 0 ? (["failed", "close", breaches] as const)
      : doubt ? (["unjudged", "warning", [doubt]] as const) : (["passed", "check", []] as const);
    return h("li", tone, icon(sign), h("div", {}, h("code", {}, rule), lines.map((line) => h("p", {}, line))));
  };
  const tone = outcome === "passed" && rules.every(({ matches_nothing }) => matches_nothing) ? "unjudged" : outcome;
  return h("section", `card verdict ${tone}`, h("h2", {}, headline), scope && h("p", "note", scope), rules.length > 0 && h("ul", {}, rules.map(item)));
}
