// A group and its tracks as a form. The node says which fields there are, and writes them into holon.toml.

import { settle } from "../actions.js";
import { ask } from "../dialogs.js";
import { draw, h } from "../dom.js";
import { draftOf, forgetDraft, setDraft } from "../drafts.js";
import { newKey, view } from "../node.js";
import { button } from "../widgets.js";
import { conditionText, controlOf, isAbout, remarks } from "./group_fields.js";
import { apply, askAndReview, comparison } from "./review.js";

const CLASH = "Somebody else has changed this too. Your version is shown, and would replace theirs.";
const SECTIONS = {
  wakes: ["serves", "rest"],
  may: ["may", "reads", "writes"],
};

const newPart = (kind = "") => ({ origin: `+${newKey()}`, kind, fields: {}, others: [] });

export async function editGroup(as, existing) {
  const key = `group ${as} ${existing ?? ""}`;
  const { sheet: written, layouts, suggestions } = await view("group_form", as, { name: existing });
  const fresh = () => ({
    name: existing ?? "",
    base: written,
    sheet: structuredClone(written) ?? {
      group: { ...newPart(), origin: "" },
      on: [newPart()],
      tracks: [newPart("code")],
    },
  });
  let work = draftOf(key).sheet ? structuredClone(draftOf(key)) : fresh();
  let [findings, newer] = [[], null]; // the paths of findings begin inside the group
  const unfolded = new Set();
  const root = h(".group-form");

  let retitles = []; // each brings the title of an event or a track up to date with its fields

  function changed() {
    setDraft(key, structuredClone(work));
    for (const retitle of retitles) retitle();
  }

  /** For a change of the form's shape. `focus` is the id of the control that then gets the focus. */
  function reshape(change, focus) {
    change();
    changed();
    findings = []; // their positions may no longer hold
    settle();
    render(focus);
  }

  function render(focus) {
    retitles = [];
    const unplaced = new Set(findings);
    const take = (test) => [...unplaced].filter((each) => test(each.path, each) && unplaced.delete(each));
    const context = { changed, reshape, suggestions, take };
    const content = [nameField(take), ...groupSections(context)];
    root.replaceChildren(
      h("div", newer && conflict(), remarks([...unplaced], true)),
      ...content.filter(Boolean),
    );
    const wanted = [...root.querySelectorAll("[data-id]")].find((each) => each.dataset.id === focus);
    wanted?.focus();
  }

  function nameField(take) {
    if (existing) return null;
    const field = { key: "name", label: "Name of the group", type: "word" };
    return controlOf(field, { origin: "", fields: work }, [], { changed, suggestions, take });
  }

  /** It stays as the person left it, but opens to show a finding. */
  function fold(id, summary, content, selector = "details.fold") {
    const ontoggle = (_, element) => unfolded[element.open ? "add" : "delete"](id);
    const element = h(
      selector,
      { ontoggle },
      h("summary", { "data-id": id }, summary),
      h(".stacked", content),
    );
    element.open = unfolded.has(id) || !!element.querySelector(".finding");
    return element;
  }

  function kindMenu(part, label, options, context) {
    const id = `${part.origin} kind`;
    const onchange = (event) => context.reshape(() => (part.kind = event.target.value), id);
    const option = ({ key, label }) => h("option", { value: key, selected: key === part.kind }, label);
    return h("label.field", h("span", label), h("select", { onchange, "data-id": id }, options.map(option)));
  }

  function rareFields(part, fields, control) {
    const rare = fields.filter((each) => each.is_rare);
    const set = rare.filter((each) => part.fields[each.key]).length;
    const others =
      part.others.length > 0 &&
      h(
        "small",
        `It also has ${part.others.join(", ")}. That is kept, and is changed in Edit configuration.`,
      );
    return fold(`${part.origin} more`, set ? `More (${set} set)` : "More", [rare.map(control), others]);
  }

  const kindFields = (layout, part) => layout.kinds.find((each) => each.key === part.kind)?.fields ?? [];
  const usual = (fields) => fields.filter((each) => !each.is_rare);

  function listed(list, what, describe, body, context) {
    const parts = work.sheet[list];
    const tool = (part, label, change, isOff) => {
      const id = `${part.origin} ${label}`;
      const focus = label.startsWith("Remove") ? `add ${list}` : `${list} ${part.origin}`;
      return h(
        "button.small",
        { type: "button", "data-id": id, disabled: isOff, onclick: () => reshape(change, focus) },
        label,
      );
    };
    const item = (part, at) => {
      const move = (by) => () => parts.splice(at + by, 0, ...parts.splice(at, 1));
      const content = body(part, (field) => controlOf(field, part, [list, at], context));
      const tools = h(
        ".tools",
        list === "tracks" && [
          tool(part, "Move up", move(-1), at === 0),
          tool(part, "Move down", move(1), at === parts.length - 1),
        ],
        tool(part, `Remove ${what}`, () => parts.splice(at, 1)),
      );
      const own = remarks(context.take((path) => isAbout(path, [list, at])));
      if (part.origin.startsWith("+")) unfolded.add(`${list} ${part.origin}`);
      const title = () => describe(part, at);
      const box = fold(`${list} ${part.origin}`, title(), [own, content, tools], "details.fold.box");
      retitles.push(() => draw(box.querySelector("summary"), title()));
      return h("li", box);
    };
    const added = newPart(list === "tracks" ? "code" : "");
    const onclick = () => reshape(() => parts.push(added), `${added.origin} ${layouts[list].fields[0].key}`);
    return [
      h("ol.boxes", parts.map(item)),
      remarks(context.take((path) => isAbout(path, [list]))),
      h(".tools", h("button.small", { type: "button", "data-id": `add ${list}`, onclick }, `Add ${what}`)),
    ];
  }

  function groupSections(context) {
    const { group } = work.sheet;
    const control = (field) => controlOf(field, group, [], context);
    const own = (section) =>
      layouts.group.fields.filter((each) => SECTIONS[section].includes(each.key)).map(control);
    const section = (title, ...content) =>
      h("section.stacked", { "aria-label": title }, h("h3", title), content);
    const trigger = (part, control) => [
      usual(layouts.on.fields).map(control),
      rareFields(part, layouts.on.fields, control),
    ];
    const track = (part, control) => {
      const [name, ...common] = layouts.tracks.fields;
      const { kinds } = layouts.tracks;
      const fields = [...kindFields(layouts.tracks, part), ...common];
      return [
        control(name),
        kindMenu(
          part,
          "What it does",
          part.kind ? kinds : [{ key: "", label: "Something else" }, ...kinds],
          context,
        ),
        usual(fields).map(control),
        rareFields(part, fields, control),
      ];
    };
    const trackTitle = ({ fields, kind }, at) => [
      h("strong", `${at + 1}. ${fields.name ?? "New track"}`),
      h("small", layouts.tracks.kinds.find((each) => each.key === kind)?.label),
    ];
    const triggerTitle = ({ fields }) => [
      h("strong", fields.type ?? fields.stream ?? fields.source ?? "An event"),
      h("small", fields.where?.map(conditionText).filter(Boolean).join(", ")),
    ];
    const schedule = kindFields(layouts.group, group);
    return [
      section(
        "What wakes it",
        listed("on", "event", triggerTitle, trigger, context),
        kindMenu(group, "Schedule", [{ key: "", label: "None" }, ...layouts.group.kinds], context),
        usual(schedule).map(control),
        own("wakes"),
      ),
      section(
        "What it may do",
        own("may"),
        rareFields(group, [...schedule, ...layouts.group.fields], control),
      ),
      section("Its tracks, in order", listed("tracks", "track", trackTitle, track, context)),
      existing &&
        h(
          ".tools",
          button("Remove group…", () => removeGroup(as, existing, key), "small"),
        ),
    ];
  }

  function conflict() {
    const reload = async () => {
      newer = null;
      await check(); // the merge that came with the notice lacks whatever has been typed since
      if (!newer) return;
      work = { ...work, base: newer.base, sheet: newer.merged };
      [findings, newer] = [newer.clashes.map((path) => ({ path, text: CLASH })), null];
      changed();
      render();
      reveal();
    };
    const what = newer.base ? "changed" : "removed, so applying would add it again,";
    return h(
      ".conflict.warn",
      { role: "alert" },
      h("p", `This group has been ${what} since you began. Your edits are still here.`),
      button("Reload and keep my edits", reload),
    );
  }

  function reveal() {
    const first = root.querySelector(".conflict, .finding.bad") ?? root.querySelector(".finding");
    const control = first?.closest(".with-remarks, .conflict")?.querySelector("input, textarea, button");
    (control ?? first)?.focus({ preventScroll: true });
    first?.scrollIntoView({ block: "center" });
  }

  async function check() {
    // An event that was never filled in is none, as when only a schedule is to wake the group.
    const filled = work.sheet.on.filter((each) => Object.keys(each.fields).length > 0);
    if (filled.length < work.sheet.on.length) reshape(() => (work.sheet.on = filled));
    const asked = JSON.stringify(work);
    const checked = await view("group_check", as, { name: "", ...work });
    if (asked !== JSON.stringify(work)) return null;
    const group = ["groups", work.name?.trim() ?? ""];
    newer = checked.newer;
    findings = checked.findings.map((each) =>
      isAbout(each.path, group)
        ? { ...each, key: each.path.slice(2).join("."), path: each.path.slice(2) }
        : { ...each, path: [] },
    );
    render();
    if (!checked.after) reveal();
    return checked.after && checked;
  }

  render();
  askAndReview(as, {
    title: existing ? `The group ${existing}` : "A new group",
    key,
    content: root,
    check,
    startAfresh() {
      [work, findings, newer] = [fresh(), [], null];
      render();
    },
  });
}

async function removeGroup(as, name, key) {
  const checked = await view("group_removal", as, { name });
  const follows =
    "Events that wait for it are dropped, and so is all that it has saved. " +
    "A run that has begun goes on to its end.";
  ask({
    title: `Remove the group ${name}?`,
    wide: true,
    content: checked.after
      ? [h("p", follows), comparison(checked)]
      : [h("p", "It cannot be removed until this is changed:"), remarks(checked.findings, true)],
    verb: "Remove group",
    submit:
      checked.after &&
      (async () => {
        await apply(as, checked);
        forgetDraft(key);
        for (const each of document.querySelectorAll("dialog")) each.close();
      }),
  });
}
