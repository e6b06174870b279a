// One run, track by track, and what an owner can do about it.

import { toast } from "../actions.js";
import { ask, choice, field } from "../dialogs.js";
import { h } from "../dom.js";
import { call, may, now, read } from "../node.js";
import { to } from "../route.js";
import { button, data, facts, pill } from "../widgets.js";
import { capital, clock, day, moment, plain, span } from "../words.js";
import { showTranscript } from "./transcript.js";

const TONES = { completed: "good", done: "good", failed: "bad", interrupted: "bad", running: "water" };
const OPEN = ["running", "queued", "waiting", "interrupted"];
const RETRIABLE = ["failed", "cancelled", "interrupted"];

const statePill = ({ state }) => pill(capital(state), TONES[state]);

export function runRow(as, played) {
  const { run } = played;
  const words = [
    h("strong", capital(plain(run.group))),
    h("small", `${day(run.started)}, ${clock(run.started, true)}`),
    run.note && h("small.clamp", run.note),
  ];
  return h(
    "li",
    { "data-key": run.id },
    button([h("span.grow", words), statePill(run)], () => showRun(as, played), "run-row"),
  );
}

export function chooseRun(as, runs) {
  ask({
    title: `${runs.length} runs of ${plain(runs[0].run.group)}`,
    content: h(
      "ul.card.rows",
      runs.toReversed().map((each) => runRow(as, each)),
    ),
  });
}

/** A form for one operation on the run. The dialogs below it then show an old state, so they close too. */
function steer(as, run, operation, form, read = () => ({})) {
  ask({
    ...form,
    key: `${operation} ${as} ${run.id}`,
    async submit(given) {
      const { state } = await call(operation, as, { id: run.id, ...read(given) });
      for (const each of document.querySelectorAll("dialog")) each.close();
      toast(`The run of ${plain(run.group)} is now ${state}.`);
    },
  });
}

function cancel(as, run) {
  const follows =
    "It stops where it is, and undoes nothing. " +
    "A task that it serves fails, and those that it offered are cancelled.";
  steer(as, run, "run.cancel", {
    title: "Cancel this run?",
    content: h("p", follows),
    verb: "Cancel the run",
  });
}

function retry(as, run) {
  const versions = [
    ["latest", "As it is now"],
    ["", "As it was when the run began"],
  ];
  const content = [
    h(
      "p",
      "The tracks that did not finish run again, for the same event. " +
        "A call that must happen only once is not repeated if it succeeded.",
    ),
    run.outdated && choice("version", "The group has been changed since. Run it", versions, "latest"),
  ];
  steer(as, run, "run.retry", { title: "Retry this run?", content, verb: "Retry" }, ({ version }) => ({
    latest: !!version,
  }));
}

function resolve(as, run, doubt) {
  const answers = [
    ["yes", "It happened: go on after it"],
    ["no", "It did not: make the call now"],
  ];
  const content = [
    h("p", "The run was cut short during this call. Find out whether it took effect."),
    h("p.said.verbatim", `${doubt.name} ${doubt.arguments}`),
    choice("happened", "What became of it?", answers),
    field("result", "If it happened, what it returned", {
      hint: "Only if the code uses that. JSON, or else a text.",
    }),
  ];
  steer(
    as,
    run,
    "run.resolve",
    { title: "Did it happen?", content, verb: "Go on" },
    ({ happened, result }) => {
      if (!happened) throw new Error("Say whether it happened.");
      return { happened: happened === "yes", result: happened === "yes" ? asValue(result.trim()) : null };
    },
  );
}

function asValue(typed) {
  try {
    return JSON.parse(typed);
  } catch {
    return typed || null;
  }
}

function remedies(as, run) {
  const doubt = run.tracks
    .filter((track) => run.state === "interrupted" && track.state === "interrupted")
    .map((track) => track.calls.at(-1))
    .find((last) => last?.state === "begun");
  return [
    doubt && button("Say whether it happened…", () => resolve(as, run, doubt)),
    !doubt && RETRIABLE.includes(run.state) && button("Retry…", () => retry(as, run)),
    OPEN.includes(run.state) && button("Cancel run…", () => cancel(as, run)),
  ];
}

export async function showRun(as, { run, clips }) {
  if (may("own")) run = await read("run.show", as, { id: run.id });
  const tracks = run.tracks ?? clips.map(({ track, state }) => ({ name: track, state }));
  const transcript = may("own") && (await read("run.transcript", as, { id: run.id }));
  const [start, end] = [Date.parse(run.started), run.ended ? Date.parse(run.ended) : now()];
  const share = (time) => (98 * ((time ? Date.parse(time) : end) - start)) / Math.max(1, end - start);
  const bar = ({ state, began, ended }) =>
    h("span.clip", {
      class: state,
      style: { left: `${share(began)}%`, width: `${share(ended) - share(began)}%` },
    });
  const strip = (name) => h(".strip", clips.filter((clip) => clip.track === name).map(bar));
  const track = ({ name, state, value, error, waiting_for }) =>
    h(
      "li.played",
      h("strong", plain(name)),
      strip(name),
      state === "pending" && run.ended ? pill("Not run") : statePill({ state }),
      error && h("p.bad-text.said", error),
      waiting_for && h("p.soft", `Waits for ${waiting_for}`),
      value != null && h("details.soft", h("summary", "Its value"), data(value)),
    );
  const closeAll = () => document.querySelectorAll("dialog").forEach((each) => each.close());
  ask({
    title: `A run of ${plain(run.group)}`,
    content: [
      facts([
        ["State", statePill(run)],
        ["Started", moment(run.started)],
        ["Took", run.ended && span((end - start) / 1000)],
        ["Note", run.note],
      ]),
      h("ul.rows.of-run", tracks.map(track)),
      h(
        ".tools",
        h(
          "a.button",
          { href: to({ page: "history", as, event: run.event }), onclick: closeAll },
          "What woke it, and what followed",
        ),
        transcript?.steps?.length > 0 && button("Transcript…", () => showTranscript(as, run.id, transcript)),
        may("own") && remedies(as, run),
      ),
    ],
  });
}
