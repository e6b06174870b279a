// A holon's events, newest first, and any one of them with its causes and consequences.

import { h } from "../dom.js";
import { call, may, session, view } from "../node.js";
import { go, to } from "../route.js";
import { headline, said } from "../sentences.js";
import { back, button, chips, data, empty, facts, heading, holonChips, pill, section } from "../widgets.js";
import { clock, day, moment, plain } from "../words.js";
import { showTranscript } from "./transcript.js";

const KINDS = {
  Notable: { routine: false },
  Alerts: { stream: "alerts" },
  Tasks: { stream: "tasks" },
  Messages: { stream: "messages" },
  Outputs: { stream: "outputs" },
  Readings: { stream: "readings" },
  Runs: { stream: "runs" },
  Everything: {},
};
const OUTCOMES = {
  ran: ["Ran", "good"],
  waiting: ["Waiting", "warn"],
  skipped: ["Skipped"],
  ignored: ["Not for it"],
  unknown: ["Unknown"],
};

export async function load({ as, kind = "Notable", words = "", before, event }) {
  const holons = session.me.holons.toSorted((a, b) => b.groups - a.groups);
  as ??= holons[0].id;
  if (event) return { as, holons, story: await view("story", as, { seq: Number(event) }) };
  return {
    as,
    holons,
    kind,
    page: await view("history", as, { ...KINDS[kind], words, before: before && Number(before) }),
  };
}

const tone = ({ streams }) =>
  streams.includes("alerts")
    ? "bad"
    : streams.includes("outputs")
      ? "water"
      : streams.includes("tasks")
        ? "good"
        : "";

function author({ source, data }) {
  if (source.startsWith("did:")) return source === data.peer ? data.name : `the peer …${source.slice(-8)}`;
  return source.startsWith("person:") ? source.slice(7) : `the ${source.replace(":", " ")}`;
}

function list(where, events) {
  const row = (event, place) => [
    day(event.time) !== (place && day(events[place - 1].time)) && h("li.day", day(event.time)),
    h(
      "li",
      { "data-key": event.seq },
      h(
        "a.row.event",
        { href: to({ ...where, event: event.seq }) },
        h("span.dot", { class: tone(event) }),
        h(".grow", h("span", headline(event)), said(event) && h("small.clamp", said(event))),
        h("small.figure", clock(event.time, true)),
      ),
    ),
  ];
  return h("ul.card.rows", events.map(row));
}

function trail(where, events, chosen) {
  const step = (event) =>
    h(
      "li",
      { class: event === chosen && "chosen" },
      h("a", { href: to({ ...where, event: event.seq }) }, headline(event)),
      h("small", clock(event.time, true)),
      said(event) && h("p.soft.clamp", said(event)),
    );
  return h("ol.trail", events.map(step));
}

function story(where, { causes, consequences, groups }, holons) {
  const [first, event] = [causes[0], causes.at(-1)];
  const { holon, their_event, event: earlier } = first.cause ?? {};
  const isHere = holons.some((each) => each.id === holon);
  const origin = their_event
    ? isHere
      ? h(
          "a",
          { href: to({ page: "history", as: holon, event: their_event }) },
          `Follow it into the history of ${author(first)}`,
        )
      : `Before that, event ${their_event} in the history of ${author(first)}.`
    : earlier && "What came before is no longer kept, or is too far back.";
  const reaction = ({ group, outcome, reason }) =>
    h("li.row", h(".grow", h("strong", plain(group)), h("small", reason)), pill(...OUTCOMES[outcome]));
  const { peer, ...details } = event.data;
  const openTranscript = async () => {
    const id = details.run ?? details.asked ?? event.seq; // a call outside any run goes by its request
    await showTranscript(where.as, id, await call("run.transcript", where.as, { id }));
  };
  return [
    back({ ...where, event: null }, "History"),
    heading(headline(event), `${moment(event.time)}, by ${author(event)}`),
    h(
      ".columns",
      h(
        "div",
        section(
          "Why it happened",
          h(".card.padded", origin && h("p.soft", origin), trail(where, causes, event)),
        ),
        consequences.length > 0 && section("What came of it", h(".card.padded", trail(where, consequences))),
      ),
      h(
        "div",
        section(
          "Details",
          h(
            ".card.padded",
            facts([
              ["Event", `${event.seq}, ${event.type}`],
              ["Streams", event.streams.join(", ")],
            ]),
            data(details),
            may("own") &&
              event.type.startsWith("agent.") &&
              details.record &&
              button("Transcript…", openTranscript),
            !may("own") && h("small", "Private details are shown to owners only."),
          ),
        ),
        groups.length > 0 && section("What the groups made of it", h("ul.card.rows", groups.map(reaction))),
      ),
    ),
  ];
}

export function render({ as, holons, kind, page, story: told }, given) {
  const where = { ...given, as };
  if (told) return story(where, told, holons);
  const onsubmit = (_, form) => go({ ...where, before: null, words: form.elements.words.value.trim() });
  const search = h(
    "form.search",
    { role: "search", onsubmit },
    h("input", {
      type: "search",
      name: "words",
      value: where.words,
      placeholder: "Find words",
      "aria-label": "Find words",
    }),
    h("button", "Find"),
  );
  const kinds = Object.keys(KINDS).map((each) => ({
    text: each,
    where: { ...where, kind: each, before: null },
    isChosen: each === kind,
  }));
  const nothing = page.before
    ? empty("Nothing in this stretch", "There is more to look through, further back.")
    : empty("Nothing matches", "Try “Everything”, or fewer words.");
  return [
    heading("History", "Choose an event to follow it to its causes.", search),
    h(".spread", holonChips("history", holons, as), chips("Kind", kinds)),
    page.events.length ? list(where, page.events) : h(".card", nothing),
    h(
      ".tools.paging",
      where.before && h("a.button", { href: to({ ...where, before: null }) }, "Newest"),
      page.before && h("a.button", { href: to({ ...where, before: page.before }) }, "Earlier"),
    ),
  ];
}
