// Editing a holon.toml and its tracks' files as text.
//
// The draft holds the configuration that it was begun on. While another is in force, nothing can be applied
// until the two changes have been merged.

import { settle } from "../actions.js";
import { draw, h } from "../dom.js";
import { draftOf, setDraft } from "../drafts.js";
import { read, session, view } from "../node.js";
import { button } from "../widgets.js";
import { count } from "../words.js";
import { MAIN, areSame, byName, differences, linesOf } from "./difference.js";
import { merge } from "./merging.js";
import { askAndReview, findingText } from "./review.js";
import { sourceEditor } from "./source.js";

const PAUSE_MS = 900; // in the typing, after which it is checked

export async function editConfiguration(as) {
  const key = `configuration ${as}`;
  let inForce = await read("config", as).then(({ text, files }) => ({ text, files }));
  let base = draftOf(key).base ?? inForce;
  let edits = new Map(draftOf(key).edits); // the text of each file that differs from the base
  let [open, found, timer] = [MAIN, { findings: [] }, null];
  let [named, version] = [Object.keys(base.files), 0];

  const textOf = (name) => edits.get(name) ?? byName(base).get(name) ?? "";
  const isStale = () => !areSame(base, inForce);
  const editor = sourceEditor(MAIN, (text) => {
    change(open, text);
    clearTimeout(timer);
    timer = setTimeout(checkQuietly, PAUSE_MS);
  });
  const [notice, chooser, list] = [
    h("div"),
    h("div"),
    h("ul.findings", { "aria-label": "Errors and warnings" }),
  ];

  function change(name, text) {
    if (text === linesOf(byName(base).get(name) ?? "").join("\n")) edits.delete(name);
    else edits.set(name, text);
    version++;
    setDraft(key, edits.size ? { base, edits: [...edits] } : {});
  }

  function showFile(name) {
    open = name;
    editor.show(textOf(name), name);
    showFindings();
  }

  function jump({ file, line }) {
    if ((file ?? MAIN) !== open) showFile(file ?? MAIN);
    editor.jump(line ?? 1);
  }

  function showFindings() {
    const row = (each) => {
      const place = [each.file, each.line && `line ${each.line}`].filter(Boolean).join(", ");
      const label = h("strong", `${each.is_error ? "Error" : "Warning"}${place && ` in ${place}`}`);
      const attributes = { type: "button", class: each.is_error ? "bad" : "warn", onclick: () => jump(each) };
      return h("li", h("button.finding", attributes, h("span", label, " ", findingText(each))));
    };
    draw(list, found.findings.map(row), found.more > 0 && h("li.soft", `And ${count(found.more, "other")}.`));
    editor.mark(found.findings.filter((each) => (each.file ?? MAIN) === open));
    const names = [...new Set([MAIN, ...named, ...edits.keys(), open])];
    const select = h(
      "select",
      { onchange: (event) => showFile(event.target.value) },
      names.map((name) => h("option", { value: name }, name, edits.has(name) && " (edited)")),
    );
    draw(chooser, names.length > 1 && h("label.file-choice", "File", select));
    if (names.length > 1) chooser.querySelector("select").value = open;
  }

  /** Resolves to null if the text has changed before the answer. */
  async function check() {
    clearTimeout(timer);
    const asked = version;
    const files = Object.fromEntries([...edits].filter(([name]) => name !== MAIN));
    const checked = await view("config_check", as, { text: textOf(MAIN), files });
    if (asked !== version) return null;
    [found, inForce, named] = [checked, checked.before, checked.named ?? named];
    if (isStale() && !edits.size) {
      startAfresh();
      return null;
    }
    showFindings();
    if (!isStale()) clearNotice();
    else if (!notice.firstChild) offerReload();
    return checked;
  }

  // Whatever stands in the way is said when the person asks for the check.
  const checkQuietly = () => dialog.open && check().catch(() => {});

  function clearNotice() {
    notice.replaceChildren();
    working.hidden = false;
  }

  function offerReload() {
    draw(
      notice,
      h(
        ".conflict.warn",
        { role: "alert" },
        h("p", "The configuration has been changed since you began. Your edits are still here."),
        h("details", h("summary", "What was changed"), differences(base, inForce)),
        button("Reload and keep my edits", reload),
      ),
    );
  }

  function reload() {
    const [theirs, was] = [inForce, byName(base)];
    const merged = [...edits].map(([name, text]) => {
      const old = was.get(name) ?? "";
      return [name, merge(old, text, byName(theirs).get(name) ?? old)];
    });
    const clashes = merged.flatMap(([name, pieces]) =>
      pieces.filter((each) => each.mine).map((each) => [name, each]),
    );
    // One at a time. Nothing changes until the last is settled, so closing the form here loses nothing.
    const next = () => {
      settle();
      const [name, clash] = clashes.find(([, each]) => !each.chosen) ?? [];
      if (clash) {
        working.hidden = true;
        notice.replaceChildren(clashChoice(name, clash, next));
        return notice.firstChild.focus();
      }
      clearNotice();
      [base, edits] = [theirs, new Map()];
      for (const [name, pieces] of merged)
        change(name, pieces.flatMap((each) => each.chosen ?? each).join("\n"));
      showFile(open);
      dialog.querySelector(".buttons .primary").focus();
      checkQuietly();
    };
    next();
  }

  function startAfresh() {
    [base, edits, found] = [inForce, new Map(), { findings: [] }];
    version++;
    clearNotice();
    showFile(MAIN);
    checkQuietly();
  }

  const working = h(".working", chooser, editor.element, list);
  const dialog = askAndReview(as, {
    title: `Configuration of ${session.me.holons.find((each) => each.id === as)?.name}`,
    key,
    content: [notice, working],
    startAfresh,
    async check() {
      const checked = await check();
      if (!checked) return null;
      if (isStale()) notice.querySelector("button").focus();
      else if (!checked.after) jump(checked.findings[0]);
      else return checked;
      return null;
    },
  });
  showFile(MAIN);
  if (isStale()) offerReload();
  checkQuietly();
}

function clashChoice(name, clash, next) {
  const side = (title, lines) => [
    h("h3.eyebrow", title),
    h("pre.changes", h("span", lines.join("\n") || "(nothing)")),
  ];
  const choose = (label, lines) =>
    button(label, () => {
      clash.chosen = lines;
      next();
    });
  return h(
    ".conflict.warn",
    { tabindex: -1, role: "group", "aria-label": "A clash" },
    h("p", `You both changed the same place in ${name}.`),
    side("Yours", clash.mine),
    side("Theirs, which is in force", clash.theirs),
    h(
      ".tools",
      choose("Keep mine", clash.mine),
      choose("Take theirs", clash.theirs),
      choose("Keep both", [...clash.theirs, ...clash.mine]),
    ),
  );
}
