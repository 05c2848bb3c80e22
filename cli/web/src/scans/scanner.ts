// Says which scan a view shows, and asks the server for a new one.

import { type Child, h } from "../dom";
import * as format from "../format";
import type { Scene } from "../model/scene";
import { messageOf } from "../source";
import { redraw } from "../state";
import { notice } from "../views/parts";
import type { ScanMoment } from "./data";
import { canScan } from "./scope";

function when(scans: ScanMoment[]): string {
  const [first] = scans;
  if (scans.every(({ at_exit }) => at_exit)) return "As of the exit";
  return first && scans.length === 1 ? `As of “${first.label}” at ${format.duration(first.time_us)}` : "As of each process's last scan";
}

export class Scanner {
  private busy = false;
  private problem = "";

  constructor(private readonly refresh: () => void) {}

  /** The end of a row of controls. */
  controls(scene: Scene, scans: ScanMoment[]): Child {
    const tip = "Stops the program's threads for a moment, and stores its pointers and resident pages in the trace";
    const button = { class: "primary", type: "button", key: "scan", tip, "aria-disabled": this.busy, click: () => void this.scan(scene) };
    return [
      scans.length > 0 && h("span", "note as-of", when(scans) + (scene.thread >= 0 ? ", of all threads" : "")),
      canScan(scene) && h("button", button, this.busy ? "Scanning…" : "Scan now"),
    ];
  }

  notices({ range }: Scene, scans: ScanMoment[]): Child {
    const isLater = range !== null && range.ends !== null && scans.some(({ time_us }) => time_us > range.at_us);
    return [
      this.problem !== "" && notice("failure", `No scan was made: ${this.problem}`),
      isLater && notice("warning", "This scan is from after the chosen range. A saved page has only the last; for an earlier one, save it with --at."),
    ];
  }

  private async scan({ sheet, process }: Scene): Promise<void> {
    if (this.busy) return;
    [this.busy, this.problem] = [true, ""];
    redraw();
    try {
      const key = sheet.run?.processes[process]?.key;
      const response = await fetch(`api/actions/scan${key ? `?process=${key}` : ""}`, { method: "POST", headers: { "Tracker-Action": "scan" } });
      if (!response.ok) this.problem = await response.text();
    } catch (error) {
      this.problem = `the server does not answer (${messageOf(error)}).`;
    }
    this.busy = false;
    this.refresh();
    redraw();
  }
}
