// Lays a tree out as boxes, and paints the rows of them that are in sight.

import type { Branch } from "../model/branches";
import { remembered } from "../model/numbers";
import type { Scene } from "../model/scene";
import { type Frame, type Stacks, functionKey } from "../model/stacks";
import { palette } from "../theme";
import { amountText } from "./parts";

export const ROW = 21;
const NARROWEST = 1.5;
const TINTS = 4;

export interface Box {
  branch: Branch;
  left: number;
  width: number;
  /** If not 0, the box stands for this many of the branch's children, each too narrow to draw. */
  others: number;
}

/** The boxes of each depth, from left to right. `zoom` and its callers take the whole width. */
export function layOut(zoom: Branch, width: number): Box[][] {
  const rows = zoom.line.map((branch) => [{ branch, left: 0, width, others: 0 }]);
  const scale = width / zoom.amounts.weight;
  for (;;) {
    const row: Box[] = [];
    for (const { branch, left: start, others } of rows.at(-1) ?? []) {
      if (others) continue;
      let left = start;
      const rest = { branch, width: 0, others: 0 };
      for (const child of branch.children) {
        const width = child.amounts.weight * scale;
        if (width >= NARROWEST) row.push({ branch: child, left: (left += width) - width, width, others: 0 });
        else [rest.width, rest.others] = [rest.width + width, rest.others + 1];
      }
      if (rest.width >= NARROWEST) row.push({ ...rest, left });
    }
    if (row.length === 0) return rows;
    rows.push(row);
  }
}

const modulesMemo = remembered<string[]>();

const tintsMemo = remembered<[string, string][]>();

/** The colours that say what kind of code a frame is, each with its meaning. */
export function tintsOf(stacks: Stacks): [string, string][] {
  return tintsMemo([stacks], () => {
    const languages = [...new Set(stacks.frames.filter(({ own }) => !own).map(({ language }) => language))].filter(Boolean);
    const tints: [string, string][] = [["flame-own", stacks.frames.some(({ own }) => own) ? "Your own code" : ""], ["flame-language", languages.join(", ")]];
    return tints.filter(([, words]) => words !== "");
  });
}

/** Gives a frame the colour of its site in the timeline, or of its kind of code, or else a quiet one for its module. */
function tinter(scene: Scene): (frame: Frame) => string {
  const bands = new Map<string, string>();
  for (const { frame } of [...(scene.bands?.top ?? [])].reverse()) bands.set(functionKey(frame), `${scene.bands?.colours.get(frame.site) ?? ""}-soft`);
  const modules = modulesMemo([scene.stacks], () => {
    const counts = new Map<string, number>();
    for (const { module } of scene.stacks.frames) counts.set(module, (counts.get(module) ?? 0) + 1);
    return [...counts].sort((a, b) => b[1] - a[1]).map(([module]) => module);
  });
  return (frame) => {
    if (frame.standIn || frame.plumbing) return "flame-quiet";
    const kind = frame.own ? "own" : frame.language ? "language" : Math.max(0, modules.indexOf(frame.module)) % TINTS;
    return bands.get(functionKey(frame)) ?? `flame-${kind}`;
  };
}

function clipped(context: CanvasRenderingContext2D, text: string, room: number): string {
  text = text.slice(0, 300);
  const length = context.measureText(text).width;
  if (length <= room) return text;
  const kept = Math.floor((text.length * room) / length) - 2;
  return kept < 2 ? "" : `${text.slice(0, kept)}…`;
}

export interface Picture {
  scene: Scene;
  rows: Box[][];
  zoom: Branch;
  cursor: Box | undefined;
}

export function paint(canvas: HTMLCanvasElement, { scene, rows, zoom, cursor }: Picture, scrolled: number): void {
  const context = canvas.getContext("2d");
  if (!context) return;
  const [colour, tint, unit] = [palette(), tinter(scene), devicePixelRatio];
  [canvas.width, canvas.height] = [Math.round(canvas.clientWidth * unit), Math.round(canvas.clientHeight * unit)];
  context.setTransform(unit, 0, 0, unit, 0, -Math.round(scrolled * unit));
  // This turns ligatures off.
  context.textRendering = "optimizeSpeed";
  context.textBaseline = "middle";
  const differential = scene.base !== null || scene.figure.signed;
  const first = Math.floor(scrolled / ROW);
  rows.slice(first, first + Math.ceil(canvas.clientHeight / ROW) + 1).forEach((row, position) => {
    const top = (first + position) * ROW;
    for (const box of row) {
      const { frame, amounts, isMatch, depth } = box.branch;
      const left = Math.round(box.left * unit) / unit;
      const width = Math.max(1 / unit, Math.round((box.left + box.width) * unit) / unit - left - (box.width > 3 ? 1 : 0.5));
      const faded = scene.state.search ? amounts.matched === 0 : depth < zoom.depth;
      const shape = (style: string, alpha: number): void => {
        [context.fillStyle, context.globalAlpha] = [colour(style), alpha * (faded ? 0.4 : 1)];
        context.beginPath();
        context.roundRect(left, top, width, ROW - 1, width > 6 ? 2.5 : 0);
        context.fill();
      };
      const change = amounts.value - amounts.base;
      if (box.others) shape("flame-quiet", 0.7);
      else if (isMatch) shape("match", 1);
      else shape(differential ? "flame-quiet" : tint(frame), 1);
      if (differential && change !== 0 && !isMatch && !box.others) {
        shape(change > 0 ? "flame-more" : "flame-less", 0.2 + 0.8 * Math.min(1, Math.abs(change) / amounts.weight));
      }
      context.globalAlpha = faded ? 0.55 : 1;
      if (width > 26) {
        context.font = `${frame.own && !box.others ? 600 : 400} 11.5px ${colour("sans")}`;
        const name = clipped(context, box.others ? `${box.others} others` : frame.name, width - 10);
        context.fillStyle = colour(box.others || (frame.standIn && depth > 0) ? "muted" : "text");
        context.fillText(name, left + 5, top + ROW / 2);
        const size = change === 0 ? "" : amountText(scene, scene.figure, change, differential);
        const start = left + 13 + context.measureText(name).width;
        context.font = `11.5px ${colour("sans")}`;
        context.globalAlpha *= 0.72;
        if (!box.others && start + context.measureText(size).width < left + width - 4) context.fillText(size, start, top + ROW / 2);
      }
      if (box === cursor) {
        [context.globalAlpha, context.strokeStyle, context.lineWidth] = [1, colour("text"), 1.25];
        context.beginPath();
        context.roundRect(left + 0.6, top + 0.6, Math.max(1, width - 1.2), ROW - 2.2, 2.5);
        context.stroke();
      }
    }
  });
}
