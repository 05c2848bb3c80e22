// The sites whose live bytes keep rising, the fastest first. It is what a reader of a running program looks for.

import { fill, h, styled } from "../dom";
import * as format from "../format";
import { growthOf, knowsGrowth, spanOf } from "../model/growth";
import type { Scene } from "../model/scene";
import { placeOf } from "../model/stacks";
import { go, redraw } from "../state";
import { frameName } from "./frames";
import { type View, link, swatch } from "./parts";

const ROWS = 4;

export class Growing implements View {
  readonly element = h("section", { class: "card growing", "aria-label": "Still growing", hidden: true });
  private limit = ROWS;

  constructor() {
    addEventListener("pointerover", ({ target }) => {
      if (!(target instanceof Element && target.closest(".explorer"))) this.element.style.removeProperty("height");
    });
  }

  update(scene: Scene): void {
    // A row more or less would move the views below from under the pointer, so the list scrolls until that has left them.
    if (!this.element.hidden && document.querySelector(".explorer:hover")) styled(this.element, { height: `${this.element.getBoundingClientRect().height}px` });
    const sites = [...growthOf(scene, "").values()];
    const { run } = scene.sheet;
    const row = ({ frame, rate, stacks }: (typeof sites)[number]): HTMLElement => {
      // A helper's name says little, so the row goes on to the user's own code in the stack that grows fastest.
      const [fastest = 0] = stacks.keys();
      const own = scene.stacks.own(scene.stacks.parent(scene.stacks.site(fastest)));
      const caller = own !== 0 && scene.stacks.frame(own);
      return h("button", { type: "button", key: frame.site, click: () => go({ view: "sites", group: "", search: "", open: frame.site }) },
        h("span", "amount", rate), swatch(scene.bands?.colours.get(frame.site)), frameName(frame), h("span", "place", placeOf(frame)),
        caller && h("span", "callers", "‹ ", h("span", "own-code", caller.name), ` ${placeOf(caller)}`));
    };
    const more = (): void => {
      this.limit += 5 * ROWS;
      redraw();
    };
    // Of a program that runs it is news that nothing grows, and a card that came later would move all below it.
    const isRunning = run?.processes.some(({ ended }, at) => ended === "running" && (scene.process < 0 || at === scene.process));
    this.element.hidden = sites.length === 0 && !(knowsGrowth(scene) && isRunning);
    this.element.classList.toggle("calm", sites.length === 0);
    const nothing = !run?.growth_judged ? "Too early to tell" : scene.estimated ? "Nothing, as far as the sample shows" : "Nothing";
    fill(this.element,
      h("h2", {}, "Still growing"),
      h("div", "rows", sites.slice(0, this.limit).map(row), sites.length > this.limit && link(format.counted(sites.length - this.limit, "more site"), more),
        h("span", "note", sites.length === 0 ? nothing : `Seen ${spanOf(sites)}`)));
  }
}
