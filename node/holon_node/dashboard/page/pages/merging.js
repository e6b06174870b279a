// Merges two people's changes to one text. It goes by lines, since a draft need not be valid TOML or Python.

import { compare, linesOf } from "./difference.js";

/** Each stretch of the base that a side replaced, with the lines that it put there. */
function edits(base, side, who) {
  const found = [];
  let [at, open] = [0, null];
  for (const [sign, line] of compare(base, side)) {
    if (sign === " ") open = null;
    else if (!open) found.push((open = { who, from: at, to: at, lines: [] }));
    if (sign === "+") open.lines.push(line);
    else at++;
    if (sign === "-") open.to = at;
  }
  // Line by line where they pair up, so that a clash in one does not take its neighbours along.
  return found.flatMap(({ from, to, lines }, place) =>
    lines.length === to - from
      ? lines.map((line, at) => ({ who, from: from + at, to: from + at + 1, lines: [line] }))
      : found[place],
  );
}

/** The merged text in pieces. Each is a list of lines, or `{ mine, theirs }` where the two clash. */
export function merge(...texts) {
  const [base, mine, theirs] = texts.map(linesOf);
  const all = [...edits(base, mine, "mine"), ...edits(base, theirs, "theirs")];
  const stretches = [];
  for (const edit of all.sort((a, b) => a.from - b.from || a.to - b.to)) {
    const last = stretches.at(-1);
    // Two insertions at one place clash too, because nothing says which comes first.
    if (last && (edit.from < last.to || edit.to === last.from)) {
      last.edits.push(edit);
      last.to = Math.max(last.to, edit.to);
    } else stretches.push({ from: edit.from, to: edit.to, edits: [edit] });
  }
  const pieces = stretches.flatMap((stretch, place) => {
    const [mine, theirs] = ["mine", "theirs"].map((who) => version(base, stretch, who));
    const isAgreed = JSON.stringify(mine) === JSON.stringify(theirs);
    const settled = (isAgreed || stretch.edits.length === 1) && version(base, stretch, stretch.edits[0].who);
    return [base.slice(stretches[place - 1]?.to ?? 0, stretch.from), settled || { mine, theirs }];
  });
  return [...pieces, base.slice(stretches.at(-1)?.to ?? 0)];
}

function version(base, { from, to, edits }, who) {
  const own = edits.filter((each) => each.who === who);
  const changed = own.flatMap((each, place) => [
    ...base.slice(own[place - 1]?.to ?? from, each.from),
    ...each.lines,
  ]);
  return [...changed, ...base.slice(own.at(-1)?.to ?? from, to)];
}
