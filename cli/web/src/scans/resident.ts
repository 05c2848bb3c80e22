// Resident memory: its parts over time, and at a scan its owners, the map of the heap's pages and what would lower it.

import { type Child, fill, h } from "../dom";
import * as format from "../format";
import { sum } from "../model/numbers";
import type { Scene } from "../model/scene";
import { matcher } from "../model/stacks";
import { go } from "../state";
import { type View, arrowKeys, link, meter, swatch } from "../views/parts";
import type { PageSite, ResidentScan } from "./data";
import { OTHER_SITES, PageMapCanvas } from "./page-map";
import { heading, openSite, size } from "./parts";
import { RssChart } from "./rss-chart";
import type { Scanner } from "./scanner";
import { canScan, historyOf, residentScanOf } from "./scope";

/** The colours for sites that have none in the timeline. */
const SPARE_COLOURS = 6;
/** A site is listed if it uses or pins this share of the map. */
const NOTABLE = 0.001;

function weight(site: PageSite): number {
  return site.resident_bytes + (site.overhead_bytes ?? 0) + site.pinned_bytes;
}

function leastWeight(sites: PageSite[]): number {
  return NOTABLE * sum(sites.map(weight));
}

function coloursOf({ bands }: Scene, sites: PageSite[]): string[] {
  let spare = 0;
  const colour = ({ id }: PageSite): string => bands?.colours.get(id) ?? (spare < SPARE_COLOURS ? `map-${spare++}` : OTHER_SITES);
  return sites.map((site) => (weight(site) >= leastWeight(sites) ? colour(site) : OTHER_SITES));
}

function siteTable({ sites }: ResidentScan, colours: string[], picked: number, search: string): Child {
  const matches = matcher(search);
  const listed = sites.filter((site, at) => at === picked || (search ? matches(site.name) || matches(site.place) : weight(site) >= leastWeight(sites)));
  const row = (site: PageSite, at: number): Child => listed.includes(site) &&
    h("tr", { key: site.id, tabindex: site === listed[0] ? 0 : -1, "aria-selected": at === picked, click: () => go({ pin: at === picked ? "" : site.id }) },
      h("td", { class: "function", tip: `${site.name} ${site.place}\n${format.counted(site.blocks, "block")}` },
        swatch(colours[at]), h("span", "name", site.name), h("span", "place", site.place)),
      h("td", "number", size("resident_bytes", site.resident_bytes)),
      h("td", "number", site.overhead_bytes !== null && size("overhead_bytes", site.overhead_bytes)),
      h("td", "number", size("pinned_bytes", site.pinned_bytes)));
  const chosen = sites[picked];
  return sites.length > 0 && [
    h("table", "page-sites",
      h("thead", {}, h("tr", {}, h("th", {}, "Site"), heading("Live", "Its live bytes that are resident"), heading("Overhead", "Their headers and rounding"),
        heading("Pinned", "Free bytes on its pages, and free pages right below its blocks"))),
      h("tbody", {}, sites.map(row))),
    h("p", "note", chosen ? link("Open this site", () => openSite(chosen.id, "pinned_bytes")) : "Choose a site to see only its pages."),
  ];
}

function savingTable({ savings }: ResidentScan): Child {
  const row = ([name, how, bytes]: ResidentScan["savings"][number]): HTMLElement =>
    h("tr", { key: how }, h("td", "number", size("bytes", bytes)), h("td", "advice", h("b", {}, name), `: ${how}`));
  return savings.length > 0 && h("table", "savings",
    h("thead", {}, h("tr", {}, h("th", { colspan: 2 }, `What would lower it${savings.length > 1 ? ", each by itself" : ""}`))), h("tbody", {}, savings.map(row)));
}

function ownerTable({ owners, swapped_bytes }: ResidentScan): Child {
  const total = sum(owners.map(([, bytes]) => bytes));
  const row = ([name, bytes]: [string, number]): Child => bytes > 0 &&
    h("tr", { key: name }, h("td", "function", name), h("td", "number", size("bytes", bytes)), h("td", "share", meter(bytes, total), h("span", {}, format.percent(bytes, total))));
  return [
    h("table", "page-owners", h("thead", {}, h("tr", {}, h("th", { colspan: 3 }, "All resident memory, by owner"))),
      h("tbody", {}, [...owners].sort((a, b) => b[1] - a[1]).map(row))),
    swapped_bytes > 0 && h("p", "note", `${format.bytes(swapped_bytes)} more is swapped out.`),
  ];
}

function mapKey({ sheet }: Scene, { map }: ResidentScan): Child {
  if (!map) return sheet.heap === "malloc" ? "Only the largest processes have a map; choose this one with --process." : "The map is of the heap malloc.";
  const pages = map.cell_bytes / map.page_bytes;
  return [
    h("span", {}, `A square is ${pages === 1 ? "a page" : `${pages} pages`}, ${format.bytes(map.cell_bytes)}`),
    h("span", {}, swatch("muted"), "live"), h("span", "pale", swatch("muted"), "free, pinned by that site"), h("span", "spare", swatch(), "free, not pinned"),
  ];
}

function whyNoScan(scene: Scene): string {
  if (canScan(scene)) return "A scan shows who owns each resident page, and which blocks keep free memory from the kernel.";
  if (scene.sheet.scans?.resident.scans.length) return "The page has no scan of this process.";
  return "The map of the heap's pages needs a scan: record with tracker run --scan, or use tracker ctl PID scan.";
}

export function hasResident(scene: Scene): boolean {
  return scene.sheet.scans?.resident.histories.some(({ times_us }) => times_us.length > 0) === true || residentScanOf(scene) !== undefined;
}

export class Resident implements View {
  private readonly chart = new RssChart();
  private readonly top = h("div");
  private readonly key = h("p", "note map-key");
  private readonly map = new PageMapCanvas();
  private readonly tables = h("div", "tables");
  private readonly pages = h("div", "pages", h("div", "map", this.key, this.map.element), this.tables);
  readonly element = h("div", "scan-view resident", this.chart.element, this.top, this.pages);

  constructor(private readonly scanner: Scanner) {
    arrowKeys(this.tables);
  }

  update(scene: Scene): void {
    const [scan, processes] = [residentScanOf(scene), scene.sheet.run?.processes ?? []];
    const scans = scan ? [scan] : [];
    this.chart.update(scene);
    const title = scan && [size("rss_bytes", sum(scan.owners.map(([, bytes]) => bytes))), " resident", processes.length > 1 && ` in ${processes[scan.process]?.label ?? ""}`];
    fill(this.top,
      !historyOf(scene) && h("p", "note controls", "Only the largest processes have their RSS over time in the page; choose this one with --process."),
      h("div", "controls", title ? h("h3", {}, title) : h("span", "note", whyNoScan(scene)), h("span", "spacer"), this.scanner.controls(scene, scans)),
      h("div", "scan-notices", this.scanner.notices(scene, scans)));
    this.pages.hidden = !scan;
    if (!scan) return;
    const { map, sites } = scan;
    const [colours, picked] = [coloursOf(scene, sites), sites.findIndex(({ id }) => id === scene.state.pin)];
    fill(this.key, mapKey(scene, scan));
    fill(this.tables, siteTable(scan, colours, picked, scene.state.search), savingTable(scan), ownerTable(scan));
    this.map.show(map ? { map, sites, colours, picked } : undefined);
  }
}
