// Keeps a served page's sheet in step with the URL and with a growing trace.

import { type Edition, fetchSheet, messageOf } from "./source";
import { currentState } from "./state";
import type { Live } from "./views/header";

const PAUSE_MS = 1000;

export class Connection implements Live {
  following = true;
  refreshed = new Date();
  problem = "";
  edition: Edition | undefined;
  /** The question that was last asked, and the one that `edition` answers. */
  private asked = "";
  private answered = "";
  private request: AbortController | undefined;
  private timer = 0;

  constructor(private readonly redraw: () => void) {}

  /** Asks again if the URL wants another heap or range. */
  follow(): void {
    const { heap, since, at } = currentState();
    if (JSON.stringify([heap, since, at]) !== this.asked) this.refresh();
  }

  refresh(): void {
    void this.load(false);
  }

  toggleFollowing(): void {
    this.following = !this.following;
    if (this.following) this.refresh();
    this.redraw();
  }

  private async load(quietly: boolean): Promise<void> {
    const { heap, since, at } = currentState();
    const question = (this.asked = JSON.stringify([heap, since, at]));
    const known = question === this.answered ? (this.edition?.generation ?? "") : "";
    clearTimeout(this.timer);
    this.request?.abort();
    const { signal } = (this.request = new AbortController());
    const [started, problem] = [performance.now(), this.problem];
    document.body.setAttribute("aria-busy", String(!quietly));
    let edition: Edition | null = null;
    try {
      edition = await fetchSheet({ heap, since, at, known }, signal);
      if (signal.aborted || (quietly && !this.following)) return;
      [this.edition, this.answered, this.problem] = [edition ?? this.edition, question, ""];
      if (edition || !quietly) this.refreshed = new Date();
    } catch (error) {
      if (signal.aborted) return;
      this.problem = messageOf(error) + (this.edition ? " What is shown is the last answer." : "");
    }
    document.body.setAttribute("aria-busy", "false");
    if (edition || !quietly || problem !== this.problem) this.redraw();
    // A range takes a replay of its own, so only the reader refreshes it. A big trace is asked less often.
    if (!since && !at) this.schedule(Math.max(PAUSE_MS * (this.problem ? 5 : 1), 3 * (performance.now() - started)));
  }

  private schedule(pause: number): void {
    this.timer = setTimeout(() => {
      if (this.following && !document.hidden) void this.load(true);
      else this.schedule(PAUSE_MS);
    }, pause);
  }
}
