// Stop all: asking, what came of it, the notice while it is in force, and arming again.

import { toast } from "../actions.js";
import { ask, choice } from "../dialogs.js";
import { h } from "../dom.js";
import { call, may, view } from "../node.js";
import { pill, withCode } from "../widgets.js";
import { capital, plain } from "../words.js";
import { sinceWhen } from "./lines.js";

const NAMED = 8;
const OUTCOMES = {
  safe: ["Confirmed safe", "good"],
  unconfirmed: ["Not confirmed", "bad"],
  "no-answer": ["No answer", "bad"],
  "not-allowed": ["Not stopped", "bad"],
};
const WHY = {
  "no-answer": "If it has outputs, they may still be on.",
  "not-allowed": "It does not let this node stop it. Stop it on its own node.",
};

const listed = (names) => new Intl.ListFormat("en-GB").format(names);
const namesOf = (holons) => listed(holons.map((each) => each.name));

function outcomeRow({ name, outcome, safe, unconfirmed, doubts }) {
  const doubt = (output) => [plain(output), doubts.find((each) => each.name === output)?.problem];
  const lines = unconfirmed.length
    ? unconfirmed.map((each) => doubt(each).filter(Boolean).join(": "))
    : [WHY[outcome] ?? listed(safe.map(plain))];
  return h(
    "li.row",
    h(
      ".grow",
      h("strong", name),
      lines.map((each) => h("small", withCode(capital(each)))),
    ),
    pill(...OUTCOMES[outcome]),
  );
}

/** `hasOutputs` is by id, for those peers of which it is known. */
function showOutcome({ holons, warnings = [] }, hasOutputs) {
  const isBare = ({ id, outcome, safe }) => (outcome === "safe" ? !safe.length : hasOutputs[id] === false);
  const isUnknown = ({ id, outcome }) => outcome === "not-allowed" && !Object.hasOwn(hasOutputs, id);
  const [bare, unknown] = [holons.filter(isBare), holons.filter(isUnknown)];
  const rows = holons.filter((each) => !isBare(each) && !isUnknown(each));
  const doubtful = rows.filter((each) => each.outcome !== "safe");
  ask({
    title: doubtful.length
      ? "Not everything is known to be stopped"
      : rows.length
        ? "Stopped"
        : "Nothing to stop",
    content: [
      doubtful.length > 0 && h("p", `Go and look at ${namesOf(doubtful)}.`),
      !rows.length && h("p", "No output is within this node's reach."),
      warnings.map((each) => h("p.bad-text", withCode(each))),
      rows.length > 0 && h("ul.rows", [...new Set([...doubtful, ...rows])].map(outcomeRow)),
      bare.length > 0 && h("p.soft", `No outputs to stop: ${namesOf(bare)}.`),
      unknown.length > 0 && h("p.soft", `Peers that take no stop from this node: ${namesOf(unknown)}.`),
    ],
  });
}

export function stopAll() {
  ask({
    title: "Stop everything?",
    content: h(
      "p",
      "Every valve, heater and vent goes to its safe state, here and on the nodes that allow it. ",
      "They stay that way until an owner arms them again.",
    ),
    verb: "Stop everything",
    style: "danger solid",
    async submit() {
      const [stopped, hasOutputs] = await Promise.all([
        call("stop_all"),
        view("has_outputs").catch(() => ({})),
      ]);
      showOutcome(stopped, hasOutputs);
    },
  });
}

export async function arm(part, outputs) {
  for (const warning of (await call("arm", part.id, { outputs })).warnings) toast(warning);
}

/** Only those that were armed before the stop are ticked: the others were left watching on purpose. */
function armAgain(parts) {
  const options = (part) => part.outputs.map(({ name }) => [name, capital(plain(name))]);
  ask({
    title: "Arm again?",
    content: [
      h("p", "Those that you tick can be switched again, by their workflows too, and may start at once."),
      parts.map((part) => choice(part.id, part.name, options(part), part.were_armed)),
    ],
    verb: "Arm",
    async submit(_, given) {
      const chosen = parts.filter((part) => given.has(part.id));
      if (!chosen.length) throw new Error("Tick at least one output.");
      for (const part of chosen) await arm(part, given.getAll(part.id));
    },
  });
}

/** By its device's own word. A vent seldom stops at the very number. */
const isSafe = ({ confirmed, safe, left_s, problem }) =>
  !left_s && !problem && (confirmed === safe || Math.abs(confirmed - safe) <= 3);

const mayRun = ({ answers, last_seen, outputs }) =>
  answers ? outputs.some((each) => each.armed) : !last_seen || outputs.length > 0;

/** `stops` are the concerns that say so, one for each stopped holon. */
export function stopNotice(stops, { parts, out_of_sight: unseen }) {
  const stopped = parts.filter((part) => part.isStopped);
  const [here, elsewhere] = [stopped.filter((each) => !each.seen_by), stopped.filter((each) => each.seen_by)];
  const doubtful = parts.filter((each) => mayRun(each) || (each.isStopped && !each.outputs.every(isSafe)));
  const all = (key, some) => listed(new Set(some.map((each) => each[key]).filter(Boolean)));
  const people = all("stopped_by", stops);
  const peers = all(
    "stopped_through",
    stops.filter(({ holon }) => here.some((each) => each.id === holon)),
  );
  const by = people && `, by ${people}`;
  const isWhole = !doubtful.length && !stops.some((each) => each.is_stale);
  const since = Math.min(...stops.map((each) => Date.parse(each.since)));
  const mayArm = may("own") && here.length > 0;
  const whole = unseen.length ? "Everything on this page" : "Everything";
  const some = unseen.length > NAMED ? [...unseen.slice(0, NAMED), "others"] : unseen;
  return {
    key: "stop",
    tone: "warn",
    seal: "stop",
    title: isWhole ? `${whole} is stopped${by}` : `Stopped${by.slice(1)}, but perhaps not everything`,
    content: [
      h(
        "p.soft.since",
        sinceWhen(new Date(since).toISOString()),
        peers && ` The name is as ${peers} gave it.`,
      ),
      doubtful.length > 0 && h("p", h("strong", `Not known to be stopped: ${namesOf(doubtful)}.`)),
      unseen.length > 0 && h("p", `This page cannot see whether anything runs in ${listed(some)}.`),
      h(
        "p.fix",
        `Nothing ${stopped.length ? `in ${namesOf(stopped)} ` : ""}switches until an owner arms it again.`,
        elsewhere.length > 0 && ` For ${namesOf(elsewhere)}, that is done on the node where it lives.`,
      ),
      h(".tools", mayArm && h("button.primary", { onclick: () => armAgain(here) }, "Arm again…")),
    ],
  };
}
