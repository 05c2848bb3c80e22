// RSS over time, stacked by its parts.

import uPlot from "uplot";
import { type Child, fill, h } from "../dom";
import * as format from "../format";
import { highest, remembered, sum } from "../model/numbers";
import type { Scene } from "../model/scene";
import { palette } from "../theme";
import { hideTooltip, showTooltip } from "../tooltip";
import { swatch } from "../views/parts";
import type { History } from "./data";
import { size } from "./parts";
import { historyOf } from "./scope";

const HEIGHT = 200;
const POWERS_OF_TWO = Array.from({ length: 64 }, (_, power) => 2 ** power);

interface Part {
  name: string;
  label: string;
  colour: string;
  bytes: number[];
}

export class RssChart {
  private readonly chart = h("div", { class: "chart", role: "img", tip: "", "aria-label": "RSS over time, by its parts" });
  private readonly legend = h("div", "legend");
  readonly element = h("section", "rss", h("h3", {}, "RSS over time"), h("div", "plot", this.chart, this.legend));
  private readonly plotMemo = remembered<uPlot>();
  private readonly dataMemo = remembered<unknown>();
  private plot: uPlot | undefined;
  private times_us: number[] = [];
  private parts: Part[] = [];

  constructor() {
    new ResizeObserver(() => this.plot?.setSize({ width: this.chart.clientWidth, height: HEIGHT })).observe(this.chart);
  }

  update(scene: Scene): void {
    const [history, run] = [historyOf(scene), scene.sheet.run];
    this.element.hidden = !history?.times_us.length;
    if (!history?.times_us.length || !run) return;
    const all = scene.sheet.scans?.resident.parts ?? [];
    this.times_us = history.times_us;
    this.parts = all.map(([name, label], at) => ({ name, label, colour: `part-${at}`, bytes: history.bytes[at] ?? [] }));
    const plot = (this.plot = this.plotMemo([document.documentElement.dataset.theme], () => this.build()));
    this.dataMemo([plot, history], () => plot.setData(this.layers(history, run.processes[scene.process]?.end_us ?? run.duration_us)));
    const totals = this.times_us.map((_, point) => this.total(point));
    const point = totals.indexOf(highest(totals));
    const line = ({ name, label, colour, bytes }: Part): Child =>
      highest(bytes) > 0 && h("div", { key: name }, swatch(colour), h("span", "name", label), size(name, bytes[point] ?? 0));
    fill(this.legend,
      h("div", { key: "total" }, `Highest, at ${format.duration(this.times_us[point] ?? 0)}`, size("rss_bytes", this.total(point))),
      this.parts.map(line).reverse());
  }

  private total(point: number): number {
    return sum(this.parts.map(({ bytes }) => bytes[point] ?? 0));
  }

  /** The top of each part, the highest first. Each point holds until the next, and the last until the end. */
  private layers({ times_us }: History, end_us: number): uPlot.AlignedData {
    let below = times_us.map(() => 0);
    const tops = this.parts.map(({ bytes }) => (below = below.map((level, point) => level + (bytes[point] ?? 0))));
    return [[...times_us, Math.max(end_us, (times_us.at(-1) ?? 0) + 1)], ...tops.reverse().map((top) => [...top, top.at(-1) ?? 0])];
  }

  private build(): uPlot {
    this.plot?.destroy();
    const colour = palette();
    const axis = { stroke: colour("muted"), font: `11px ${colour("sans")}`, ticks: { show: false }, gap: 6 };
    const layer = (part: Part): uPlot.Series => ({ points: { show: false }, paths: uPlot.paths.stepped?.({ align: 1 }), fill: colour(part.colour), width: 0 });
    return new uPlot({
      width: this.chart.clientWidth,
      height: HEIGHT,
      padding: [8, 18, 0, 0],
      legend: { show: false },
      cursor: { y: false, points: { show: false }, drag: { x: false, y: false } },
      scales: { x: { time: false, range: (_plot, _least, most) => [0, most] }, y: { range: (_plot, _least, most) => [0, Math.max(most, 16) * 1.05] } },
      axes: [
        { ...axis, size: 26, space: 80, grid: { show: false }, values: (_, ticks) => ticks.map((tick) => (tick ? format.duration(tick) : "0")) },
        { ...axis, size: 62, space: 34, grid: { stroke: colour("line-soft"), width: 1 }, incrs: POWERS_OF_TWO, values: (_, ticks) => ticks.map((tick) => format.bytes(tick).replace(".0 ", " ")) },
      ],
      series: [{}, ...this.parts.map(layer).reverse()],
      hooks: { setCursor: [(plot) => this.hover(plot)] },
    }, [[], ...this.parts.map(() => [])], this.chart);
  }

  private hover(plot: uPlot): void {
    const { left = -1, top = 0 } = plot.cursor;
    const time_us = plot.posToVal(left, "x");
    const point = left < 0 ? -1 : this.times_us.filter((start_us) => start_us <= time_us).length - 1;
    if (point < 0) {
      if (this.chart.matches(":hover")) hideTooltip();
      return;
    }
    const line = ({ label, colour, bytes: { [point]: bytes = 0 } }: Part): Child =>
      bytes > 0 && h("div", "line", swatch(colour), h("span", "name", label), h("b", {}, format.bytes(bytes)));
    const box = plot.over.getBoundingClientRect();
    showTooltip(box.left + left, box.top + top,
      h("div", "line title", h("span", "name", `At ${format.duration(this.times_us[point] ?? 0)}`), h("b", {}, format.bytes(this.total(point)))),
      this.parts.map(line).reverse());
  }
}
