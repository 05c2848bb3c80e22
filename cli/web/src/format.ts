// Numbers as people read them, rounded as in the CLI's own reports.

import type { Figure } from "./data";

const GROUPED = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });

export function count(value: number): string {
  return GROUPED.format(value || 0).replace("-", "−");
}

export function counted(value: number, noun: string): string {
  return `${count(value)} ${noun}${value === 1 ? "" : noun.endsWith("s") ? "es" : "s"}`;
}

export function bytes(value: number): string {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
  let [scaled, unit] = [Math.abs(value), 0];
  for (; scaled >= 1023.5 && unit < units.length - 1; unit++) scaled /= 1024;
  return `${value < 0 ? "−" : ""}${scaled.toFixed(unit > 0 && scaled < 99.95 ? 1 : 0)} ${units[unit] ?? ""}`;
}

export function amount(figure: Figure, value: number, signed = figure.signed): string {
  return (signed && value > 0 ? "+" : "") + (figure.bytes ? bytes(value) : count(value));
}

export function exact(figure: Figure, value: number): string {
  return figure.bytes ? counted(value, "byte") : count(value);
}

/** Never rounded to nothing or to everything. */
export function percent(part: number, whole: number): string {
  if (part === 0 || whole === 0) return "0%";
  const share = (100 * part) / whole;
  if (Math.abs(share) < 0.1) return "<0.1%";
  return share > 99.9 && part < whole ? ">99.9%" : `${share.toFixed(share >= 100 ? 0 : 1)}%`.replace("-", "−");
}

export function relativeChange(base: number, value: number): string {
  if (base === value) return "";
  return base === 0 ? "from zero" : (value > base ? "+" : "−") + percent(Math.abs(value - base), Math.abs(base));
}

export function duration(microseconds: number): string {
  const seconds = microseconds / 1e6;
  const short = (value: number, decimals: number): string => String(Number(value.toFixed(decimals)));
  if (seconds < 1) return `${microseconds < 9950 ? short(microseconds / 1000, 1) : Math.floor(microseconds / 1000)} ms`;
  if (seconds < 600) return `${short(seconds, seconds < 100 ? 2 : 1)} s`;
  if (seconds < 7200) return `${Math.floor(seconds / 60)} min ${Math.floor(seconds % 60)} s`;
  return `${Math.floor(seconds / 3600)} h ${Math.floor((seconds / 60) % 60)} min`;
}

/** As `--since` and `--at` take it. */
export function moment(microseconds: number): string {
  return `${Math.round(microseconds / 1000) / 1000}s`;
}

export function baseName(path: string): string {
  return path.slice(path.lastIndexOf("/") + 1);
}

export function capitalized(text: string): string {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/** A short word that stands for a text, as in a URL. */
export function digest(text: string): string {
  let hash = 0x811c9dc5;
  for (let at = 0; at < text.length; at++) hash = Math.imul(hash ^ text.charCodeAt(at), 0x01000193);
  return (hash >>> 1).toString(36);
}
