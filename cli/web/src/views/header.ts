// What was profiled, how far the figures can be trusted, and the buttons of the whole page.

import { type Child, fill, h, icon } from "../dom";
import * as format from "../format";
import type { Scene } from "../model/scene";
import { toggleTheme } from "../theme";
import { showHelp } from "./help";
import { type View, badge, iconButton, notice } from "./parts";
import { judgement } from "./verdict";

/** What the header needs of a served page's connection. */
export interface Live {
  following: boolean;
  refreshed: Date;
  problem: string;
  refresh(): void;
  toggleFollowing(): void;
}

function facts({ sheet: { run, sample_bytes } }: Scene): Child {
  const killed = run?.processes.some(({ ended }) => ended === "killed");
  return [
    run && h("span", "fact", format.duration(run.duration_us)),
    run && run.processes.length > 1 && h("span", "fact", format.counted(run.processes.filter(({ ended }) => ended !== "exec").length || 1, "process")),
    sample_bytes !== null && badge(`Sampled every ${format.bytes(sample_bytes)}`, "warning", "Figures with ~ are estimates, ± one standard error. A sampled peak tends high."),
    run?.complete && sample_bytes === null && badge("Exact", "good", "Nothing was sampled, and no event is known to be missing"),
    run && !run.complete && badge("Incomplete", "failure", "Some events are missing; see the warnings"),
    killed && badge("Killed", "warning", "A process ended without exiting"),
    run?.filter && badge(`Only ${run.filter}`, "", "Only the stacks that match --filter are counted"),
  ];
}

function liveControls(live: Live | null, running: boolean): Child {
  if (!live) return running && badge("Still running", "warning", "The program had not ended when this page was saved");
  const toggle = { class: "follow", type: "button", key: "follow", "aria-pressed": live.following, click: () => live.toggleFollowing() };
  return [
    running && h("button", { ...toggle, tip: "Pause or resume following the trace (p)" }, h("i"), live.following ? "Live" : "Paused"),
    h("span", "fact refreshed", `as of ${live.refreshed.toLocaleTimeString("en-GB")}`),
    iconButton("refresh", "Refresh", () => live.refresh()),
  ];
}

export class Header implements View {
  private readonly bar = h("header", "bar");
  private readonly notices = h("div", { class: "notices", role: "status" });
  readonly element = h("div", "head", this.bar, this.notices);
  private said = "";

  constructor(private readonly live: Live | null) {}

  update(scene: Scene): void {
    const { page, sheet } = scene;
    const verdict = page.kind === "verdict" ? page.verdict : null;
    const title = sheet.run?.command ?? verdict?.title ?? "";
    document.title = `${title.slice(0, 80)} · tracker`;
    fill(this.bar,
      h("span", "brand", icon("logo"), "tracker"),
      h("h1", { tip: title }, title),
      h("div", "facts", facts(scene)),
      h("div", "actions",
        liveControls(this.live, sheet.run?.processes.some(({ ended }) => ended === "running") ?? false),
        iconButton("theme", "Light or dark", toggleTheme),
        iconButton("keys", "Keyboard shortcuts", showHelp)));

    const failures = [this.live?.problem ?? "", ...(verdict?.gaps ?? [])].filter(Boolean);
    // Screen readers announce these whenever they are redrawn.
    const said = JSON.stringify([failures, sheet.warnings]);
    if (said === this.said) return;
    this.said = said;
    const warnings = sheet.warnings.map((message) => notice("warning", message));
    const folded = warnings.length > 3 ? warnings.splice(2) : [];
    fill(this.notices,
      verdict && judgement(verdict),
      failures.map((message) => notice("failure", message)),
      warnings,
      folded.length > 0 && h("details", {}, h("summary", {}, format.counted(folded.length, "more warning")), folded));
  }
}
