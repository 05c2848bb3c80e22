// What was profiled, how far the figures can be trusted, and the buttons of the whole page.

import type { Connection } from "../connection";
import { type Child, fill, h, icon } from "../dom";
import * as format from "../format";
import type { Scene } from "../model/scene";
import { toggleTheme } from "../theme";
import { showHelp } from "./help";
import { type View, badge, iconButton, notice } from "./parts";
import { standingControls, standingNotices } from "./standing";
import { judgement } from "./verdict";

function facts({ sheet: { run, sample_bytes } }: Scene, isInTouch: boolean): Child {
  const killed = run?.processes.some(({ ended }) => ended === "killed");
  return [
    run && h("span", "fact", format.duration(run.duration_us)),
    run && run.processes.length > 1 && h("span", "fact", format.counted(run.processes.filter(({ ended }) => ended !== "exec").length || 1, "process")),
    sample_bytes !== null && badge(`Sampled every ${format.bytes(sample_bytes)}`, "warning", "Figures with ~ are estimates, ± one standard error. A sampled peak tends high."),
    // Out of touch, nothing is known of the events since.
    run?.exact && isInTouch && badge("Exact", "good", "Nothing was sampled, and no event is known to be missing"),
    run && run.paused_us !== null && badge("Partly recorded", "warning", `Recording was stopped for ${format.duration(run.paused_us)}`),
    run && !run.complete && badge("Incomplete", "failure", "Some events are missing; see the warnings"),
    killed && badge("Killed", "warning", "A process ended without exiting"),
    run?.filter && badge(`Only ${run.filter}`, "", "Only the stacks that match --filter are counted"),
  ];
}

export class Header implements View {
  private readonly bar = h("header", "bar");
  private readonly notices = h("div", { class: "notices", role: "status" });
  readonly element = h("div", "head", this.bar, this.notices);

  constructor(private readonly live: Connection | null) {}

  update(scene: Scene): void {
    const { page, sheet } = scene;
    const verdict = page.kind === "verdict" ? page.verdict : null;
    const title = sheet.run?.command ?? verdict?.title ?? "";
    document.title = `${title.slice(0, 80)} · tracker`;
    fill(this.bar,
      h("span", "brand", icon("logo"), "tracker"),
      h("h1", { tip: title }, title),
      h("div", "facts", facts(scene, this.live?.standing !== "out of touch")),
      h("div", "actions",
        standingControls(this.live, sheet.run),
        iconButton("theme", "Light or dark", toggleTheme),
        iconButton("keys", "Keyboard shortcuts", showHelp)));

    const failures = [scene.refusal, ...(verdict?.gaps ?? [])].filter(Boolean);
    const warnings = sheet.warnings.map((message) => notice("warning", message));
    const folded = warnings.length > 3 ? warnings.splice(2) : [];
    fill(this.notices,
      verdict && judgement(verdict),
      standingNotices(this.live, sheet.run),
      failures.map((message) => notice("failure", message)),
      warnings,
      folded.length > 0 && h("details", {}, h("summary", {}, format.counted(folded.length, "more warning")), folded));
  }
}
