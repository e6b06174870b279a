// A reading over a day, a week or a season, or the water and run time of the outputs.
//
// The route has `as` and `peer` with a `sensor` or an `output`, or else `usage` for all parts. `span` and
// `until` give the period. `before`, or `as2`, `peer2` and `sensor2`, say what a sensor is compared with.

import { field } from "../dialogs.js";
import { h } from "../dom.js";
import { icon } from "../icons.js";
import { now, view } from "../node.js";
import { go, redraw, route, to } from "../route.js";
import { button, chips, empty, heading, save } from "../widgets.js";
import { capital, clock, plain } from "../words.js";
import { loadLibrary } from "./chart_canvas.js";
import { isHeld } from "./chart_plot.js";
import * as readings from "./chart_readings.js";
import * as usage from "./chart_usage.js";
import { DEVICE_ZONE, daysLater, nameOfWindow } from "./chart_words.js";

/** Nothing here acts on a holon, so one chart may stay until the next has come. */
export const SUBJECT = ["page"];

const DAYS = { day: 1, week: 7, season: 182 };
const FRESH_MS = 60_000;
const RETRY_MS = 10_000;
const PATIENCE_MS = 20_000; // a peer may have to be asked three times
const BYTE_ORDER_MARK = "\ufeff"; // without it, Excel misreads °C
const SHOWN_KEYS = ["as", "peer", "sensor", "output", "usage"];
const COMPARED_KEYS = ["before", "as2", "peer2", "sensor2"];

let choices = { parts: [], askedAt: 0, arrival: null };
let current = null; // { key, where, askedAt, arrival, and then shown or error }

addEventListener("hashchange", () => {
  if (route().page !== "charts") [current, choices.askedAt] = [null, 0];
});

const only = (where, keys) => Object.fromEntries(keys.map((key) => [key, where[key] || undefined]));
const namesSomething = (where) => where.sensor || where.output || where.usage;
const spanOf = (where) => (Object.hasOwn(DAYS, where.span) ? where.span : where.sensor ? "day" : "week");
const untilOf = ({ until }) => (Date.parse(until) && daysLater(until, 0) === until ? until : undefined);

/** From today on, the route names no day, so that a page that stays open follows the clock past midnight. */
function goToDay(where, day, { offsets }) {
  const today = new Date(now() + offsets.at(-1)).toISOString().slice(0, 10);
  go({ ...where, until: day < today && day });
}

function ask(where, more = {}) {
  const period = { peer: where.peer, span: spanOf(where), until: untilOf(where), zone: DEVICE_ZONE, ...more };
  if (!where.sensor) return view("usage_chart", where.as, { output: where.output, ...period }, PATIENCE_MS);
  const other = where.sensor2 && { holon: where.as2, peer: where.peer2, sensor: where.sensor2 };
  const wanted = { sensor: where.sensor, other, before: Boolean(where.before), ...period };
  return view("sensor_chart", where.as, wanted, PATIENCE_MS);
}

async function fetchChart(chart) {
  chart.askedAt = Date.now();
  try {
    const [answer] = await Promise.all([ask(chart.where), loadLibrary()]);
    if (chart.shown && isHeld()) return (chart.askedAt = 0);
    const fresh = (chart.where.sensor ? readings : usage).prepare(answer);
    const problemOf = (shown) => (shown.curves ?? shown.parts).find((each) => each.problem)?.problem;
    chart.error = null;
    chart.problem = problemOf(fresh);
    // What a peer last told is worth more than an empty page.
    chart.isOld = Boolean(chart.problem && chart.shown && !problemOf(chart.shown) && !chart.where.usage);
    if (!chart.isOld) Object.assign(chart, { shown: fresh, shownAt: now() });
  } catch (error) {
    if (error.isLost || error.status === 401 || !error.status) throw error;
    chart.error = error;
  }
}

function keepChoicesUp() {
  const isWhole = choices.parts.every((each) => each.answers);
  const isChoosing = document.activeElement?.matches(".chart-pickers select"); // its list may be open
  if (Date.now() - choices.askedAt < (isWhole ? FRESH_MS : RETRY_MS) || (choices.askedAt && isChoosing))
    return;
  choices.askedAt = Date.now();
  choices.arrival = view("chart_choices").then((parts) => (choices.parts = parts));
  choices.arrival.then(redraw, () => (choices.askedAt = 0));
}

export async function load(given) {
  let where = given;
  keepChoicesUp();
  if (!namesSomething(where)) {
    await choices.arrival;
    const withSensors = choices.parts.filter((each) => each.sensors.length);
    const first = withSensors.find((each) => (each.peer ?? each.holon) === where.as) ?? withSensors[0];
    if (!choices.parts.length) return null;
    const shown = first ? { as: first.holon, peer: first.peer, sensor: first.sensors[0] } : { usage: "all" };
    where = { ...where, ...only(shown, SHOWN_KEYS) };
  }
  if (current?.key !== to(where)) {
    const chart = (current = { key: to(where), where });
    chart.arrival = fetchChart(chart);
    chart.arrival.catch(() => (chart.key = null));
  }
  const chart = current;
  await chart.arrival;
  const isPresent = chart.shown?.parts[0]?.window.is_present ?? true;
  const freshMs = chart.problem || chart.error ? RETRY_MS : isPresent ? FRESH_MS : Infinity;
  if (Date.now() - chart.askedAt > freshMs && !isHeld()) fetchChart(chart).then(redraw, () => {});
  return chart;
}

/** Each option is the keys that it puts into the route, and its words. `chosen` is added if it is missing. */
function picker(name, label, where, keys, loose, groups, chosen) {
  const valueOf = (wanted) => JSON.stringify(only(wanted, keys));
  const option = ([wanted, words]) => h("option", { value: valueOf(wanted), "data-key": words }, words);
  const isListed = [...loose, ...groups.flatMap(([, options]) => options)].some(
    ([wanted]) => valueOf(wanted) === valueOf(chosen[0]),
  );
  const onchange = (_, select) => go({ ...where, ...only(JSON.parse(select.value), keys) });
  // A list that somebody has used no longer follows its options' attributes, as after going back.
  queueMicrotask(() => {
    const [select, value] = [document.querySelector(`select[name=${name}]`), valueOf(chosen[0])];
    if (select && (select !== document.activeElement || select.given !== value))
      Object.assign(select, { value, given: value });
  });
  const group = ([label, options]) => options.length > 0 && h("optgroup", { label }, options.map(option));
  const select = h(
    "select",
    { name, onchange },
    !isListed && option(chosen),
    loose.map(option),
    groups.map(group),
  );
  return h("label.field", h("span", label), select);
}

function pickers(where, chart) {
  const shown = to(only(where, SHOWN_KEYS)) === to(only(chart.where, SHOWN_KEYS)) ? chart.shown : null;
  const words = (part, name) => `${part}: ${plain(name)}`;
  const listed = (kind, suffix = "") =>
    choices.parts.flatMap(({ part, holon, peer, [`${kind}s`]: names }) =>
      names.map((name) => [
        { [`as${suffix}`]: holon, [`peer${suffix}`]: peer, [kind + suffix]: name },
        words(part, name),
      ]),
    );
  // The route may have a name where the lists have an id.
  const [part, name] = [shown?.parts[0], where.sensor ?? where.output];
  const everything = [{ usage: "all" }, "Water and run time of all parts"];
  const ids = part && { as: part.holon, peer: part.peer };
  const chosen = name ? [{ ...where, ...ids }, part ? words(part.part, name) : plain(name)] : everything;
  const groups = [
    ["Readings", listed("sensor")],
    ["Water and run time", [everything, ...listed("output")]],
  ];
  const others = listed("sensor", "2").filter(([, each]) => each !== chosen[1]);
  const periods = [
    [{}, "Nothing"],
    [{ before: "yes" }, `The ${spanOf(where)} before`],
  ];
  const compared = [where, shown?.curves?.[1]?.label ?? plain(where.sensor2 ?? "")];
  return h(
    ".chart-pickers",
    picker("shown", "Show", where, SHOWN_KEYS, [], groups, chosen),
    where.sensor &&
      picker("compared", "Compare with", where, COMPARED_KEYS, periods, [["Readings", others]], compared),
  );
}

function spans(where) {
  const chip = (span) => ({
    text: capital(span),
    where: { ...where, span },
    isChosen: span === spanOf(where),
  });
  return h("form", chips("Period", Object.keys(DAYS).map(chip))); // in a form, it keeps the focus
}

function stepper(where, { parts }) {
  const [span, { window, grid }] = [spanOf(where), parts[0]];
  // From the day that was last asked for, so that two quick taps make two steps.
  const from = untilOf(where) < window.last_day ? where.until : window.last_day;
  const step = (label, days, isPossible) => {
    const onclick = () => isPossible && goToDay(where, daysLater(from, days), grid);
    // Not `disabled`, which would take the focus from a person who steps by keyboard.
    const attributes = { type: "button", "aria-label": label, "aria-disabled": String(!isPossible), onclick };
    return h("button.round", { ...attributes, "data-key": days > 0 ? "later" : "earlier" }, icon("back"));
  };
  const hasEarlier = parts.some(({ first_ms, window }) => (first_ms ?? Infinity) < window.start_ms);
  return h(
    ".chart-stepper",
    step(`Earlier ${span}`, -DAYS[span], hasEarlier),
    h("h2", { "aria-live": "polite" }, nameOfWindow(window, DAYS[window.span])),
    step(`Later ${span}`, DAYS[span], !window.is_present),
  );
}

function tools({ where, shown }) {
  const { last_day, span } = shown.parts[0].window;
  const download = async () => {
    const name = where.sensor ?? where.output;
    const subject = name ? `${shown.parts[0].part}-${name}` : "water-and-run-time";
    const file = `${subject}-${span}-${last_day}`.replace(/[^\p{L}\p{N}_-]+/gu, "_");
    save(`${file}.csv`, BYTE_ORDER_MARK, await ask(where, { as_csv: true }));
  };
  // A year that is still being typed is below `min`.
  const onchange = (_, input) => input.validity.valid && goToDay(where, input.value, shown.parts[0].grid);
  queueMicrotask(() => {
    const input = document.querySelector("input[name=until]");
    if (input && input !== document.activeElement) input.value = last_day;
  });
  const everything = { page: "charts", usage: "all", until: where.until, span: span === "day" ? null : span };
  return h(
    "form.chart-tools",
    field("until", span === "day" ? "Day" : "Last day", {
      type: "date",
      min: "1972-01-01",
      max: "9999-12-31",
      onchange,
    }),
    button("Save as CSV", download),
    !where.usage && h("a.button", { href: to(everything) }, "Water and run time of all parts"),
  );
}

export function render(chart) {
  if (!chart) {
    const advice = "Once a part has a sensor or an output, its readings and runs show here.";
    return [heading("Charts"), h(".card", empty("Nothing to chart yet", advice))];
  }
  const { shown, error } = chart;
  // The controls follow the route at once, so that a second choice adds to one that is still loading.
  const where = namesSomething(route()) ? route() : { ...route(), ...only(chart.where, SHOWN_KEYS) };
  const silent = choices.parts.filter((each) => !each.answers).map((each) => each.part);
  return [
    heading("Charts", null, spans(where)),
    h("form.chart-choice", pickers(where, chart), shown?.parts.length > 0 && stepper(where, shown)),
    chart.isOld &&
      h("p.chart-problem", { role: "status" }, `${chart.problem} This is from ${clock(chart.shownAt)}.`),
    error
      ? h(".card", empty(error.message, "Choose another chart above."))
      : h(
          ".chart-shown",
          { "data-key": "shown", class: to(where) !== to(chart.where) && "outdated" },
          (chart.where.sensor ? readings : usage).render(shown),
          shown.parts.length > 0 && tools(chart),
        ),
    silent.length > 0 &&
      !chart.problem &&
      h("p.soft", `Missing from the lists, since there was no answer: ${silent.join(", ")}.`),
  ];
}
