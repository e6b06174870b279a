// A holon's events, newest first, and any one of them with its causes and consequences.

import { h } from "../dom.js";
import { busiestHolon, may, read, session, view } from "../node.js";
import { go, route, to } from "../route.js";
import { back, button, chips, data, empty, facts, heading, pill, section } from "../widgets.js";
import { capital, clock, day, moment, number, plain } from "../words.js";
import { later, search } from "./history_search.js";
import { worded } from "./lines.js";
import { showTranscript } from "./transcript.js";

const KINDS = {
  Notable: { routine: false },
  Alerts: { stream: "alerts" },
  Decisions: { stream: "decisions" },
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

/** The midnight that ends a day like "2026-05-01" on this device. */
function endOf(date) {
  const end = new Date(`${date}T00:00`);
  end.setDate(end.getDate() + 1);
  return Number.isNaN(end.getTime()) ? undefined : end.toISOString();
}

export async function load({ as, kind, words = "", before, date, event }) {
  const { holons } = session.me;
  as ??= busiestHolon();
  if (event) return { as, holons, story: await view("story", as, { seq: Number(event) }) };
  if (!Object.hasOwn(KINDS, kind)) kind = words ? "Everything" : "Notable";
  const from = before ? { before: Number(before) } : { until: date && endOf(date) };
  return { as, holons, kind, found: await search(as, { ...KINDS[kind], words, ...from }) };
}

const tone = ({ streams }) =>
  streams.includes("alerts")
    ? "bad"
    : streams.includes("outputs")
      ? "water"
      : streams.includes("tasks")
        ? "good"
        : "";

function author({ acted, source, data }) {
  if (acted) return acted;
  if (source.startsWith("did:")) return `by ${(source === data.peer && data.name) || "a peer"}`;
  return `by the ${source.replace(":", " ")}`;
}

/** The task or the chat that an event belongs to, if this login may open it. */
function conversation(as, { type, task, data, seq }) {
  if (!may("own") && as !== session.me.id) return null;
  if (task) return ["Task", to({ page: "inbox", as, task })];
  return (
    type.startsWith("message.") && data.peer && ["Chat", to({ page: "inbox", as, chat: data.peer, at: seq })]
  );
}

/** A headline may name the person already. */
function byWhom({ author, acted, headline, type }) {
  const isNamed = type.endsWith(".acted") || headline.endsWith(` by ${author}`);
  return acted && !isNamed && ` ${acted}`;
}

function list(where, events) {
  const row = (event, place) => {
    const [label, href] = conversation(where.as, event) || [];
    return [
      day(event.time) !== (place && day(events[place - 1].time)) && h("li.day", day(event.time)),
      h(
        "li.line",
        { "data-key": event.seq },
        h(
          "a.row.event",
          { href: to({ ...where, event: event.seq }) },
          h("span.dot", { class: tone(event) }),
          h(
            ".grow",
            h("span", worded(event.headline), h("span.soft", byWhom(event))),
            event.said && h("small.clamp", worded(event.said)),
          ),
          h("small.figure", clock(event.time, true)),
        ),
        href && h("a.aside", { href }, label),
      ),
    ];
  };
  return h("ul.card.rows", events.map(row));
}

function trail(where, events, chosen) {
  const step = (event) =>
    h(
      "li",
      { class: event === chosen && "chosen" },
      h(
        "a.step",
        { href: to({ ...where, event: event.seq }) },
        h("span", worded(event.headline), h("span.soft", byWhom(event)), h("small", clock(event.time, true))),
        event.said && h("span.soft.clamp", worded(event.said)),
      ),
    );
  return h("ol.trail", events.map(step));
}

function story(where, { causes, consequences, searched_to, groups, readings }, holons) {
  const [first, event] = [causes[0], causes.at(-1)];
  const { holon, their_event, event: earlier } = first.cause ?? {};
  const here = holons.find((each) => each.id === holon);
  const origin = their_event
    ? here
      ? h(
          "a",
          { href: to({ page: "history", as: holon, event: their_event }) },
          `Follow it into the history of ${here.name}`,
        )
      : "What came before is in the history of the peer that sent it."
    : earlier && "What came before is no longer kept, or is too far back.";
  const [label, href] = conversation(where.as, event) || [];
  const reading = ({ sensor, value, unit }) => [
    capital(plain(sensor)),
    value == null ? "no reading" : `${number(value)} ${unit}`,
  ];
  const reaction = ({ group, outcome, reason }) =>
    h(
      "li.row",
      h(".grow", h("strong", plain(group)), h("small", capital(reason))),
      pill(...OUTCOMES[outcome]),
    );
  const { peer, ...details } = event.data;
  if (event.author && details.by === "owner") details.by = event.author; // who used the owner's rights
  const openTranscript = async () => {
    const id = details.run ?? details.asked ?? event.seq; // a call outside any run goes by its request
    await showTranscript(where.as, id, await read("run.transcript", where.as, { id }));
  };
  return [
    back({ ...where, event: null }, "History"),
    heading(
      worded(event.headline),
      `${moment(event.time)}, ${author(event)}`,
      href && h("a.button", { href }, `Open the ${label.toLowerCase()}`),
    ),
    h(
      ".columns",
      h(
        "div",
        section(
          "Why it happened",
          h(".card.padded", origin && h("p.soft", origin), trail(where, causes, event)),
        ),
        readings.length > 0 && section("What it had read", h(".card.padded", facts(readings.map(reading)))),
        consequences.length > 0 &&
          section(
            "What came of it",
            h(
              ".card.padded",
              trail(where, consequences),
              searched_to && h("small", "More may have come later."),
            ),
          ),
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

function finder(where) {
  const find = (_, form) => {
    const { words, date } = form.elements;
    // A field that is reset follows its attribute again, and so the browser's Back button.
    [words.defaultValue, date.defaultValue] = [words.value.trim(), date.value];
    form.reset();
    go({ ...where, before: null, words: words.value, date: date.value });
  };
  const words = { type: "search", name: "words", value: where.words, maxlength: 200 };
  return h(
    "form.finder",
    { role: "search", onsubmit: find },
    h("label.field", h("span", "Find words"), h("input", words)),
    h(
      "label.field",
      h("span", "On or before"),
      h("input", { type: "date", name: "date", value: where.date }),
    ),
    h("button", "Find"),
  );
}

function progress({ events, before, reached, isBusy, error }, { words, date }, kind) {
  const so = reached && `Looked back to ${day(reached).replace("Today", "today")}, ${clock(reached)}.`;
  if (error) return h("p.bad-text", `${error.message} `, so);
  if (isBusy) return h("p.soft", "Looking further back… ", so);
  if (events.length) return !before && words && h("p.soft", "Nothing earlier matches.");
  if (before) return h(".card", empty("Nothing in this stretch", `${so} There is more, further back.`));
  const tips = [kind !== "Everything" && "“Everything”", words && "fewer words", date && "a later date"];
  const advice = new Intl.ListFormat("en-GB", { type: "disjunction" }).format(tips.filter(Boolean));
  return h(".card", empty("Nothing matches", advice && `Try ${advice}.`));
}

export function render({ as, holons, kind, found, story: told }, given) {
  const where = { ...given, as };
  if (told) return story(where, told, holons);
  const kinds = Object.keys(KINDS).map((each) => ({
    text: each,
    where: { ...where, kind: each, before: null },
    isChosen: each === kind,
  }));
  const whose = holons.map((each) => ({
    text: each.name,
    where: { ...where, as: each.id, before: null },
    isChosen: each.id === as,
  }));
  const newest = to({ ...where, before: null, date: null });
  const goLater = async () => {
    const before = await later(as, { ...KINDS[kind], words: where.words }, found.start);
    if (before !== undefined) go({ ...where, before, date: null });
  };
  return [
    heading("History", "Choose an event to follow it to its causes."),
    finder({ ...route(), as }),
    h(".spread", chips("Holon", whose), chips("Kind", kinds)),
    found.events.length > 0 && list(where, found.events),
    h(".progress", progress(found, where, kind)),
    h(
      ".tools.paging",
      (where.before || where.date) && [h("a.button", { href: newest }, "Newest"), button("Later", goLater)],
      found.before &&
        !found.isBusy &&
        h("a.button", { href: to({ ...where, before: found.before }) }, "Earlier"),
    ),
  ];
}
