// An item that has just appeared, moved or changed takes no tap: the finger was meant for what was there.

const GUARD_MS = 600;

const places = new WeakMap();

function guard() {
  for (const element of document.querySelectorAll("[data-steady]")) {
    const { left, top, height } = element.getBoundingClientRect();
    const place = [left, top + scrollY, height].map(Math.round).join() + element.dataset.steady;
    if (places.get(element) !== place) element.animate({ pointerEvents: ["none", "none"] }, GUARD_MS);
    places.set(element, place);
  }
}

/** Call it while rendering. It guards each element with `data-steady`, whose value says what it is about. */
export const guardMoved = () => queueMicrotask(guard);
