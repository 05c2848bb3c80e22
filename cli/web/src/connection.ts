// Keeps a served page's sheet in step with the URL and with the trace, and knows how far it has fallen behind.

import { type Edition, type Question, Refusal, type Status, fetchSheet, fetchStatus, messageOf } from "./source";
import { currentState, go, setRange } from "./state";

const PAUSE_MS = 1000;
const LONGEST_PAUSE_MS = 10_000;

/** What the page shows, against what there is. */
export type Standing = "live" | "paused" | "stopped" | "detached" | "ended" | "replaced" | "out of touch";

export class Connection {
  following = true;
  /** When the sheet was last known to be the latest. */
  refreshed = new Date();
  /** When the page went on to a new run, if it has since the reader's last refresh. */
  replaced: Date | undefined;
  /** Why the latest request failed, if it did. */
  failure: Refusal | undefined;
  edition: Edition | undefined;
  /** Whether the run went on while the page was open. */
  sawRunning = false;
  /** What the server last said of its run. */
  private status: Status | undefined;
  /** The question that was last asked, and the one that `edition` answers. */
  private asked = "";
  private answered = "";
  private request: AbortController | undefined;
  private timer = 0;

  constructor(private readonly redraw: () => void) {
    document.addEventListener("visibilitychange", () => {
      if (!document.hidden && !this.request) void this.load(true);
    });
  }

  get standing(): Standing {
    const { edition, status, failure } = this;
    if (failure?.kind === "no run" || (status && edition && status.run !== edition.run)) return failure?.kind === "no answer" ? "out of touch" : "replaced";
    if (!status || failure?.kind === "no answer") return "out of touch";
    if (status.standing !== "running") return status.standing;
    return this.following && !this.isHeld && this.isLatest ? "live" : "paused";
  }

  /** Whether the figures have all that the server has. */
  get isLatest(): boolean {
    return this.edition?.generation === this.status?.generation;
  }

  /** A range takes a replay of its own, so it is not asked for again at every change. */
  get isHeld(): boolean {
    const { since, at } = currentState();
    return since !== "" || at !== "";
  }

  /** Asks again if the URL wants another heap, range or process. */
  follow(): void {
    if (JSON.stringify(this.question()) !== this.asked) void this.load(false);
  }

  refresh(): void {
    this.replaced = undefined;
    void this.load(false);
  }

  toggleFollowing(): void {
    this.following = !this.following || this.isHeld;
    if (this.isHeld) setRange("", "");
    if (this.following) void this.load(false);
    this.redraw();
  }

  private question(): Question {
    const { heap, since, at, process, thread } = currentState();
    const run = this.edition?.sheet.run;
    const key = thread.split(".")[0] || (run?.processes[Number(process || NaN)]?.key ?? process);
    if (this.isHeld) return { heap, since: since || "start", at: at || "end", process: key };
    return { heap, since, at, process: run?.flags_ask_whole_run === false ? key : "" };
  }

  private async ask(question: Question, quietly: boolean, signal: AbortSignal): Promise<Edition | Status> {
    const isAnswered = JSON.stringify(question) === this.answered;
    if (quietly && (!this.following || this.isHeld)) {
      const [status, before] = [await fetchStatus(signal), this.edition];
      const hasTurned = status.run !== before?.run || status.standing !== before.standing;
      const mayWorkNow = !isAnswered && (this.failure?.kind !== "refused" || status.generation !== this.status?.generation);
      if (!this.following || !(hasTurned || mayWorkNow)) return status;
    }
    return fetchSheet(question, isAnswered ? (this.edition?.generation ?? "") : "", signal);
  }

  private async load(quietly: boolean): Promise<void> {
    const question = this.question();
    this.asked = JSON.stringify(question);
    clearTimeout(this.timer);
    this.request?.abort();
    const { signal } = (this.request = new AbortController());
    const said = (): unknown[] => [this.edition, this.standing, this.isLatest, this.failure?.message];
    const [started, before, run] = [performance.now(), said(), this.edition?.run];
    document.body.setAttribute("aria-busy", String(!quietly));
    try {
      const answer = await this.ask(question, quietly, signal);
      if (signal.aborted) return;
      this.status = answer;
      this.sawRunning ||= answer.standing === "running" || answer.standing === "stopped";
      if ("sheet" in answer && (this.following || !quietly)) [this.edition, this.answered] = [answer, this.asked];
      if (this.answered === this.asked || this.failure?.kind !== "refused") this.failure = undefined;
      if (this.isLatest && (!quietly || this.edition !== before[0])) this.refreshed = new Date();
    } catch (error) {
      if (signal.aborted) return;
      this.failure = error instanceof Refusal ? error : new Refusal("no answer", messageOf(error));
      this.status = this.failure.status ?? this.status;
    }
    this.request = undefined;
    document.body.setAttribute("aria-busy", "false");
    if (run && this.edition?.run !== run) this.replaced = new Date();
    // A big trace is asked about less often.
    this.schedule(this.failure?.kind === "no answer" ? PAUSE_MS : Math.min(LONGEST_PAUSE_MS, Math.max(PAUSE_MS, 3 * (performance.now() - started))));
    // These name nothing in another run.
    if (run && this.status?.run !== run && (this.following || !quietly)) go({ process: "", thread: "", address: "" }, "replace");
    this.follow();
    if (!quietly || said().some((now, at) => now !== before[at])) this.redraw();
  }

  private schedule(pause: number): void {
    this.timer = setTimeout(() => {
      if (!document.hidden) void this.load(true);
    }, pause);
  }
}
