// The reader's place: focus, selected text, scroll offsets, and a button that is being pressed.

const scrolled = new Set<Element>();
let pressed = false;
let sought: (() => Element | null | undefined) | undefined;
const waiting = new Set<() => void>();

function release(): void {
  if (!pressed) return;
  pressed = false;
  // The click comes after the release.
  setTimeout(() => {
    const actions = [...waiting];
    waiting.clear();
    actions.forEach(whenReleased);
  });
}

export function watchPlace(): void {
  addEventListener("scroll", ({ target }) => target instanceof Element && scrolled.add(target), true);
  // A reader who has moved on is not taken back.
  for (const name of ["wheel", "pointerdown", "keydown"]) addEventListener(name, () => (sought = undefined), { capture: true, passive: true });
  // An open menu swallows the release.
  addEventListener("pointerdown", ({ button, target }) => (pressed = button === 0 && !(target instanceof HTMLSelectElement)), true);
  addEventListener("pointermove", ({ buttons }) => buttons === 0 && release(), true);
  for (const name of ["pointerup", "pointercancel", "contextmenu", "keydown"]) addEventListener(name, release, true);
  addEventListener("blur", release);
}

/** Rows that change places between a press and its release would take the click with them. */
export function whenReleased(action: () => void): void {
  if (pressed) waiting.add(action);
  else action();
}

function selectionIn(parent: Element): (() => void) | undefined {
  const selection = getSelection();
  const { anchorNode, anchorOffset = 0, focusNode, focusOffset = 0 } = selection ?? {};
  if (!selection || selection.isCollapsed || !anchorNode || !focusNode || !(parent.contains(anchorNode) || parent.contains(focusNode))) return undefined;
  const within = (node: Node, offset: number): number => Math.min(offset, node.nodeValue?.length ?? node.childNodes.length);
  return () => {
    if (!anchorNode.isConnected || !focusNode.isConnected) return;
    selection.setBaseAndExtent(anchorNode, within(anchorNode, anchorOffset), focusNode, within(focusNode, focusOffset));
  };
}

/** An element that moves among its siblings loses focus, selection and scroll offsets. This gives them back. */
export function keepingPlace(parent: Element, change: () => void): void {
  for (const element of scrolled) if (!element.isConnected) scrolled.delete(element);
  const offsets = [...scrolled].filter((element) => element !== parent && parent.contains(element))
    .map((element) => ({ element, left: element.scrollLeft, top: element.scrollTop }));
  const [focused, select] = [document.activeElement, selectionIn(parent)];
  change();
  if (focused instanceof HTMLElement && focused !== document.activeElement) focused.focus({ preventScroll: true });
  select?.();
  for (const { element, left, top } of offsets) if (element.scrollLeft !== left || element.scrollTop !== top) element.scrollTo(left, top);
}

/** Brings an element into view after the first drawing in which `find` finds it. */
export function reveal(find: () => Element | null | undefined): void {
  sought = find;
}

export function revealSought(): void {
  const element = sought?.();
  if (!element) return;
  sought = undefined;
  element.scrollIntoView({ block: "nearest" });
}
