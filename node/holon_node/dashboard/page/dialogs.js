// Forms and their fields.

import { act, explained } from "./actions.js";
import { draw, h } from "./dom.js";
import { forgetDraft, hasDraft } from "./drafts.js";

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

/** A drop-down list, for more options than `choice` has room for. */
export function menu(name, label, options, chosen) {
  const option = ([value, words]) => h("option", { value, selected: value === chosen }, words);
  return h("label.field", h("span", label), h("select", { name }, options.map(option)));
}

/**
 * A form over the page. It stays open if `submit` fails or returns true. What was typed is kept until `submit`
 * succeeds, however the form is closed. `about` tells apart two forms of one page that have the same title.
 * `key` names the draft outright, for a form that opens from several addresses.
 */
export function ask({ title, about = "", key, content, verb, style = "primary", submit, wide }) {
  const draft = submit && (key ?? `${location.hash} ${title} ${about}`);
  const complaint = h("p.complaint", { role: "alert" });
  const onsubmit = (_, form) =>
    act(form, async () => {
      draw(complaint);
      const given = new FormData(form);
      // The form may close on the answer, and would take along whatever had been typed since.
      const fields = [...form.querySelectorAll("input:read-write, textarea:read-write")];
      for (const each of fields) each.readOnly = true;
      try {
        if ((await submit(Object.fromEntries(given), given, form)) === true) return;
        forgetDraft(draft);
        dialog.close();
      } catch (error) {
        if (!dialog.open) throw error;
        draw(complaint, explained(error));
        complaint.scrollIntoView({ block: "nearest" });
      } finally {
        for (const each of fields) each.readOnly = false;
      }
    });
  const startAfresh = () => {
    forgetDraft(draft);
    form.reset();
    form.querySelector("[name]")?.dispatchEvent(new Event("input", { bubbles: true }));
    forgetDraft(draft);
    kept.remove();
    form.querySelector("[name]")?.focus();
  };
  const kept = h(
    "p.spread.soft",
    "What you typed before is still here.",
    h("button.small", { type: "button", onclick: startAfresh }, "Start afresh"),
  );
  const close = h("button", { type: "button", onclick: () => dialog.close() }, submit ? "Cancel" : "Close");
  const buttons = h(".buttons", close, submit && h("button", { class: style }, verb));
  const form = h(
    "form",
    { onsubmit, "data-draft": draft },
    h("h2", title),
    content,
    hasDraft(draft) && kept,
    complaint,
    buttons,
  );
  const dialog = h("dialog", { "aria-label": title, class: wide && "wide" }, form);
  dialog.addEventListener("close", () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}
