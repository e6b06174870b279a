// Doing what a person asked, once, and telling them how it went.

import { h, withCode } from "./dom.js";
import { reload } from "./route.js";

const TOAST_MS = 7000;
const SETTLE_MS = 600; // longer than the gap in a slow double click

export function toast(text, tone = "") {
  const element = h(".toast", { class: tone, onclick: () => element.remove() }, withCode(text));
  const shown = document.getElementById("toasts");
  [...shown.children].find((each) => each.isEqualNode(element))?.remove();
  shown.append(element);
  setTimeout(() => element.remove(), TOAST_MS);
}

export const explained = (error) => withCode(`${error.message} ${error.fix ?? ""}`.trim());

let settled = null;

/** Buttons take no taps for a moment, since an action may put another button under the same finger. */
export function settle() {
  document.body.classList.add("settling");
  clearTimeout(settled);
  settled = setTimeout(() => document.body.classList.remove("settling"), SETTLE_MS);
}

/** One at a time for each control, until the page shows what came of it. */
export async function act(control, work) {
  if (control.ariaBusy) return;
  control.ariaBusy = "true";
  settle();
  try {
    await work();
  } catch (error) {
    toast(`${error.message} ${error.fix ?? ""}`, "bad");
  } finally {
    settle();
    // A form holds what is typed next, and has nothing to repeat once it is empty or closed.
    if (control instanceof HTMLFormElement) control.ariaBusy = null;
    await reload();
    if (!control.isConnected && control instanceof HTMLButtonElement) settle();
    control.ariaBusy = null;
  }
}

// A key that is held down would press each button that gets the focus in turn.
addEventListener("keydown", (event) => {
  if (event.repeat && event.key === "Enter" && event.target.matches("button, input")) event.preventDefault();
});
