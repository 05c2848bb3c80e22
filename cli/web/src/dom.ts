// The only way in which elements are made. Strings become text nodes, so no name can become markup.

import { listen, morph } from "./morph";

export type Child = Node | string | null | undefined | false | Child[];
type Attributes = Record<string, string | number | boolean | undefined | ((event: Event) => void)>;

function flatten(children: Child[]): (Node | string)[] {
  return children.flatMap((child) => (Array.isArray(child) ? flatten(child) : child ? [child] : []));
}

/** A function listens for the event of its name. `tip` is a tooltip, and `key` says which thing an element stands for. */
export function h<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  attributes: Attributes | string = {},
  ...children: Child[]
): HTMLElementTagNameMap[Tag] {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(typeof attributes === "string" ? { class: attributes } : attributes)) {
    if (typeof value === "function") listen(element, name, value);
    else if (value === undefined || (value === false && !name.startsWith("aria-"))) continue;
    else element.setAttribute(name === "tip" || name === "key" ? `data-${name}` : name, String(value));
  }
  element.append(...flatten(children));
  return element;
}

/** Changes the content in place. `children` only describe it, so a long-lived element must not be among them. */
export function fill(parent: HTMLElement, ...children: Child[]): void {
  morph(parent, h("div", {}, children));
}

export function keyed(parent: HTMLElement, key: string): HTMLElement | null {
  return parent.querySelector(`[data-key="${CSS.escape(key)}"]`);
}

/** The policy forbids style attributes, but not this. */
export function styled<E extends HTMLElement>(element: E, properties: Record<string, string | number>): E {
  for (const [name, value] of Object.entries(properties)) element.style.setProperty(name, String(value));
  return element;
}

const ICONS = {
  logo: "M2 13h12M2 8h8M2 3h3",
  refresh: "M13.5 8a5.5 5.5 0 1 1-1.8-4.07M13 1.5v3h-3",
  theme: "M13.5 9.5A6 6 0 0 1 6.5 2.5a5.75 5.75 0 1 0 7 7z",
  keys: "M5.75 5.75a2.25 2.25 0 1 1 3.4 1.95C8.4 8.15 8 8.6 8 9.5M8 12.5v.01",
  close: "M4 4l8 8M12 4l-8 8",
  search: "M7 12A5 5 0 1 0 7 2a5 5 0 0 0 0 10zM10.7 10.7L14 14",
  chevron: "M6 4l4 4-4 4",
  warning: "M8 2l6.5 11.5h-13zM8 6.5v3M8 11.5v.01",
  check: "M3 8.5l3.5 3.5L13 4.5",
};

export function icon(name: keyof typeof ICONS): SVGElement {
  const make = (tag: string): SVGElement => document.createElementNS("http://www.w3.org/2000/svg", tag);
  const [svg, path] = [make("svg"), make("path")];
  path.setAttribute("d", ICONS[name]);
  svg.setAttribute("viewBox", "0 0 16 16");
  svg.setAttribute("aria-hidden", "true");
  svg.classList.add("icon", `icon-${name}`);
  svg.append(path);
  return svg;
}
