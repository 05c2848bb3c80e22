// The allocator's resident pages as a grid. A square is filled from below: with the live blocks in their sites'
// colours, and then with the free bytes, in the pale colour of the site that pins them.

import { type Child, h } from "../dom";
import * as format from "../format";
import { remembered, sum } from "../model/numbers";
import { go } from "../state";
import { palette } from "../theme";
import { hideTooltip, showTooltip } from "../tooltip";
import { swatch } from "../views/parts";
import type { Area, PageMap, PageSite } from "./data";

/** The height that the squares aim at, and the least and the most pixels from one to the next. */
const HEIGHT = 400;
const PITCHES = [8, 24] as const;
const LABEL = 24;
const PALE = 0.3;
const TOOLTIP_SITES = 6;
export const OTHER_SITES = "map-other";

export interface Picture {
  map: PageMap;
  sites: PageSite[];
  /** For each site. */
  colours: string[];
  /** The position of the site that is picked out, or -1. */
  picked: number;
}

interface Share {
  site: number;
  used: number;
  pinned: number;
}

interface Square {
  x: number;
  y: number;
  address: number;
  bytes: number;
  shares: Share[];
}

interface Layout {
  pitch: number;
  height: number;
  labels: { y: number; name: string; remark: string }[];
  squares: Square[];
}

function sharesOf(area: Area, cell: number): Share[] {
  const [numbers, shares] = [area.shares[cell] ?? [], [] as Share[]];
  for (let at = 0; at < numbers.length; at += 3) shares.push({ site: numbers[at] ?? -1, used: numbers[at + 1] ?? 0, pinned: numbers[at + 2] ?? 0 });
  return shares;
}

/** Any gap between two addresses takes one empty square. */
function layOut({ areas, cell_bytes }: PageMap, width: number): Layout {
  const count = sum(areas.map(({ at }) => at.length));
  const pitch = Math.max(PITCHES[0], Math.min(PITCHES[1], Math.floor(Math.sqrt((width * HEIGHT) / count))));
  const columns = Math.max(1, Math.floor(width / pitch));
  const layout: Layout = { pitch, height: 0, labels: [], squares: [] };
  for (const area of areas) {
    let [slot, used] = [-1, 0];
    area.at.forEach((at, cell) => {
      const shares = sharesOf(area, cell);
      slot += cell > 0 && area.at[cell - 1] !== at - 1 ? 2 : 1;
      used += sum(shares.map((share) => share.used));
      const [x, y] = [(slot % columns) * pitch, layout.height + LABEL + Math.floor(slot / columns) * pitch];
      layout.squares.push({ x, y, address: at * cell_bytes, bytes: area.bytes[cell] ?? 0, shares });
    });
    const bytes = sum(area.bytes);
    layout.labels.push({ y: layout.height + LABEL - 7, name: area.name, remark: `${format.bytes(bytes)}, ${format.percent(used, bytes)} in use` });
    layout.height += LABEL + Math.ceil((slot + 1) / columns) * pitch;
  }
  return layout;
}

function paint(canvas: HTMLCanvasElement, { map, colours, picked }: Picture, { pitch, height, labels, squares }: Layout): void {
  const [context, colour, unit] = [canvas.getContext("2d"), palette(), devicePixelRatio];
  if (!context) return;
  canvas.style.height = `${height}px`;
  [canvas.width, canvas.height] = [Math.round(canvas.clientWidth * unit), Math.round(height * unit)];
  context.scale(unit, unit);
  context.font = `12px ${colour("sans")}`;
  for (const { y, name, remark } of labels) {
    context.fillStyle = colour("text");
    context.fillText(name, 0, y);
    context.fillStyle = colour("muted");
    context.fillText(remark, context.measureText(name).width + 8, y);
  }
  const side = pitch - 1;
  const pickedColour = colours[picked] === OTHER_SITES ? "text" : (colours[picked] ?? "");
  const pixels = (bytes: number): number => (side * bytes) / map.cell_bytes;
  for (const { x, y, bytes, shares } of squares) {
    let level = 0;
    const layer = (style: string, alpha: number, thickness: number): void => {
      const top = Math.min(side, level + thickness);
      [context.fillStyle, context.globalAlpha] = [colour(style), alpha];
      context.fillRect(x, y + side - top, side, top - level);
      level = top;
    };
    const colourOf = (site: number): string => (picked < 0 ? (colours[site] ?? OTHER_SITES) : site === picked ? pickedColour : "band-other");
    const used = sum(shares.map((share) => share.used));
    // A few bytes may keep a whole page, so they get a pixel however few they are.
    const scale = used === 0 ? 0 : Math.max(1, pixels(used)) / used;
    for (const share of shares) if (share.used > 0) layer(colourOf(share.site), 1, Math.max(share.site === picked && picked >= 0 ? 1 : 0, scale * share.used));
    for (const share of shares) if (share.pinned > 0) layer(colourOf(share.site), PALE, pixels(share.pinned));
    // What nothing pins is only an outline, which no site's colour resembles.
    const spare = pixels(bytes) - level;
    [context.strokeStyle, context.globalAlpha] = [colour("band-other"), 1];
    if (spare >= 1) context.strokeRect(x + 0.5, y + side - level - spare + 0.5, side - 1, spare - 1);
  }
}

export class PageMapCanvas {
  readonly element = h("canvas", { role: "img", tip: "", "aria-label": "The heap's resident pages. The table beside it has their sums" });
  private readonly layoutMemo = remembered<Layout>();
  private readonly paintMemo = remembered<unknown>();
  private picture: Picture | undefined;
  private layout: Layout | undefined;

  constructor() {
    new ResizeObserver(() => requestAnimationFrame(() => this.show(this.picture))).observe(this.element);
    this.element.addEventListener("pointermove", (event) => this.hover(event));
    this.element.addEventListener("pointerleave", hideTooltip);
    this.element.addEventListener("click", (event) => {
      const site = this.ranked(this.squareAt(event))[0]?.site ?? -1;
      go({ pin: site === this.picture?.picked ? "" : (this.picture?.sites[site]?.id ?? "") });
    });
  }

  show(picture: Picture | undefined): void {
    this.picture = picture;
    this.element.hidden = !picture;
    const width = this.element.clientWidth;
    if (!picture || width === 0) return;
    const layout = (this.layout = this.layoutMemo([picture.map, width], () => layOut(picture.map, width)));
    this.paintMemo([layout, picture.picked, picture.colours.join(), document.documentElement.dataset.theme], () => paint(this.element, picture, layout));
  }

  private squareAt({ offsetX, offsetY }: MouseEvent): Square | undefined {
    const isWithin = (offset: number): boolean => offset >= 0 && offset < (this.layout?.pitch ?? 0);
    return this.layout?.squares.find(({ x, y }) => isWithin(offsetX - x) && isWithin(offsetY - y));
  }

  private ranked(square: Square | undefined): Share[] {
    return [...(square?.shares ?? [])].sort((a, b) => b.used + b.pinned - a.used - a.pinned);
  }

  private hover(event: PointerEvent): void {
    const [square, picture] = [this.squareAt(event), this.picture];
    if (!square || !picture) {
      hideTooltip();
      return;
    }
    const line = ({ site, used, pinned }: Share): Child => {
      const words = [used > 0 && `uses ${format.bytes(used)}`, pinned > 0 && `pins ${format.bytes(pinned)}`].filter(Boolean).join(", ");
      return h("div", "line", swatch(picture.colours[site] ?? OTHER_SITES), h("span", "name", picture.sites[site]?.name ?? "Other sites"), h("b", {}, words));
    };
    const free = square.bytes - sum(square.shares.map(({ used }) => used));
    showTooltip(event.clientX, event.clientY,
      h("div", "line title", h("span", "name", `0x${square.address.toString(16)}`), h("b", {}, `${format.bytes(free)} free of ${format.bytes(square.bytes)}`)),
      this.ranked(square).slice(0, TOOLTIP_SITES).map(line));
  }
}
