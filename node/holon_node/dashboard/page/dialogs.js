// Asking a person something, and telling them how it went.

import { draw, h } from "./dom.js";
import { reload } from "./route.js";

const TOAST_MS = 7000;

export function toast(text, tone = "") {
  const element = h(".toast", { class: tone, onclick: () => element.remove() }, text);
  document.getElementById("toasts").append(element);
  setTimeout(() => element.remove(), TOAST_MS);
}

const explained = (error) => `${error.message} ${error.fix ?? ""}`.replaceAll("`", "");

/** One at a time for each control, so that a second tap repeats nothing. */
export async function act(control, work, complain = (text) => toast(text, "bad")) {
  if (control.ariaBusy) return;
  control.ariaBusy = "true";
  try {
    await work();
  } catch (error) {
    complain(explained(error));
  } finally {
    control.ariaBusy = null;
    reload();
  }
}

export function field(name, label, { hint, lines, ...attributes } = {}) {
  const { value, ...rest } = attributes;
  const input = lines
    ? h("textarea", { name, rows: lines, ...rest }, value)
    : h("input", { name, autocomplete: "off", ...attributes });
  return h("label.field", h("span", label), input, hint && h("small", hint));
}

/** `options` are pairs of a value and its words. `chosen` is one value, or a list for check boxes. */
export function choice(name, label, options, chosen) {
  const type = Array.isArray(chosen) ? "checkbox" : "radio";
  const option = ([value, words]) =>
    h("label.option", h("input", { type, name, value, checked: [chosen].flat().includes(value) }), words);
  return h("fieldset.field", h("legend", label), h(".options", options.map(option)));
}

/** A form over the page. It stays, with what was typed, if `submit` fails or returns true. */
export function ask({ title, content, verb, style = "primary", submit, wide }) {
  const complaint = h("p.complaint", { role: "alert" });
  const onsubmit = (_, form) => {
    const work = async () => {
      draw(complaint);
      const given = new FormData(form);
      if ((await submit(Object.fromEntries(given), given, form)) !== true) dialog.close();
    };
    act(form, work, (text) => draw(complaint, text));
  };
  const close = h("button", { type: "button", onclick: () => dialog.close() }, submit ? "Cancel" : "Close");
  const buttons = h(".buttons", close, submit && h("button", { class: style }, verb));
  const dialog = h(
    "dialog",
    { "aria-label": title, class: wide && "wide" },
    h("form", { onsubmit }, h("h2", title), content, complaint, buttons),
  );
  dialog.addEventListener("close", () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
}
