import { type Child, fill, h, styled } from "./dom";

const box = h("div", { class: "tooltip", role: "tooltip", hidden: true });
/** The element whose `tip` is shown, and the point that it is shown at. */
let shown: { owner: HTMLElement; at: [number, number] } | undefined;

export function showTooltip(x: number, y: number, ...content: Child[]): void {
  shown = undefined;
  fill(box, content);
  box.hidden = false;
  const [width, height, gap] = [box.offsetWidth, box.offsetHeight, 14];
  const left = x + gap + width < document.documentElement.clientWidth ? x + gap : x - gap - width;
  const top = y + gap + height < innerHeight ? y + gap : y - gap - height;
  styled(box, { left: `${Math.max(4, left)}px`, top: `${Math.max(4, top)}px` });
}

export function hideTooltip(): void {
  shown = undefined;
  box.hidden = true;
}

function showTip(owner: HTMLElement, at: [number, number]): void {
  if (!owner.isConnected || !owner.dataset.tip) hideTooltip();
  else {
    showTooltip(...at, owner.dataset.tip);
    shown = { owner, at };
  }
}

/** Gives the tooltip what its element says now. */
export function refreshTooltip(): void {
  if (shown) showTip(shown.owner, shown.at);
}

/** Gives every element with a `tip` its tooltip, under the pointer or the keyboard's focus. */
export function startTooltips(): void {
  document.body.append(box);
  let timer = 0;
  const offer = ({ target }: Event, place: (owner: Element) => [number, number]): void => {
    const owner = target instanceof Element ? target.closest<HTMLElement>("[data-tip]") : null;
    clearTimeout(timer);
    // What has an empty tip shows and hides a tooltip of its own.
    if (owner && (owner === shown?.owner || (!owner.dataset.tip && !shown))) return;
    hideTooltip();
    if (owner?.dataset.tip) timer = setTimeout(() => showTip(owner, place(owner)), 350);
  };
  addEventListener("pointerover", (event) => offer(event, () => [event.clientX, event.clientY]));
  addEventListener("focusin", (event) => {
    if (!(event.target instanceof HTMLButtonElement && event.target.matches(":focus-visible"))) return;
    offer(event, (owner) => [owner.getBoundingClientRect().left, owner.getBoundingClientRect().bottom - 8]);
  });
  for (const name of ["scroll", "focusout", "pointerdown"]) addEventListener(name, hideTooltip, true);
}
