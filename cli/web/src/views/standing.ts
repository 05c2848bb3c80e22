// Says what has become of the run, and whether the page has kept up with it.

import type { Connection, Standing } from "../connection";
import type { Run } from "../data";
import { type Child, h } from "../dom";
import * as format from "../format";
import { badge, iconButton, link, notice } from "./parts";

const STANDINGS: Record<Standing, [label: string, tone: string, tip: string]> = {
  live: ["Live", "good", "Pause following the trace (p)"],
  paused: ["Paused", "", "The program runs on. Follow it again, without any range (p)"],
  stopped: ["Recording stopped", "warning", "The program runs on, and records nothing until it is started again"],
  detached: ["Detached", "warning", "The program was still running when recording ended"],
  ended: ["Ended", "", "The program has ended"],
  replaced: ["Replaced by a new run", "warning", "These figures are of the run before"],
  "out of touch": ["Out of touch", "failure", "The run may have gone on since these figures. The page keeps asking"],
};

function clock(time: Date): string {
  return time.toLocaleTimeString("en-GB");
}

function savedStanding({ processes }: Run): Child {
  const running = processes.filter(({ ended }) => ended === "running");
  if (running.length === 0) return null;
  return running.every(({ detached }) => detached) ? badge(...STANDINGS.detached) : badge("Still running", "warning", "The program had not ended when this page was saved");
}

export function standingControls(live: Connection | null, run: Run | null): Child {
  if (!live) return run && savedStanding(run);
  const { standing } = live;
  const [label, tone, tip] = STANDINGS[standing];
  const click = (): void => live.toggleFollowing();
  return [
    standing === "live" || standing === "paused"
      ? h("button", { class: "follow", type: "button", key: "follow", "data-standing": standing, "aria-pressed": standing === "live", tip, click }, h("i"), label)
      : h("span", { class: `badge ${tone}`, "data-standing": standing, tip }, label),
    h("span", "fact refreshed", `as of ${clock(live.refreshed)}`),
    iconButton("refresh", "Refresh", () => live.refresh()),
  ];
}

/** The sentences that tell of a turn in the run. They do not change with each update, since screen readers say them. */
export function standingNotices(live: Connection | null, run: Run | null): Child {
  if (!live || !run) return null;
  const { standing, failure, replaced, isLatest, sawRunning } = live;
  const refresh = (label: string): Child => [" ", link(label, () => live.refresh())];
  const news = (...content: Child[]): HTMLElement => h("div", "notice news", h("div", {}, content));
  const isKilled = run.processes.some(({ ended }) => ended === "killed");
  return [
    failure && notice(failure.kind === "no run" ? "warning" : "failure", failure.message, " What is shown is the last answer."),
    standing === "replaced" && !failure && notice("warning", "A new run has replaced the one that is shown.", refresh("Show the new run")),
    replaced && standing !== "replaced" && news(`This is a new run, which replaced the one before at ${clock(replaced)}.`),
    (standing === "ended" || standing === "detached") && (isLatest
      ? sawRunning && news(`${standing === "detached" ? "Recording ended" : isKilled ? "The run ended" : "The program exited"} after ${format.duration(run.duration_us)}. These figures are final.`)
      : notice("warning", "The run has gone on since these figures, and is over.", refresh("Show its end"))),
  ];
}
