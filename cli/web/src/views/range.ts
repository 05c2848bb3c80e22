// The two ends of the range, as text. They are the keyboard's way to what dragging does.

import { fill, h } from "../dom";
import * as format from "../format";
import { timeOf } from "../model/range";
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

  update(scene: Scene): void {
    const { sheet: { run, heap }, range, state } = (this.scene = scene);
    if (!run) return;
    const asText = (time_us: number): string => (time_us === 0 ? "start" : time_us > run.duration_us ? "end" : format.moment(time_us));
    const shown = range?.rounded_us ? [range.since_us, range.at_us].map(asText) : [run.since, run.at];
    this.ends.forEach((input, end) => {
      if (input === document.activeElement) return;
      input.value = shown[end] ?? "";
      input.setCustomValidity("");
    });
    const tip = "A saved page keeps whole intervals. tracker serve answers any range exactly.";
    fill(this.note,
      range?.rounded_us ? h("span", { tip }, `Rounded to intervals of ${format.duration(range.rounded_us)}`) : range ? "Exact range" : "Drag to see what a range allocated and kept",
      shown.includes("peak") && run.peak_heap !== heap && `, by the peak of ${run.peak_heap}`,
      (state.since || state.at) && link("Clear", () => setRange("", "")));
    const moments = new Set(["start", "peak", "end", ...run.marks.map(({ label }) => `mark:${label}`)]);
    if (moments.size !== this.moments.childElementCount) fill(this.moments, [...moments].map((value) => h("option", { value })));
  }

  private submit(): void {
    const run = this.scene?.sheet.run;
    const [from, to] = this.ends;
    if (!run || !from || !to) return;
    const [since, at] = [from.value.trim() || "start", to.value.trim() || "end"];
    const [since_us, at_us] = [timeOf(run, since), timeOf(run, at)];
    // A server knows the marks that the page leaves out.
    const unknown = (moment: string, time_us?: number): boolean =>
      time_us === undefined && !(moment.startsWith("mark:") && run.marks_left_out > 0 && !run.flows);
    const form = "Give start, peak, end, a time such as 1.5s, or mark:LABEL.";
    from.setCustomValidity(unknown(since, since_us) ? form : "");
    to.setCustomValidity(unknown(at, at_us) ? form : (at_us ?? Infinity) < (since_us ?? 0) ? "The range ends before it begins." : "");
    if (!from.reportValidity() || !to.reportValidity()) return;
    if (since === "start" && at === "end") setRange("", "");
    else setRange(since, at);
  }
}
