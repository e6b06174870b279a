// The Controls page: a holon's controls as fields, previewing and saving changes, and the way to a new part.

import { act, toast } from "../actions.js";
import { h } from "../dom.js";
import { may, session, view } from "../node.js";
import { to } from "../route.js";
import { button, empty, heading, holonChips } from "../widgets.js";
import { count } from "../words.js";
import { editsOf } from "./control_edits.js";
import { controlRow, inWords, labelOf } from "./control_fields.js";
import { newPart } from "./new_part.js";
import { connectParts, partnersOf } from "./partners.js";
import { preview } from "./preview.js";

export async function load({ as, made }) {
  const loaded = await view("controls", as, { or_first: !as });
  return { ...loaded, partners: made && may("own") ? await partnersOf(loaded.holon, loaded.name) : null };
}

function showFirstProblem() {
  const row = document.querySelector(".control:has(.bad-text, .clash)");
  row?.scrollIntoView({ block: "center" });
  row?.querySelector("input, select, textarea")?.focus({ preventScroll: true });
}

async function save({ holon, controls }) {
  const [edits, focused] = [editsOf(holon), document.activeElement.id];
  if (!edits.names.length) return;
  const answer = await edits.save();
  if (!document.activeElement.id) document.getElementById(focused)?.focus({ preventScroll: true });
  const saved = controls.filter((each) => Object.hasOwn(answer.saved, each.name));
  const told = saved.map((each) => `${labelOf(each)}: ${inWords(answer.saved[each.name], each.unit)}.`);
  if (saved.length)
    toast(saved.length > 2 ? `Saved ${count(saved.length, "change")}.` : `Saved. ${told.join(" ")}`);
  answer.warnings.forEach((each) => toast(each));
  if (Object.keys(answer.problems).length) showFirstProblem();
}

function saveBar(loaded, edits) {
  const tryOut = async () => {
    if (!(await edits.check())) return showFirstProblem();
    preview(loaded, edits.each("typed"), () => save(loaded));
  };
  return h(
    ".card.unsaved",
    h("strong.grow", `${count(edits.names.length, "change")}, not saved`),
    h(
      ".tools",
      button("Discard", () => edits.names.forEach((each) => edits.drop(each))),
      loaded.has_outputs && button("Preview…", tryOut),
      h("button.primary", "Save"),
    ),
  );
}

function nextSteps({ name, holon, partners: { lacking, connected }, has_outputs }) {
  const step = (title, text, action) => h("li.row", h(".grow", h("strong", title), h("small", text)), action);
  const state = lacking.length
    ? `It is not connected with ${lacking.join(", ")} yet.`
    : connected.length
      ? `It is connected with ${connected.join(", ")}. Parts on another machine need a ticket.`
      : "It has no partner on this machine. Parts on another machine need a ticket.";
  return h(
    "section.card.next",
    h(
      ".spread",
      h("h2", `${name} was made. What comes next`),
      h("a.button", { href: to({ page: "controls", as: holon }) }, "Hide"),
    ),
    h(
      "ol.rows",
      step(
        "Connect it with its partners",
        state,
        button("Connect…", connectParts, lacking.length ? "primary" : ""),
      ),
      has_outputs &&
        step(
          "Check its readings, then arm it",
          "It switches nothing until you arm its outputs.",
          h("a.button", { href: "#/overview" }, "To the Overview"),
        ),
    ),
  );
}

export function render(loaded) {
  const { holon, name, purpose, controls, timezone } = loaded;
  const edits = may("operate") ? editsOf(holon) : null;
  for (const gone of edits?.names.filter((each) => !controls.some((it) => it.name === each)) ?? [])
    queueMicrotask(() => edits.drop(gone));
  const listed = session.me.holons.filter((each) => loaded.holons.includes(each.id));
  const hasTimes = controls.some((each) => each.type === "time" || each.steps.length);
  const advice = may("own")
    ? "A part that is made from a template comes with its own. Begin with New part."
    : "The node's owner can add some.";
  return [
    heading(
      "Controls",
      !edits && "You can look, but not change anything.",
      may("own") && [button("Connect parts…", connectParts), button("New part…", newPart)],
    ),
    holonChips("controls", listed, holon, (each) => edits && editsOf(each.id).names.length),
    loaded.partners && nextSteps(loaded),
    controls.length === 0
      ? h(
          ".card",
          empty(listed.length || loaded.partners ? `${name} has no controls` : "No controls yet", advice),
        )
      : h(
          "form.controls",
          {
            "data-key": holon,
            "aria-label": `Controls of ${name}`,
            onsubmit: (_, form) => act(form, () => save(loaded)),
          },
          h(
            "section.card",
            h(
              "header",
              h("h2", name),
              h("p.soft", purpose),
              hasTimes && h("small", `Times are in ${timezone}.`),
            ),
            h(
              "ul.rows",
              controls.map((each) => controlRow(each, controls, edits)),
            ),
          ),
          edits?.names.length > 0 && saveBar(loaded, edits),
        ),
  ];
}
