// The part of a form that a peer's schema decides: a field for each input of its skill, or of a result.

import { choice, field } from "../dialogs.js";
import { h } from "../dom.js";
import { view } from "../node.js";

const FIELDS = 24;
const CHOICES = 12;

// A peer wrote the schema, so any part of it may have any type. The node checks the input against it.
const isObject = (value) => value?.constructor === Object;
const text = (value) => (typeof value === "string" ? value : undefined);

/** What a property comes to, through a local reference or an alternative of null. */
function resolved(property, root, depth = 0) {
  if (!isObject(property) || depth > 4) return {};
  const alternatives =
    Array.isArray(property.anyOf) && property.anyOf.filter((each) => each?.type !== "null");
  const inner = text(property.$ref)?.startsWith("#/$defs/")
    ? root.$defs?.[property.$ref.slice(8)]
    : alternatives?.length === 1 && alternatives[0];
  return inner ? { ...resolved(inner, root, depth + 1), ...property } : property;
}

/** The inputs, the required ones first. Null if the schema is not a short list of named values. */
function inputsOf(schema) {
  if (!isObject(schema?.properties) || Object.keys(schema.properties).length > FIELDS) return null;
  const required = Array.isArray(schema.required) ? schema.required.filter(text).slice(0, FIELDS) : [];
  return [...new Set([...required, ...Object.keys(schema.properties)])].map((name, place) => {
    const shape = resolved(schema.properties[name], schema);
    const options = shape.type === "boolean" ? [true, false] : shape.enum;
    return {
      name,
      shape,
      id: `input ${place}`,
      required: required.includes(name),
      options: Array.isArray(options) && options.length <= CHOICES && options,
    };
  });
}

const inWords = (value) =>
  typeof value === "boolean" ? (value ? "Yes" : "No") : (text(value) ?? JSON.stringify(value));

function inputField({ id, name, shape, required, options }) {
  const label = `${text(shape.title) ?? name}${required ? "" : " (optional)"}`;
  if (options) {
    const listed = options.map((each) => [JSON.stringify(each), inWords(each)]);
    return choice(id, label, listed, JSON.stringify(shape.default));
  }
  const placeholder = shape.default == null ? undefined : inWords(shape.default);
  const common = { required, placeholder, hint: text(shape.description) };
  // A number is text too, which the node reads: an English browser's number field turns 1,5 into 15.
  if (["string", "integer", "number"].includes(shape.type)) return field(id, label, common);
  return field(id, `${label}, as JSON`, { ...common, lines: 2 });
}

export function skillFields(skill) {
  if (!skill) return null;
  const inputs = inputsOf(skill.input_schema);
  const hint = skill.input_schema && `It must fit ${JSON.stringify(skill.input_schema).slice(0, 500)}`;
  return h(
    ".field-group",
    { "data-key": `${skill.peer} ${skill.domain}` },
    skill.description &&
      h(".field", h("span", `${skill.name} says`), h("blockquote.said", skill.description)),
    inputs ? inputs.map(inputField) : field("input", "Input, as JSON (optional)", { lines: 2, hint }),
  );
}

function parsed(name, typed) {
  try {
    return JSON.parse(typed);
  } catch {
    throw new Error(`${name} is not JSON. Write it like {"litres": 40}, [1, 2] or "text".`);
  }
}

export async function inputFrom(as, skill, given) {
  const inputs = inputsOf(skill?.input_schema);
  if (!inputs) return given.input?.trim() ? parsed("The input", given.input) : null;
  return valuesFrom(as, inputs, given);
}

const isText = (schema) => schema == null || schema.type === "string";
const isNumber = (schema) => ["integer", "number"].includes(schema.type);

export function resultFields(schema) {
  const inputs = inputsOf(schema);
  if (inputs) return inputs.map(inputField);
  if (isText(schema)) return field("result", "The result", { lines: 3 });
  if (isNumber(schema)) return field("result", "The result, as a number", { required: true });
  const hint = `It must fit ${JSON.stringify(schema).slice(0, 500)}`;
  return field("result", "The result, as JSON", { lines: 3, hint, required: true });
}

export async function resultFrom(as, schema, given) {
  const [inputs, name] = [inputsOf(schema), "The result"];
  if (inputs) return valuesFrom(as, inputs, given);
  if (isText(schema)) return given.result;
  if (!isNumber(schema)) return parsed(name, given.result);
  return view("number", as, { name, text: given.result, whole: schema.type === "integer" });
}

async function valuesFrom(as, inputs, given) {
  const value = ({ id, name, shape, options }) => {
    if (!options && shape.type === "string") return given[id];
    return !options && ["integer", "number"].includes(shape.type)
      ? view("number", as, { name, text: given[id], whole: shape.type === "integer" })
      : parsed(name, given[id]);
  };
  const entries = inputs.filter(({ id }) => given[id]).map(async (each) => [each.name, await value(each)]);
  return Object.fromEntries(await Promise.all(entries));
}
