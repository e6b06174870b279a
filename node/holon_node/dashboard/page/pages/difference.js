// Two texts, line by line.

import { h } from "../dom.js";

const CONTEXT = 2;
const COMPARED = 4_000_000; // pairs of lines. Beyond that, all between the first and last change counts as changed

/** Pairs of a sign and a line, by the longest common subsequence. */
function compare(old, fresh) {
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

export function difference(before, after) {
  const lines = compare(before.split(/\r?\n/), after.split("\n"));
  const isNear = (place) =>
    lines.slice(Math.max(0, place - CONTEXT), place + CONTEXT + 1).some(([sign]) => sign !== " ");
  const row = ([sign, line], place) => {
    if (isNear(place)) return h({ "+": "ins", "-": "del", " ": "span" }[sign], `${sign} ${line}`);
    return isNear(place - 1) && h("span.soft", "  ⋯");
  };
  return h("pre.difference", { tabindex: 0 }, lines.map(row));
}
