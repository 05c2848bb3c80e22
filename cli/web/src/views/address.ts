// The blocks that held an address, as `tracker find` lists them.

import type { Found, FoundBlock, Sheet } from "../data";
import { type Child, fill, h } from "../dom";
import * as format from "../format";
import { remembered } from "../model/numbers";
import type { Scene } from "../model/scene";
import { EVERYTHING, type Frame } from "../model/stacks";
import { findAddress, messageOf } from "../source";
import { go, redraw } from "../state";
import { frameList } from "./frames";
import { type View, badge, empty, notice } from "./parts";

function frameOf({ function: name, file, line, module, language, offset, inlined, guessed = false }: FoundBlock["frames"][number]): Frame {
  const unnamed = [module && format.baseName(module), offset].filter(Boolean).join("+");
  return { ...EVERYTHING, standIn: false, name: name ?? unnamed, full: name ?? "", file: file ?? "", line: line ?? 0, module: module ?? "", language: language ?? "", inlined, guessed };
}

const framesMemo = remembered<Map<string, Frame>>();

/** A look-up does not say whose code a frame is, but the sheet knows that of the frames that it has too. */
function withOrigins({ stacks }: Scene, frames: Frame[]): Frame[] {
  const keyOf = ({ full, name, file, module }: Frame): string => [full || name, file, module].join("\0");
  const known = framesMemo([stacks], () => new Map(stacks.frames.map((frame) => [keyOf(frame), frame])));
  return frames.map((frame) => {
    const { name, own, plumbing, dependency } = known.get(keyOf(frame)) ?? frame;
    return { ...frame, name, own, plumbing, dependency };
  });
}

/** What can be said of the end of a block that is still live. */
function unfreed({ sheet: { run } }: Scene, { pid }: FoundBlock): string {
  const running = run?.processes.find((process) => process.pid === pid && process.ended === "running");
  return !running ? "never" : running.detached ? "not while it was recorded" : "not yet";
}

function block(scene: Scene, found: FoundBlock, position: number, shown: Set<string>): HTMLElement {
  const { thread, until_ms } = found;
  const fact = (label: string, text: string): HTMLElement => h("div", {}, h("dt", {}, label), h("dd", {}, text));
  return h("article", "block",
    h("div", "heading", h("h3", {}, `${format.counted(found.size, "byte")} at ${found.start}`), badge(found.heap), found.name && badge(found.name)),
    h("dl", "figures",
      fact("Offset", format.counted(found.offset, "byte")),
      fact("Allocated", `at ${format.duration(found.allocated_ms * 1000)}`),
      until_ms === null ? fact("Freed", unfreed(scene, found)) : fact(format.capitalized(found.ended), `at ${format.duration(until_ms * 1000)}`),
      fact("Process", String(found.pid)),
      fact("Thread", [thread.name, thread.tid].filter(Boolean).join(" "))),
    frameList(scene.page, withOrigins(scene, found.frames.map(frameOf)), shown, `block ${position}`));
}

function answer(scene: Scene, { address, blocks, earlier_blocks, warnings }: Found, shown: Set<string>): Child {
  if (blocks.length === 0) {
    const hint = "It may be on a stack, in a file's mapping, or in memory that was not recorded.";
    return [empty(`No recorded block held ${address}`, hint), warnings.map(({ message }) => notice("warning", message))];
  }
  const more = earlier_blocks > 0 && h("p", "note", `${format.counted(earlier_blocks, "earlier block")} also held it; tracker find lists all.`);
  return [[...blocks].reverse().map((found, position) => block(scene, found, position, shown)), more];
}

export class Address implements View {
  private readonly input = h("input", {
    type: "text", placeholder: "0x7f3a5c001040", "aria-label": "Address", spellcheck: "false", required: true,
    pattern: "\\s*(0[xX][0-9a-fA-F]{1,16}|[0-9]{1,19})\\s*", title: "Hexadecimal after 0x, or else decimal",
  });
  private readonly form = h("form", "controls", this.input, h("button", "primary", "Look up"));
  private readonly results = h("div", "blocks");
  readonly element = h("div", "address", this.form, this.results);
  private asked: string | undefined;
  private request: AbortController | undefined;
  /** The sheet that was shown when it asked, and the earliest time at which to ask about a later one. */
  private sheet: Sheet | undefined;
  private restsUntil = 0;
  private timer = 0;
  private shown = new Set<string>();
  private content: (scene: Scene) => Child = () => null;

  constructor() {
    this.form.addEventListener("submit", (event) => {
      event.preventDefault();
      const address = this.input.value.trim();
      if (address === this.asked) this.ask(address);
      else go({ address });
    });
  }

  update(scene: Scene): void {
    const { sheet, state: { address } } = scene;
    clearTimeout(this.timer);
    if (address !== this.asked) {
      [this.input.value, this.asked, this.shown, this.sheet] = [address, address, new Set(), sheet];
      this.content = () => (address ? empty("Replaying the trace…") : empty("Whose memory is this?", "Give any address inside a block, as from a debugger or a crash, to see every block that held it."));
      this.ask(address);
    } else if (address && sheet !== this.sheet && !this.request) {
      if (performance.now() < this.restsUntil) this.timer = setTimeout(redraw, this.restsUntil - performance.now());
      else {
        this.sheet = sheet;
        this.ask(address);
      }
    }
    fill(this.results, this.content(scene));
  }

  /** Each answer takes a replay, so a trace that grows is asked only now and then. */
  private ask(address: string): void {
    this.request?.abort();
    this.request = address ? new AbortController() : undefined;
    if (!this.request) return;
    const [{ signal }, started] = [this.request, performance.now()];
    void findAddress(address, signal)
      .then((found) => (scene: Scene) => answer(scene, found, this.shown), (error: unknown) => () => notice("failure", messageOf(error)))
      .then((content) => {
        if (signal.aborted) return;
        [this.content, this.request, this.restsUntil] = [content, undefined, started + 4 * (performance.now() - started)];
        redraw();
      });
  }
}
