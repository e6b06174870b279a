// Before saving: what the changed controls would have done with the past readings, beside the present ones.

import { explained } from "../actions.js";
import { ask, choice } from "../dialogs.js";
import { draw, h } from "../dom.js";
import { read, view } from "../node.js";
import { meter } from "../widgets.js";
import { capital, count, moment, number, plain, span } from "../words.js";

const PERIODS = new Map([
  [1, "day"],
  [7, "week"],
  [30, "30 days"],
]);
const PATIENCE_MS = 320_000; // longer than the node lets a preview run
const FEW_READINGS = 24;
const DAY_S = 86_400;

const times = (runs) => (runs === 1 ? "once" : count(runs, "time"));
const only = (readings) => (readings ? `only ${count(readings, "reading")}` : "no readings");
const secondsOf = ({ start, end }) => (Date.parse(end) - Date.parse(start)) / 1000;

function length(found) {
  const seconds = secondsOf(found);
  if (seconds >= 2 * DAY_S) return count(Math.round(seconds / DAY_S), "day");
  return seconds >= 7200 ? count(Math.round(seconds / 3600), "hour") : span(seconds);
}

function verdict({ name, present, changed }, period) {
  const [who, did] = changed.litres === null ? [plain(name), "run"] : ["this", "watered"];
  const [now, then] = [span(present.seconds), span(changed.seconds)];
  const begins = `In the last ${period} ${who} would`;
  if (!changed.runs && !present.runs) return `${begins} not have ${did}, as with the present values.`;
  if (!changed.runs) return `${begins} not have ${did} at all, instead of ${times(present.runs)}.`;
  const often = `${begins} have ${did} ${times(changed.runs)}`;
  if (changed.runs !== present.runs)
    return `${often}, ${present.runs ? `not ${present.runs.toLocaleString()}` : "instead of not at all"}.`;
  return now === then
    ? `${often}, as with the present values.`
    : `${often} as well, but for ${then} in all, not ${now}.`;
}

function totals({ name, present, changed, actual }) {
  const all = [changed, present, actual];
  const row = (label, cell) =>
    h(
      "tr",
      h("th", { scope: "row" }, label),
      all.map((each) => h("td", cell(each))),
    );
  const headings = ["With your change", "As it is set now", "What it really did"];
  return h(
    "table.totals",
    h(
      "thead",
      h(
        "tr",
        [capital(plain(name)), ...headings].map((each) => h("th", { scope: "col" }, each)),
      ),
    ),
    h(
      "tbody",
      row("Runs", (each) => number(each.runs)),
      all.some((each) => each.moves > 2 * each.runs) && row("Moves", (each) => number(each.moves)),
      row("Time on", (each) => span(each.seconds)),
      changed.litres !== null &&
        row("Litres, estimated", (each) => (each.litres === null ? "–" : number(each.litres))),
    ),
  );
}

/** Reasons not to go by the numbers. */
function doubts(found, days, isShort) {
  const {
    readings,
    failed_runs: [failedNow, failedThen],
  } = found;
  const few = Object.entries(readings).filter(([, each]) => each < Math.max(FEW_READINGS, 2 * days));
  return [
    isShort && `The readings go back only ${length(found)}, not the whole ${PERIODS.get(days)}.`,
    ...few.map(([name, each]) => `${capital(plain(name))} has ${only(each)}, too few to judge by.`),
    failedThen + failedNow > 0 &&
      `${count(failedThen, "run")} of its rules failed with your change, and ${failedNow} without.`,
  ].filter(Boolean);
}

function result(found, days) {
  const isShort = secondsOf(found) < 0.95 * days * DAY_S;
  const period = isShort ? length(found) : PERIODS.get(days);
  const total = Object.values(found.readings).reduce((sum, each) => sum + each, 0);
  const since = moment(found.start).replace("Today", "today");
  const doubted = doubts(found, days, isShort);
  return [
    found.outputs.map((each) => h("p.purpose", verdict(each, period))),
    doubted.length > 0 &&
      h(
        ".clash.warn",
        doubted.map((each) => h("p", each)),
      ),
    found.outputs.map(totals),
    h(
      "p.soft",
      "The readings are played back as they were, and do not respond to the outputs: soil stays dry however ",
      "it is watered. So compare the first two columns, and take neither as a forecast.",
      found.is_partial && " Peers, forecasts and whatever else lies outside this part were left out.",
    ),
    h("small", `From ${count(total, "reading")} since ${since}. Nothing was switched.`),
    found.details.length > 0 &&
      h(
        "details",
        h("summary", "What the replay left out"),
        h(
          "ul.duties",
          found.details.map((each) => h("li", each)),
        ),
      ),
  ];
}

export function preview({ holon, name }, changes, save) {
  const outcome = h(".outcome", { role: "status" });
  let running = null;

  async function run(days) {
    running?.abort();
    const { signal } = (running = new AbortController());
    const show = (share) =>
      draw(
        outcome,
        h("p", `Playing back the readings of the last ${PERIODS.get(days)}…`),
        meter(share, "Progress"),
        h("small", "On a small machine this can take a few minutes. You can save without waiting."),
      );
    let isOver = false;
    const follow = async () => {
      const share = await view("preview_progress").catch(() => 0);
      if (isOver || signal.aborted) return;
      show(share);
      setTimeout(follow, 1000);
    };
    show(0);
    setTimeout(follow, 1000);
    const shown = await read("view.preview", holon, { changes, days }, PATIENCE_MS, signal).then(
      (found) => result(found, days),
      (error) => [
        h("p.complaint", explained(error)),
        h("p", h("button.small", { type: "button", onclick: () => run(days) }, "Try again")),
      ],
    );
    isOver = true;
    if (!signal.aborted) draw(outcome, shown);
  }

  const periods = [...PERIODS].map(([days, words]) => [days, capital(words)]);
  const dialog = ask({
    title: `Preview for ${name}`,
    content: [
      h(
        "div",
        { onchange: (event) => run(Number(event.target.value)) },
        choice("days", "Try it on the last", periods, 7),
      ),
      outcome,
    ],
    verb: "Save",
    async submit() {
      dialog.close(); // so that the page can show a problem at its field
      await save();
    },
  });
  dialog.querySelector("form").removeAttribute("data-draft"); // the period is no draft
  dialog.addEventListener("close", () => running.abort());
  run(7);
}
