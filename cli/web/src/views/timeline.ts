// The heap over time, stacked by the top sites, with RSS, marks, the peak and the chosen range.

import uPlot from "uplot";
import type { Run } from "../data";
import { type Child, fill, h } from "../dom";
import * as format from "../format";
import type { Bands } from "../model/bands";
import { highest, remembered } from "../model/numbers";
import { windowOf } from "../model/range";
import { type Scene, totalOf } from "../model/scene";
import { describe, placeOf } from "../model/stacks";
import { go, setRange } from "../state";
import { palette } from "../theme";
import { hideTooltip, showTooltip } from "../tooltip";
import { type View, swatch } from "./parts";
import { RangeControls } from "./range";

/** A drag that ends within this many pixels of a mark or the peak means that moment. */
const SNAP = 5;
const [LABEL_LINES, LABEL_LINE] = [2, 13];
const FEW_POINTS = 60;
const POWERS_OF_TWO = Array.from({ length: 64 }, (_, power) => 2 ** power);

/** On one axis with so much RSS the heap would be a sliver. */
function rssHasOwnAxis({ rss, total }: Bands): boolean {
  return rss !== null && highest(total) > 0 && highest(rss) > 2.5 * highest(total);
}

function peakTime(run: Run, { process }: Scene): number {
  return run.processes[process < 0 ? run.peak_process : process]?.peak_us ?? 0;
}

export class Timeline implements View {
  private readonly controls = new RangeControls();
  private readonly chart = h("div", { class: "chart", role: "img", tip: "", "aria-label": "Heap and RSS over time", dblclick: () => setRange("", "") });
  private readonly legend = h("div", "legend");
  readonly element = h("section", "card timeline",
    h("div", "heading", h("h2", {}, "Heap over time"), this.controls.element), h("div", "plot", this.chart, this.legend));
  private readonly plotMemo = remembered<uPlot>();
  private plot: uPlot | undefined;
  private scene: Scene | undefined;
  private dragging = false;

  constructor() {
    new ResizeObserver(() => this.plot?.setSize({ width: this.chart.clientWidth, height: this.chart.clientHeight })).observe(this.chart);
    this.chart.addEventListener("mouseleave", () => this.plot?.setCursor({ left: -10, top: -10 }));
    this.chart.addEventListener("mousedown", () => (this.dragging = true));
    addEventListener("mouseup", () => (this.dragging = false));
  }

  update(scene: Scene): void {
    const { bands, sheet: { run }, state } = (this.scene = scene);
    this.element.hidden = !run;
    // A new chart would drop the drag.
    if (!run || !bands || this.dragging) return;
    this.controls.update(scene);
    this.plot = this.plotMemo([bands, state.rss, document.documentElement.dataset.theme], () => this.build(run, bands, !state.rss));
    this.plot.redraw(false);
    const site = ({ frame }: Bands["top"][number]): HTMLElement =>
      h("button", { type: "button", key: frame.site, tip: describe(frame), click: () => go({ view: "sites", group: "", search: "", open: frame.site }) },
        swatch(bands.colours.get(frame.site)),
        h("span", "words", h("span", frame.own ? "name own-code" : "name", frame.name), " ", h("span", "place", placeOf(frame))));
    const rss = { type: "button", key: "rss", "aria-pressed": !state.rss, tip: "Show or hide resident memory", click: () => go({ rss: state.rss ? "" : "off" }) };
    fill(this.legend,
      bands.top.map(site),
      highest(bands.total) > 0 && h("div", {}, swatch(), "Other sites"),
      bands.rss && h("button", rss, h("i", "swatch line"), rssHasOwnAxis(bands) ? "RSS, on the right axis" : "RSS"));
  }

  private build(run: Run, bands: Bands, withRss: boolean): uPlot {
    const { left = -1, top = -1 } = this.plot?.cursor ?? {};
    this.plot?.destroy();
    const colour = palette();
    // Each point holds until the next, and the last until the end.
    const end_us = Math.max(run.duration_us, (bands.times_us.at(-1) ?? 0) + 1);
    const extended = (values: Float64Array): number[] => [...values, values.at(-1) ?? 0];
    let below = new Float64Array(bands.total.length);
    const layers: { top: Float64Array; colour: string }[] = bands.top.map(({ frame, bytes }) => ({ top: (below = below.map((sum, point) => sum + (bytes[point] ?? 0))), colour: bands.colours.get(frame.site) ?? "" }));
    // The highest is painted first, and each lower one over it.
    layers.push({ top: bands.total, colour: "band-other" });
    layers.reverse();
    const rss = withRss ? bands.rss : null;
    const ownAxis = rss !== null && rssHasOwnAxis(bands);
    // Between a few readings a slope would be made up.
    const paths = bands.times_us.length < FEW_POINTS ? { paths: uPlot.paths.stepped?.({ align: 1 }) } : {};
    const line = { points: { show: false }, pxAlign: 0, ...paths };
    const axis = { stroke: colour("muted"), font: `11px ${colour("sans")}`, ticks: { show: false }, grid: { show: false }, gap: 6 };
    const bytesAxis = { ...axis, size: 62, space: 34, incrs: POWERS_OF_TWO, values: (_: uPlot, ticks: number[]) => ticks.map((tick) => format.bytes(tick).replace(".0 ", " ")) };
    const range = (_plot: uPlot, _least: number, most: number): [number, number] => [0, Math.max(most, 16) * 1.14];
    const options: uPlot.Options = {
      width: this.chart.clientWidth,
      height: this.chart.clientHeight,
      padding: [Math.max(8, Math.min(run.marks.length, LABEL_LINES) * LABEL_LINE + 2), ownAxis ? 0 : 18, 0, 0],
      legend: { show: false },
      cursor: { y: false, points: { show: false }, drag: { x: true, y: false, setScale: false, dist: 3 } },
      scales: { x: { time: false, range: [0, end_us] }, y: { range }, rss: { range } },
      axes: [
        { ...axis, size: 26, space: 80, values: (_, ticks) => ticks.map((tick) => (tick ? format.duration(tick) : "0")) },
        { ...bytesAxis, grid: { stroke: colour("line-soft"), width: 1 } },
        { ...bytesAxis, scale: "rss", side: 1, show: ownAxis },
      ],
      series: [
        {},
        ...layers.map((layer) => ({ ...line, fill: colour(layer.colour), stroke: colour(layer.colour), width: 0.5 })),
        ...(rss ? [{ ...line, stroke: colour("text"), alpha: 0.7, width: 1.25, dash: [4 * devicePixelRatio, 3 * devicePixelRatio], scale: ownAxis ? "rss" : "y" }] : []),
      ],
      hooks: {
        // The pointer has not moved, so its line and its tooltip stay.
        ready: [(plot) => left >= 0 && plot.setCursor({ left, top })],
        draw: [(plot) => this.annotate(plot, run, bands)],
        setSelect: [(plot) => this.select(plot, run)],
        setCursor: [(plot) => this.hover(plot, run, bands)],
      },
    };
    const data: uPlot.AlignedData = [[...bands.times_us, end_us], ...layers.map(({ top }) => extended(top)), ...(rss ? [extended(rss).map((bytes) => bytes || null)] : [])];
    return new uPlot(options, data, this.chart);
  }

  private annotate(plot: uPlot, run: Run, bands: Bands): void {
    const { ctx, bbox: { left, top, width, height } } = plot;
    const [scene, colour, unit] = [this.scene, palette(), devicePixelRatio];
    if (!scene) return;
    const x = (time_us: number): number => Math.min(left + width, Math.round(plot.valToPos(time_us, "x", true)));
    const rule = (at: number, style: string, thickness: number): void => {
      ctx.fillStyle = colour(style);
      ctx.fillRect(at - thickness / 2, top, thickness, height);
    };
    ctx.save();
    ctx.font = `500 ${11 * unit}px ${colour("sans")}`;
    ctx.textAlign = "left";
    ctx.textBaseline = "middle";
    ctx.lineJoin = "round";
    ctx.setLineDash([]);
    /** Where a text would begin and end beside a point: on its right, or else as near as there is room. */
    const extent = (text: string, at: number): [number, number] => {
      const length = ctx.measureText(text).width;
      const start = at + length + 8 * unit > left + width ? Math.max(left, at - length - 7 * unit) : at + 7 * unit;
      return [start, start + length];
    };
    const label = (text: string, at: number, y: number, style: string): void => {
      [ctx.strokeStyle, ctx.fillStyle, ctx.lineWidth] = [colour("surface"), colour(style), 3 * unit];
      ctx.strokeText(text, extent(text, at)[0], y, width);
      ctx.fillText(text, extent(text, at)[0], y, width);
    };
    // How far each line above the chart is taken, from the top. A label that fits in none is left to the tooltip.
    const taken = Array<number>(Math.min(run.marks.length, LABEL_LINES)).fill(0);
    const labels: [text: string, at: number, y: number][] = [];
    for (const mark of run.marks) {
      const at = x(mark.time_us);
      const [start, end] = extent(mark.label, at);
      const line = taken.findIndex((until) => until <= start);
      const rise = line < 0 ? 0 : (taken.length - line) * LABEL_LINE * unit;
      ctx.fillStyle = colour("faint");
      ctx.fillRect(at - unit / 2, top - rise, unit, height + rise);
      if (line < 0) continue;
      taken[line] = end + 4 * unit;
      labels.push([mark.label, at, top - rise + (LABEL_LINE * unit) / 2]);
    }
    for (const [text, at, y] of labels) label(text, at, y, "muted");
    if (scene.range) {
      const [from, to] = [x(scene.range.since_us), x(scene.range.at_us)];
      ctx.fillStyle = colour("veil");
      ctx.fillRect(left, top, from - left, height);
      ctx.fillRect(to, top, left + width - to, height);
      for (const edge of [from, to]) rule(edge, "accent", 1.5 * unit);
    } else if (totalOf(scene, "peak_bytes") > 0 && scene.thread < 0) {
      const point = Math.max(0, bands.times_us.filter((time_us) => time_us <= peakTime(run, scene)).length - 1);
      const [at, y] = [x(bands.times_us[point] ?? 0), plot.valToPos(bands.total[point] ?? 0, "y", true)];
      label(`Peak ${scene.estimated ? "~" : ""}${format.bytes(totalOf(scene, "peak_bytes"))}`, at, y - 9 * unit, "text");
      ctx.beginPath();
      ctx.arc(at, y, 3 * unit, 0, 2 * Math.PI);
      ctx.stroke();
      ctx.fill();
    }
    ctx.restore();
  }

  private select(plot: uPlot, run: Run): void {
    const { left, width } = plot.select;
    if (width < 3) return;
    const named: [string, number][] = [["start", 0], ["end", run.duration_us]];
    // A sheet of a narrower window has only that window's peak.
    if (this.scene && !windowOf(run)) named.push(["peak", peakTime(run, this.scene)]);
    // A label means its first mark.
    for (const { label, time_us } of run.marks) if (!named.some(([name]) => name === `mark:${label}`)) named.push([`mark:${label}`, time_us]);
    const reach = Math.min(SNAP, width / 3);
    const momentAt = (x: number): string =>
      named.find(([, time_us]) => Math.abs(plot.valToPos(time_us, "x") - x) <= reach)?.[0] ?? format.moment(plot.posToVal(x, "x"));
    const [since, at] = [momentAt(left), momentAt(left + width)];
    plot.setSelect({ left: 0, top: 0, width: 0, height: 0 }, false);
    this.dragging = false;
    // uPlot is still handling the drag, and a new range may replace it.
    queueMicrotask(() => setRange(since, at));
  }

  private hover(plot: uPlot, run: Run, bands: Bands): void {
    const { idx, left = -1, top = 0 } = plot.cursor;
    if (idx === null || idx === undefined || left < 0) {
      if (this.chart.matches(":hover") && plot.status === 1) hideTooltip();
      return;
    }
    const point = Math.min(idx, bands.times_us.length - 1);
    const about = this.scene?.estimated ? "~" : "";
    const line = (mark: Child, name: string, bytes = 0, prefix = about): Child =>
      bytes > 0 && h("div", "line", mark, h("span", "name", name), h("b", {}, prefix + format.bytes(bytes)));
    const total = bands.total[point] ?? 0;
    const others = bands.top.reduce((rest, { bytes }) => rest - (bytes[point] ?? 0), total);
    const near = run.marks.filter(({ time_us }) => Math.abs(plot.valToPos(time_us, "x") - left) <= SNAP);
    const box = plot.over.getBoundingClientRect();
    showTooltip(box.left + left, box.top + top,
      h("div", "line title", h("span", "name", `At ${format.duration(bands.times_us[point] ?? 0)}`), h("b", {}, about + format.bytes(total))),
      near.slice(0, 5).map(({ label }) => h("div", "where", `Mark ${label}`)),
      bands.top.map(({ frame, bytes }) => line(swatch(bands.colours.get(frame.site)), frame.name, bytes[point])),
      line(swatch(), "Other sites", others),
      line(h("i", "swatch line"), "RSS", bands.rss?.[point], ""));
  }
}
