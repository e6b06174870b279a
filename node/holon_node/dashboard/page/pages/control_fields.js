// One control: its field or its steps, how the node reads what was typed, and who changed it last.

import { h, withCode } from "../dom.js";
import { icon } from "../icons.js";
import { ago, capital, plain } from "../words.js";
import { isSame, writtenOf } from "./control_edits.js";

const STEPS = 48;
const EXAMPLES = { duration: "Like 45 min", time: "Like 06:30" };
const STEP_PARTS = ["from", "value", "ramp"];

const isReference = (part) => part?.constructor === Object;
const isSteps = (value) => Array.isArray(value) && value.some(isReference);
const asText = (value) => (Array.isArray(value) ? value.join("\n") : String(value ?? ""));

export const labelOf = (control) => control.label || capital(plain(control.name));

export function inWords(value, unit = "") {
  if (value == null) return "not set";
  if (isSteps(value))
    return value.map((each) => `${inWords(each.value, unit)} from ${inWords(each.from)}`).join(", ");
  if (isReference(value)) return plain(value.setting);
  if (typeof value === "boolean") return value ? "yes" : "no";
  if (Array.isArray(value)) return value.join(", ") || "none";
  return value === "" ? "nothing" : `${value}${unit && `\u00a0${unit}`}`;
}

function options(control, value, attributes, onvalue) {
  const choices = control.choices.length ? control.choices : [true, false];
  const isOffered = (each) => choices.some((choice) => isSame(choice, each));
  // A choice may be written in another form than its value, such as "5 min" for "5m".
  const written = [control.optional ? [null] : [], [control.value, value].filter((each) => !isOffered(each))];
  const all = [...new Set([...written.flat(), ...choices])];
  const option = (each) => h("option", { selected: each === value }, capital(inWords(each, control.unit)));
  return h("select", { ...attributes, oninput: (_, it) => onvalue(all[it.selectedIndex]) }, all.map(option));
}

function ticks(control, value, attributes, onvalue) {
  const oninput = (_, group) =>
    onvalue(control.choices.filter((_, place) => group.querySelectorAll("input")[place].checked));
  const tick = (each) =>
    h("label.option", h("input", { type: "checkbox", checked: value?.includes(each) }), String(each));
  const named = { "aria-label": labelOf(control), ...attributes };
  return h(".options", { ...named, role: "group", oninput }, control.choices.map(tick));
}

function items(text, before) {
  const hasCommas = before?.some((each) => each.includes(","));
  return text
    .split(hasCommas ? "\n" : /[\n,]/)
    .map((each) => each.trim())
    .filter(Boolean);
}

/** A number is text too, which the node reads: a browser's number field turns 1,5 into 15. */
function entry(control, value, attributes, onvalue) {
  const { type, unit, range } = control;
  if (type === "list" && control.choices.length) return ticks(control, value, attributes, onvalue);
  if (type === "yes-no" || control.choices.length) return options(control, value, attributes, onvalue);
  const placeholder = control.optional ? "Not set" : EXAMPLES[type];
  if (type === "list" || (type === "text" && /\n|.{40}/.test(asText(control.value)))) {
    const read = (text) => (type === "list" ? items(text, control.value) : text);
    const oninput = (_, it) => onvalue(control.optional && !it.value ? null : read(it.value));
    return h("textarea", { ...attributes, rows: 3, placeholder, oninput }, asText(value));
  }
  // A phone's decimal keys have no minus sign.
  const isPositive = ["number", "whole"].includes(type) && range?.[0] >= 0;
  const input = h("input", {
    ...attributes,
    value: asText(value),
    placeholder,
    inputmode: isPositive && "decimal",
    autocomplete: "off",
    autocapitalize: "off",
    oninput: (_, it) => onvalue(it.value),
  });
  return h("span.amount", input, unit && h("span", unit));
}

/** A part of a step that another setting gives. */
function given(part, all) {
  const other = all.find((each) => each.name === part.setting);
  if (!other) return h("span.given", h("small", "Set by the owner"));
  return h("span.given", capital(inWords(other.value, other.unit)), h("small.clamp", labelOf(other)));
}

function stepsTable(control, steps, all, change) {
  const hasRamps = ["number", "whole", "duration"].includes(control.type) && !control.choices.length;
  const isShown = (key) => key !== "ramp" || (hasRamps && (change || steps.some((each) => each.ramp)));
  const parts = STEP_PARTS.filter(isShown);
  const headings = { from: "From", value: "Value", ramp: "Reached over" };
  const cell = (step, place, key) => {
    const kind = { from: { type: "time" }, value: control, ramp: { type: "ramp" } }[key];
    if (isReference(step[key])) return given(step[key], all);
    if (!change) return h("span.given", step[key] == null ? "At once" : inWords(step[key], kind.unit));
    const attributes = { "aria-label": `${labelOf(control)}, step ${place + 1}: ${headings[key]}` };
    const onvalue = (value) => change(steps.with(place, { ...step, [key]: value }));
    return entry({ choices: [], ...kind, optional: false }, step[key], attributes, onvalue);
  };
  const remove = (place) => {
    const onclick = () => change(steps.length > 1 ? steps.toSpliced(place, 1) : steps[0].value, 0);
    const disabled = steps.length === 1 && isReference(steps[0].value);
    const label = `${labelOf(control)}: remove step ${place + 1}`;
    return h("button.round.quiet", { type: "button", "aria-label": label, onclick, disabled }, "✕");
  };
  const add = () => change([...steps, { from: "", value: control.value }], steps.length);
  return h(
    ".control-steps",
    { style: { "--parts": parts.length }, class: change && "changeable" },
    h(
      ".control-step",
      { "aria-hidden": Boolean(change) && "true" },
      parts.map((key) => h("small", headings[key])),
    ),
    steps.map((step, place) =>
      h(
        ".control-step",
        parts.map((key) => cell(step, place, key)),
        change && remove(place),
      ),
    ),
    change &&
      h(
        ".tools",
        steps.length < STEPS && h("button.small", { type: "button", onclick: add }, "Add a step"),
        h("button.quiet", { type: "button", onclick: () => change(control.value, 0) }, "Use one value"),
      ),
  );
}

function facts(control) {
  const { range, unit, changed, steps, value, type, choices } = control;
  return [
    steps.length > 0 && `Now ${inWords(value, unit)}.`,
    range && `From ${range[0]} to ${typeof range[1] === "number" ? inWords(range[1], unit) : range[1]}.`,
    type === "list" && !choices.length && "One on each line.",
    changed && `Changed by ${changed.by}, ${ago(changed.time)}.`,
  ]
    .filter(Boolean)
    .join(" ");
}

function remarks(control, edits) {
  const [edit, written, { problem, value }] = [
    edits.of(control.name),
    writtenOf(control),
    edits.remark(control.name),
  ];
  if (!edit) return null;
  const present = inWords(written, control.unit);
  if (!isSame(edit.seen, written) && !isSame(value, written)) {
    const answer = (label, onclick) => h("button.small", { type: "button", onclick }, label);
    return h(
      ".clash.warn",
      h("p", `While you were editing, ${control.changed?.by ?? "somebody"} changed this to ${present}.`),
      h(
        ".tools",
        answer("Keep mine", () => edits.keepOver(control)),
        answer("Take theirs", () => edits.drop(control.name)),
      ),
    );
  }
  if (problem) return h("p.bad-text", withCode(problem));
  const wanted = value === undefined ? "" : ` Saving makes it ${inWords(value, control.unit)}.`;
  return h("p.soft", isSame(value, written) ? `It is ${present} already.` : `It is ${present}.${wanted}`);
}

/** With no `edits`, it is only shown. */
export function controlRow(control, all, edits) {
  const { name } = control;
  const [written, edit, id] = [writtenOf(control), edits?.of(name), `control-${name}`];
  const value = edit ? edit.typed : written;
  // Steps that only combine other controls are changed there.
  const isCombined = isSteps(written) && written.every((step) => Object.values(step).every(isReference));
  const change = (typed, focusOnStep) => {
    edits.type(
      control,
      typed,
      isSteps(typed) || isSteps(written) ? undefined : asText(typed) === asText(written),
    );
    if (focusOnStep === undefined) return;
    edits.drawAnew(name);
    const row = document.getElementById(`${id}-row`);
    (row.querySelectorAll(".control-step")[focusOnStep + 1] ?? row).querySelector("input, select")?.focus();
  };
  const hasField = edits && !isSteps(value);
  const mayVary = hasField && !["time", "text", "list"].includes(control.type) && value != null;
  const vary = () =>
    change(
      ["06:00", "20:00"].map((from) => ({ from, value })),
      0,
    );
  const attributes = {
    id,
    "aria-describedby": `${id}-facts ${id}-remarks`,
    "aria-invalid": Boolean(edit && edits.remark(name).problem) && "true",
  };
  const varyLabel = `${labelOf(control)}: vary by the time of day`;
  return h(
    "li.control",
    { id: `${id}-row`, "data-key": edits?.drawingKey(control) ?? name, class: edit && "edited" },
    h(
      ".grow",
      hasField ? h("label", { for: id }, labelOf(control)) : h("span", labelOf(control)),
      h("small", { id: `${id}-facts` }, facts(control)),
    ),
    isSteps(value)
      ? stepsTable(control, value, all, edits && !isCombined && change)
      : h(
          ".control-entry",
          edits
            ? entry(control, value, attributes, change)
            : h("strong.said", capital(inWords(value, control.unit))),
          mayVary &&
            h(
              "button.round.quiet",
              { type: "button", "aria-label": varyLabel, title: "Vary by the time of day", onclick: vary },
              icon("history"),
            ),
        ),
    h(".control-remarks", { id: `${id}-remarks`, role: "status" }, edits && remarks(control, edits)),
  );
}
