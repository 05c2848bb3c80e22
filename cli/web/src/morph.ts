// Makes what is on the screen like a fresh description of it, and keeps the elements that the two have in common.

import morphdom from "morphdom";
import { keepingPlace } from "./place";

type Listener = (event: Event) => void;

const listeners = new WeakMap<EventTarget, Map<string, Listener>>();
const identities = new WeakMap<Node, string>();

function dispatch(this: EventTarget, event: Event): void {
  listeners.get(this)?.get(event.type)?.(event);
}

/** The listener lasts until the element is made like another. */
export function listen(element: Element, name: string, listener: Listener): void {
  listeners.set(element, (listeners.get(element) ?? new Map<string, Listener>()).set(name, listener));
  element.addEventListener(name, dispatch);
}

/** An element is known by its parent, its tag, and its key or else its first class. Equals are counted. */
function identify(parent: Element, path: string): void {
  const seen = new Map<string, number>();
  for (let child = parent.firstElementChild; child; child = child.nextElementSibling) {
    const kind = `${child.tagName} ${child.getAttribute("data-key") ?? child.classList[0] ?? ""}`;
    const earlier = seen.get(kind) ?? 0;
    const identity = `${path}\0${earlier} ${kind}`;
    seen.set(kind, earlier + 1);
    identities.set(child, identity);
    identify(child, identity);
  }
}

function prepare(shown: HTMLElement, wanted: HTMLElement): boolean {
  listeners.delete(shown);
  for (const [name, listener] of listeners.get(wanted) ?? []) listen(shown, name, listener);
  // The policy forbids setting the style attribute, which is left alone once the two agree.
  if (shown.getAttribute("style") !== wanted.getAttribute("style")) shown.style.cssText = wanted.style.cssText;
  if (shown instanceof HTMLDetailsElement) wanted.toggleAttribute("open", shown.open);
  return true;
}

export function morph(parent: HTMLElement, description: HTMLElement): void {
  identify(description, "");
  keepingPlace(parent, () => {
    morphdom(parent, description, { childrenOnly: true, getNodeKey: (node) => identities.get(node), onBeforeElUpdated: prepare });
  });
}
