// An editor for TOML or code: a plain textarea, over a copy of its lines that shows their numbers and marks.
//
// The copy is invisible, and wraps as the textarea does. It also gives the textarea its height, so the two
// scroll as one.

import { h, withCode } from "../dom.js";

export function sourceEditor(label, onchange) {
  const [copy, note] = [h(".copy", { "aria-hidden": "true" }), h("p.note", { hidden: true })];
  const area = h("textarea", {
    "aria-label": label,
    spellcheck: "false",
    autocapitalize: "off",
    autocorrect: "off",
    autocomplete: "off",
    oninput() {
      follow();
      onchange(area.value);
    },
  });
  let lines = [];

  /** Rows that have not changed stay, so a mark moves with its line. */
  function follow() {
    const [old, rows] = [lines, [...copy.children]];
    lines = area.value.split("\n");
    const shorter = Math.min(old.length, lines.length);
    let [head, tail] = [0, 0];
    while (head < shorter && old[head] === lines[head]) head++;
    while (tail < shorter - head && old.at(-1 - tail) === lines.at(-1 - tail)) tail++;
    for (let at = head; at < Math.max(old.length, lines.length) - tail; at++) {
      const row =
        at < old.length - tail ? rows[at] : copy.insertBefore(h("div"), rows[old.length - tail] ?? null);
      if (at < lines.length - tail) row.textContent = lines[at];
      else row.remove();
    }
    area.scrollTop = 0;
    showNote();
  }

  /** What was found in the caret's line stands just below it. */
  function showNote() {
    const row = copy.children[area.value.slice(0, area.selectionStart).split("\n").length - 1];
    note.hidden = !row?.title || document.activeElement !== area;
    if (note.hidden) return;
    note.className = `note ${row.className}`;
    note.style.top = `${row.offsetTop + row.offsetHeight}px`;
    note.replaceChildren(...withCode(row.title));
  }
  for (const type of ["keyup", "click", "focus", "blur"]) area.addEventListener(type, showNote);
  new ResizeObserver(showNote).observe(copy);

  const element = h(".editor", h(".leaf", copy, area, note));
  return {
    element,
    show(text, name = label) {
      area.value = text;
      area.ariaLabel = name;
      follow();
    },
    /** Each finding has a `line`, a `text` and `is_error`. */
    mark(findings) {
      for (const row of copy.querySelectorAll("[title]")) row.className = row.title = "";
      for (const { line, text, is_error } of findings) {
        const row = copy.children[line - 1];
        if (!row) continue;
        row.title = `${row.title}\n${text}`.trim();
        if (is_error || !row.className) row.className = is_error ? "bad" : "warn";
      }
      area.ariaInvalid = String(findings.some((each) => each.is_error));
      showNote();
    },
    jump(line) {
      const before = lines.slice(0, line - 1).reduce((sum, each) => sum + each.length + 1, 0);
      area.setSelectionRange(before, before);
      area.focus({ preventScroll: true });
      element.scrollIntoView({ block: "nearest" });
      element.scrollTop = (copy.children[line - 1]?.offsetTop ?? 0) - element.clientHeight / 4;
      showNote();
    },
  };
}
