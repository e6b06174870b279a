// Two texts, line by line.

import { h } from "../dom.js";

const CONTEXT = 2;
// Pairs of lines. Beyond that, all between the first and the last change counts as changed.
const COMPARED = 4_000_000;

/** Pairs of a sign and a line, by the longest common subsequence. */
export function compare(old, fresh) {
  let [head, tail] = [0, 0];
  const shorter = Math.min(old.length, fresh.length);
  while (head < shorter && old[head] === fresh[head]) head++;
  while (tail < shorter - head && old.at(-1 - tail) === fresh.at(-1 - tail)) tail++;
  const [a, b] = [old.slice(head, old.length - tail), fresh.slice(head, fresh.length - tail)];
  const isSmall = a.length * b.length <= COMPARED;
  const common = isSmall && Array.from({ length: a.length + 1 }, () => new Uint16Array(b.length + 1));
  for (let i = a.length - 1; isSmall && i >= 0; i--) {
    for (let j = b.length - 1; j >= 0; j--) {
      common[i][j] = a[i] === b[j] ? common[i + 1][j + 1] + 1 : Math.max(common[i + 1][j], common[i][j + 1]);
    }
  }
  const lines = old.slice(0, head).map((line) => [" ", line]);
  for (let i = 0, j = 0; i < a.length || j < b.length;) {
    if (a[i] === b[j]) (lines.push([" ", a[i++]]), j++);
    else if (j === b.length || (i < a.length && (!isSmall || common[i + 1][j] >= common[i][j + 1])))
      lines.push(["-", a[i++]]);
    else lines.push(["+", b[j++]]);
  }
  return [...lines, ...old.slice(old.length - tail).map((line) => [" ", line])];
}

export const linesOf = (text) => text.split(/\r\n?|\n/);

function difference(name, before, after) {
  const lines = compare(before === undefined ? [] : linesOf(before), linesOf(after));
  const isNear = (place) =>
    lines.slice(Math.max(0, place - CONTEXT), place + CONTEXT + 1).some(([sign]) => sign !== " ");
  const row = ([sign, line], place) => {
    if (isNear(place)) return h({ "+": "ins", "-": "del", " ": "span" }[sign], `${sign} ${line}`);
    return isNear(place - 1) && h("span.soft", "  ⋯");
  };
  return h("div", h("h3.eyebrow", name), h("pre.changes", lines.map(row)));
}

/** Of two configurations, each with its `text` and its tracks' `files`. */
export function differences(before, after) {
  const [old, fresh] = [before, after].map(byName);
  return [
    ...[...fresh].map(([name, text]) => old.get(name) !== text && difference(name, old.get(name), text)),
    ...[...old.keys()].map(
      (name) => !fresh.has(name) && h("p.soft", `No track runs ${name} any more, so it goes.`),
    ),
  ].filter(Boolean);
}

export const MAIN = "holon.toml";
export const byName = ({ text, files }) =>
  new Map([...Object.entries({ [MAIN]: text, ...files })]).set(MAIN, text);

export function areSame(one, other) {
  const [these, those] = [one, other].map(byName);
  return these.size === those.size && [...these].every(([name, text]) => those.get(name) === text);
}
