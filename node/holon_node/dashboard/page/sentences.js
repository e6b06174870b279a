// An event in one sentence, from the template that its type declares in the node (see core/event_types.py).

import { session } from "./node.js";
import { capital, number, plain, span } from "./words.js";

const FORMATS = {
  verb: (operation) => session.sentences.verbs[operation] ?? plain(operation),
  number,
  span,
  state: (value) => (typeof value === "number" ? `to ${value} %` : value),
  title: (name) => capital(plain(name)),
  words: plain,
};

/** Values are put in last and in one pass, so nothing that somebody wrote is ever read as a template. */
function fill(template, data) {
  return template
    .replace(/\[(.*?\{(\w+).*?)\]/g, (_, part, field) => (data[field] ? part : ""))
    .replace(/\{(\w+):?(\w*)\}/g, (_, field, format) => (FORMATS[format] ?? String)(data[field]));
}

export function headline({ type, data, source }) {
  const { templates } = session.sentences;
  if (Object.hasOwn(templates, type)) return fill(templates[type][source === data.peer ? 1 : 0], data);
  const subject = data.output ?? data.group ?? data.holder ?? data.name;
  return capital(plain(type)) + (typeof subject === "string" ? `: ${subject}` : "");
}

/** What somebody said in it, if anything. */
export function said({ type, data }) {
  if (type === "run.waiting") return "";
  return [data.goal, data.text, data.result?.text ?? data.result]
    .filter((each) => each && typeof each === "string")
    .join(" · ");
}
