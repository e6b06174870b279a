// The controls of a group's form, one for each type of field, each with what the check found in it.

import { h, withCode } from "../dom.js";
import { findingText } from "./review.js";
import { sourceEditor } from "./source.js";

const TESTS = {
  is: "is",
  not: "is not",
  below: "is below",
  above: "is above",
  at_most: "is at most",
  at_least: "is at least",
  one_of: "is one of",
  contains: "contains",
  starts_with: "starts with",
  exists: "exists (yes or no)",
  same_as: "is the same as",
};
const LITERAL = { autocomplete: "off", autocapitalize: "off", spellcheck: "false" };

let lastId = 0;

export const conditionText = ({ path, test, value }) => path && `${path} ${TESTS[test] ?? test} ${value}`;

export const isAbout = (path, start) => start.every((key, at) => path[at] === key);

export function remarks(findings, withKeys = false) {
  const remark = (each) =>
    h(
      "p.finding",
      { class: each.is_error ? "bad" : "warn", tabindex: -1 },
      withKeys ? findingText(each) : withCode(each.text),
    );
  return findings.length > 0 && h(".found", { id: `remarks-${++lastId}` }, findings.map(remark));
}

function suggested(attributes, values) {
  const list = values && `suggestions-${++lastId}`;
  return [
    h("input", { ...LITERAL, ...attributes, list }),
    list &&
      h(
        "datalist",
        { id: list },
        values.map((value) => h("option", { value })),
      ),
  ];
}

function conditions({ key, label }, part, { changed, reshape, suggestions }) {
  const [rows, id] = [part.fields[key] ?? [], `${part.origin} ${key}`];
  const put = (others) => (others.length ? (part.fields[key] = others) : delete part.fields[key]);
  const row = (condition, at) => {
    const bound = (name, words) => ({
      "aria-label": `${words} of condition ${at + 1}`,
      "data-id": `${id} ${at} ${name}`,
      oninput(event) {
        condition[name] = event.target.value;
        changed();
      },
    });
    const input = (name, words) =>
      suggested(
        { ...bound(name, words), value: condition[name], placeholder: words },
        key.endsWith("where") && suggestions[name],
      );
    const option = ([value, words]) => h("option", { value, selected: value === condition.test }, words);
    const onclick = () => reshape(() => put(rows.toSpliced(at, 1)), id);
    return h(
      ".condition",
      input("path", "Field"),
      h("select", bound("test", "Test"), Object.entries(TESTS).map(option)),
      input("value", "Value"),
      h("button.quiet.round", { type: "button", "aria-label": `Remove condition ${at + 1}`, onclick }, "✕"),
    );
  };
  const add = () =>
    reshape(() => put([...rows, { path: "", test: "is", value: "" }]), `${id} ${rows.length} path`);
  const hint = key.endsWith("where")
    ? "A field of the event's data, like sensor or value."
    : "A path like event.data.value, or look.short for a track's value.";
  return h(
    "fieldset.field",
    h("legend", label),
    rows.map(row),
    rows.length > 0 && h("small", `${hint} A value may be settings.NAME.`),
    h(".tools", h("button.small", { type: "button", "data-id": id, onclick: add }, "Add condition")),
  );
}

/** `place` is the path of `part` inside the group. `take` hands out each finding once. */
export function controlOf(field, part, place, context) {
  const { key, label, type, hint } = field;
  const path = [...place, ...key.split(".")];
  // What is wrong with a whole table, such as `schedule`, stands at its first field.
  const isHere = (other) => isAbout(other, path) || (other.length > place.length && isAbout(path, other));
  // A line of a track's file is reported at the file's name.
  const isInCode = (other) => type === "code" && (isHere(other) || isAbout(other, [...place, "file"]));
  const found = context.take((other, each) => (each.line_of_code ? isInCode(other) : isHere(other)));
  const said = remarks(found);
  const set = (value) => {
    if (value) part.fields[key] = value;
    else delete part.fields[key];
    context.changed();
  };
  const value = part.fields[key] ?? "";
  const attributes = {
    "data-id": `${part.origin} ${key}`,
    "aria-invalid": found.some((each) => each.is_error) && "true",
    "aria-describedby": said && said.id,
    oninput: (event) => set(event.target.value),
  };
  const labelled = (input) => [h("label.field", h("span", label), input), hint && h("small", hint)];
  const controls = {
    conditions: () => conditions(field, part, context),
    prose: () => labelled(h("textarea", { ...attributes, rows: 3 }, value)),
    grants: () =>
      labelled(
        h("textarea", { ...LITERAL, ...attributes, rows: Math.min(8, value.split("\n").length + 1) }, value),
      ),
    "yes-no": () =>
      h(
        "label.option",
        h("input", {
          ...attributes,
          type: "checkbox",
          checked: !!value,
          oninput: (event) => set(event.target.checked ? "yes" : ""),
        }),
        label,
      ),
    code() {
      const editor = sourceEditor(label, set);
      editor.show(value);
      editor.mark(found.map((each) => ({ ...each, line: each.line_of_code })));
      return [h(".field", h("span", label), editor.element), h("small", hint)];
    },
    word: () =>
      labelled(suggested({ ...attributes, value }, key.endsWith("type") && context.suggestions.type)),
  };
  return h(".with-remarks", (controls[type] ?? controls.word)(), said);
}
