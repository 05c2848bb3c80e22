// The two ends of the range, as text. They are the keyboard's way to what dragging does.

import { fill, h } from "../dom";
import * as format from "../format";
import { MOMENT_FORMS, isMoment, rangeIn } from "../model/range";
import type { Scene } from "../model/scene";
import { setRange } from "../state";
import { type View, link } from "./parts";

export class RangeControls implements View {
  private readonly ends = (["From", "To"] as const).map((label) =>
    h("input", { type: "text", list: "moments", spellcheck: "false", "aria-label": label, change: () => this.submit() }));
  private readonly note = h("span", "note");
  private readonly moments = h("datalist", { id: "moments" });
  readonly element = h("div", "range", this.note, h("div", "ends", this.ends[0], "→", this.ends[1]), this.moments);
  private scene: Scene | undefined;
  private shown = "";

  update(scene: Scene): void {
    const { sheet: { run, heap }, range, state } = (this.scene = scene);
    // Until the server has answered, the ends stay as they were typed.
    if (!run || document.body.getAttribute("aria-busy") === "true") return;
    const shown = [range?.since ?? "start", range?.at ?? "end"];
    // What the reader is typing stays until another range is shown.
    const identity = JSON.stringify([shown, state.since, state.at]);
    this.ends.forEach((input, end) => {
      if (identity === this.shown || (input === document.activeElement && input.value !== [state.since, state.at][end] && input.value !== input.defaultValue)) return;
      input.value = input.defaultValue = shown[end] ?? "";
      input.setCustomValidity("");
    });
    this.shown = identity;
    const tip = "A saved page is exact at marks, peaks and the ends of its intervals. tracker serve answers any range exactly.";
    const isFolded = scene.page.kind === "saved" && !run.flows && scene.sheet.rows.thread.length > 0;
    fill(this.note,
      isFolded ? "The trace is folded, so this page has no other range" : range?.rounded_us ? h("span", { tip }, `Rounded to intervals of ${format.duration(range.rounded_us)}`) : range ? "Exact range" : "Drag to see what a range allocated and kept",
      shown.includes("peak") && !range?.ends && run.peak_heap !== heap && `, by the peak of ${run.peak_heap}`,
      (state.since || state.at) && link("Clear", () => setRange("", "")));
    const moments = new Set(["start", "peak", "end", ...run.marks.map(({ label }) => `mark:${label}`)]);
    fill(this.moments, [...moments].map((value) => h("option", { value })));
  }

  private submit(): void {
    const [run, [from, to]] = [this.scene?.sheet.run, this.ends];
    if (!this.scene || !run || !from || !to) return;
    const { sheet: { heap }, process } = this.scene;
    const [since, at] = [from.value.trim() || "start", to.value.trim() || "end"];
    // A server is the judge of all but the form, since it may know of later marks.
    const refusal = (moments: [string, string]): string => {
      const answer = !moments.every(isMoment) ? MOMENT_FORMS : run.flows && rangeIn(run, run.flows, heap, process, moments);
      return typeof answer === "string" ? answer : "";
    };
    from.setCustomValidity(refusal([since, "end"]));
    to.setCustomValidity(refusal([since, at]));
    if (!from.reportValidity() || !to.reportValidity()) return;
    // No range means the window of the command's own flags.
    if (since === "start" && at === "end" && run.flags_ask_whole_run) setRange("", "");
    else setRange(since, at);
  }
}
