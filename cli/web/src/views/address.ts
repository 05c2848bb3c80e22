// The blocks that held an address, as `tracker find` lists them.

import type { Found, FoundBlock, Page } from "../data";
import { type Child, fill, h } from "../dom";
import * as format from "../format";
import type { Scene } from "../model/scene";
import { EVERYTHING, type Frame } from "../model/stacks";
import { findAddress, messageOf } from "../source";
import { go } from "../state";
import { frameList } from "./frames";
import { type View, badge, empty, notice } from "./parts";

function frameOf({ function: name, file, line, module, language, offset, inlined, guessed = false }: FoundBlock["frames"][number]): Frame {
  const unnamed = [module && format.baseName(module), offset].filter(Boolean).join("+");
  return { ...EVERYTHING, standIn: false, name: name ?? unnamed, full: name ?? "", file: file ?? "", line: line ?? 0, module: module ?? "", language: language ?? "", inlined, guessed };
}

function block(page: Page, found: FoundBlock, position: number, shown: Set<string>): HTMLElement {
  const { thread, until_ms } = found;
  const fact = (label: string, text: string): HTMLElement => h("div", {}, h("dt", {}, label), h("dd", {}, text));
  return h("article", "block",
    h("div", "heading", h("h3", {}, `${format.counted(found.size, "byte")} at ${found.start}`), badge(found.heap), found.name && badge(found.name)),
    h("dl", "figures",
      fact("Offset", format.counted(found.offset, "byte")),
      fact("Allocated", `at ${format.duration(found.allocated_ms * 1000)}`),
      until_ms === null ? fact("Freed", "never") : fact(format.capitalized(found.ended), `at ${format.duration(until_ms * 1000)}`),
      fact("Process", String(found.pid)),
      fact("Thread", [thread.name, thread.tid].filter(Boolean).join(" "))),
    frameList(page, found.frames.map(frameOf), shown, `block ${position}`));
}

function answer(page: Page, { address, blocks, earlier_blocks, warnings }: Found, shown: Set<string>): Child {
  if (blocks.length === 0) {
    const hint = "It may be on a stack, in a file's mapping, or in memory that was not recorded.";
    return [empty(`No recorded block held ${address}`, hint), warnings.map(({ message }) => notice("warning", message))];
  }
  const more = earlier_blocks > 0 && h("p", "note", `${format.counted(earlier_blocks, "earlier block")} also held it; tracker find lists all.`);
  return [[...blocks].reverse().map((found, position) => block(page, found, position, shown)), more];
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
  private content = (): Child => null;

  constructor(private readonly page: Page) {
    this.form.addEventListener("submit", (event) => {
      event.preventDefault();
      const address = this.input.value.trim();
      if (address === this.asked) this.lookUp(address);
      else go({ address });
    });
  }

  update({ state: { address } }: Scene): void {
    if (address !== this.asked) this.lookUp(address);
    fill(this.results, this.content());
  }

  private show(content: () => Child): void {
    fill(this.results, (this.content = content)());
  }

  private lookUp(address: string): void {
    this.input.value = this.asked = address;
    this.request?.abort();
    if (!address) {
      this.show(() => empty("Whose memory is this?", "Give any address inside a block, as from a debugger or a crash, to see every block that held it."));
      return;
    }
    const { signal } = (this.request = new AbortController());
    const shown = new Set<string>();
    this.show(() => empty("Replaying the trace…"));
    void findAddress(address, signal)
      .then((found) => () => answer(this.page, found, shown), (error: unknown) => () => notice("failure", messageOf(error)))
      .then((content) => {
        if (!signal.aborted) this.show(content);
      });
  }
}
