// An output: what it was told, what its device confirms, and timed control by hand.

import { toast } from "../actions.js";
import { ask, choice, field } from "../dialogs.js";
import { h } from "../dom.js";
import { call, may } from "../node.js";
import { button, meter, pill } from "../widgets.js";
import { capital, countdown, plain, span } from "../words.js";

const LENGTHS_S = [10, 30, 60, 120, 300, 900, 3600, 4 * 3600];
const HOLDS_S = [900, 3600, 4 * 3600, 86400];

const words = (state) => (typeof state === "number" ? `${state} %` : state);
const isVent = (output) => typeof output.safe === "number";
const opposite = (output) => (output.safe === "on" ? "off" : "on");

function run(part, output) {
  const name = plain(output.name);
  const longest = Math.floor(output.available_s);
  const lengths = [...LENGTHS_S.filter((each) => each < longest).slice(-4), longest];
  ask({
    title: `${part.name}: ${isVent(output) ? `move ${name}` : `switch ${name} ${opposite(output)}`}`,
    content: [
      isVent(output) &&
        field("position", "Open to, in %", { type: "number", min: 0, max: 100, value: 50, required: true }),
      choice(
        "seconds",
        "For how long?",
        lengths.map((each) => [each, span(each)]),
        lengths[0],
      ),
      field("other", "Or another time", { placeholder: `Up to ${span(longest)}` }),
      h("p.soft", `Then it goes back to ${words(output.safe)} by itself, even if you close this page.`),
    ],
    verb: isVent(output) ? "Move" : `Switch ${opposite(output)}`,
    submit: ({ position, seconds, other }) =>
      call(`outputs.${isVent(output) ? "set" : opposite(output)}`, part.id, {
        name: output.name,
        seconds: other.trim() || Number(seconds),
        ...(isVent(output) && { position: Number(position) }),
      }),
  });
}

const toRest = (part, { name, safe }, seconds) =>
  call(safe === "on" ? "outputs.on" : "outputs.off", part.id, { name, seconds });

function hold(part, output) {
  ask({
    title: `${part.name}: keep ${plain(output.name)} ${words(output.safe)}`,
    content: [
      choice(
        "seconds",
        "For how long?",
        HOLDS_S.map((each) => [each, span(each)]),
        HOLDS_S[0],
      ),
      h("p.soft", "Until then nothing switches it but a person."),
    ],
    verb: `Keep ${words(output.safe)}`,
    submit: ({ seconds }) => toRest(part, output, Number(seconds)),
  });
}

function controls(part, output) {
  const { name } = output;
  if (!may("operate")) return null;
  if (part.seen_by) return h("small", "Switched from its own node");
  if (!output.armed) {
    const arm = async () =>
      (await call("arm", part.id, { outputs: [name] })).warnings.forEach((each) => toast(each));
    return may("own") && button("Arm", arm, "primary");
  }
  const label = isVent(output) ? "Move…" : `Switch ${opposite(output)}…`;
  return [
    output.left_s > 0 &&
      button(isVent(output) ? "End now" : `Switch ${output.safe} now`, () => toRest(part, output)),
    (!output.left_s || isVent(output)) &&
      h("button.primary", { disabled: output.available_s < 1, onclick: () => run(part, output) }, label),
    !output.left_s &&
      (output.manual_s > 0
        ? button("Back to automatic", () => call("outputs.auto", part.id, { name }), "quiet")
        : button(`Keep ${words(output.safe)}…`, () => hold(part, output), "quiet")),
  ];
}

function remark(output, sinceS) {
  if (output.problem) return h("p.bad-text", capital(output.problem));
  if (!output.armed) return h("p.soft", "Not armed: it only watches.");
  if (output.fallback) return h("p.bad-text", "On its fallback, since a sensor has failed.");
  if (output.left_s > 0)
    return h(
      "p.soft",
      output.by === "owner" ? "Started by hand" : `Started by ${String(output.by).replace(":", " ")}`,
    );
  if (output.manual_s > 0) return h("p.soft", `Kept so by hand for ${countdown(output.manual_s - sinceS)}`);
  if (output.rest_s > 0) return h("p.soft", `Resting for ${countdown(output.rest_s - sinceS)}`);
  const allowance = output.max_per_day_s ? ` of ${span(output.max_per_day_s)}` : "";
  return h("p.soft", `Ran ${span(Math.round(output.used_s))}${allowance} in 24\u00a0h`);
}

export function outputTile(part, output, sinceS) {
  const leftS = Math.max(0, output.left_s - sinceS);
  const isRunning = output.left_s > 0;
  const isNear = isVent(output) && Math.abs(output.commanded - output.confirmed) <= 3;
  const agrees = output.settled && (isNear || output.commanded === output.confirmed);
  const doubt = output.evidence === "echoed" ? "only echoed" : "not confirmed";
  const told =
    output.commanded != null &&
    pill(agrees ? "Confirmed" : `Told ${words(output.commanded)}, ${doubt}`, agrees ? "good" : "warn");
  return h(
    ".tile.output",
    {
      "data-key": `output ${output.name}`,
      class: isRunning && "running",
      role: "group",
      "aria-label": `${part.name} ${output.name}`,
    },
    h(".tile-top", h("h3", capital(plain(output.name))), told),
    h(
      "p.value",
      capital(words(output.confirmed)),
      isRunning && h("span.unit", { role: "timer" }, `${countdown(leftS)} left`),
    ),
    isRunning && meter(leftS / (output.left_s + output.running_s), "Time left", "water"),
    remark(output, sinceS),
    h(".tools", controls(part, output)),
  );
}
