import { type Child, fill, h, styled } from "./dom";

const box = h("div", { class: "tooltip", role: "tooltip", hidden: true });

export function showTooltip(x: number, y: number, ...content: Child[]): void {
  fill(box, content);
  box.hidden = false;
  const [width, height, gap] = [box.offsetWidth, box.offsetHeight, 14];
  const left = x + gap + width < document.documentElement.clientWidth ? x + gap : x - gap - width;
  const top = y + gap + height < innerHeight ? y + gap : y - gap - height;
  styled(box, { left: `${Math.max(4, left)}px`, top: `${Math.max(4, top)}px` });
}

export function hideTooltip(): void {
  box.hidden = true;
}

/** Gives every element with a `tip` its tooltip, under the pointer or the keyboard's focus. */
export function startTooltips(): void {
  document.body.append(box);
  let timer = 0;
  const offer = ({ target }: Event, place: (owner: Element) => [number, number]): void => {
    clearTimeout(timer);
    hideTooltip();
    const owner = target instanceof Element ? target.closest<HTMLElement>("[data-tip]") : null;
    if (!owner?.dataset.tip) return;
    timer = setTimeout(() => {
      if (owner.isConnected) showTooltip(...place(owner), owner.dataset.tip);
    }, 350);
  };
  addEventListener("pointerover", (event) => offer(event, () => [event.clientX, event.clientY]));
  addEventListener("focusin", (event) => {
    if (!(event.target instanceof HTMLButtonElement && event.target.matches(":focus-visible"))) return;
    offer(event, (owner) => [owner.getBoundingClientRect().left, owner.getBoundingClientRect().bottom - 8]);
  });
  for (const name of ["scroll", "focusout", "pointerdown"]) addEventListener(name, hideTooltip, true);
}
