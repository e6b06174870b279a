// An output: what it was told, what its device confirms, and timed control by hand.

import { ask, choice, field, menu } from "../dialogs.js";
import { h } from "../dom.js";
import { keep } from "../drafts.js";
import { call, may } from "../node.js";
import { to } from "../route.js";
import { button, meter, pill, withCode } from "../widgets.js";
import { age, capital, countdown, plain, span } from "../words.js";
import { arm } from "./stopping.js";

const LENGTHS_S = [5, 10, 30, 60, 120, 300, 900, 3600, 4 * 3600];
const HOLDS_S = [900, 3600, 4 * 3600, 86400];
const UNITS = ["seconds", "minutes", "hours"];

const words = (state) => (typeof state === "number" ? `${state} %` : state);
const isVent = (output) => typeof output.safe === "number";
const opposite = (output) => (output.safe === "on" ? "off" : "on");

/** Some lengths to tap, and a field for any other. Whichever was used last counts, and only that shows. */
function howLong(lengths, unit, placeholder) {
  let tapped = String(lengths[0]);
  const oninput = ({ target }, element) => {
    const other = element.querySelector("[name=other]");
    if (target.name === "seconds") {
      [tapped, other.value] = [target.value, ""];
      keep(other);
    }
    for (const each of element.querySelectorAll("[name=seconds]"))
      each.checked = !other.value.trim() && each.value === tapped;
    // A unit that was typed wins over the menu's, which must then not seem to count.
    element.querySelector("[name=unit]").disabled = hasUnit(other.value);
  };
  const options = lengths.map((each) => [each, span(each)]);
  const units = UNITS.map((each) => [each, each]);
  return h(
    ".how-long",
    { oninput },
    choice("seconds", "For how long?", options, lengths[0]),
    field("other", "Or another time", { placeholder }),
    menu("unit", "Unit", units, unit),
  );
}

const hasUnit = (typed) => /\p{L}|:.*:/u.test(typed);

/** The node reads what was typed, so that `4,5` or `1h30` mean here what they mean everywhere. */
function lengthIn({ seconds, other, unit }) {
  const typed = other.trim();
  return !typed ? Number(seconds) : hasUnit(typed) ? typed : `${typed} ${unit}`;
}

/** The node names the argument that it could not read, which the form calls otherwise. */
function withoutArgument(error) {
  error.message = capital(error.message.replace(/^(seconds|position): /, ""));
  throw error;
}

function run(part, output) {
  const name = plain(output.name);
  const longest = Math.floor(output.available_s);
  const lengths = [...LENGTHS_S.filter((each) => each < longest).slice(-4), longest];
  ask({
    title: `${part.name}: ${isVent(output) ? `move ${name}` : `switch ${name} ${opposite(output)}`}`,
    content: [
      isVent(output) &&
        field("position", "Open to, in %", { inputmode: "numeric", value: 50, required: true }),
      howLong(lengths, longest > 120 ? "minutes" : "seconds", `Up to ${span(longest)}`),
      h("p.soft", `Then it goes back to ${words(output.safe)} by itself, even if you close this page.`),
    ],
    verb: isVent(output) ? "Move" : `Switch ${opposite(output)}`,
    submit: (given) =>
      call(`outputs.${isVent(output) ? "set" : opposite(output)}`, part.id, {
        name: output.name,
        seconds: lengthIn(given),
        ...(isVent(output) && { position: given.position.replace(/%\s*$/, "") }),
      }).catch(withoutArgument),
  });
}

const toRest = (part, { name, safe }, seconds) =>
  call(safe === "on" ? "outputs.on" : "outputs.off", part.id, { name, seconds });

function hold(part, output) {
  ask({
    title: `${part.name}: keep ${plain(output.name)} ${words(output.safe)}`,
    content: [howLong(HOLDS_S, "hours"), h("p.soft", "Until then nothing switches it but a person.")],
    verb: `Keep ${words(output.safe)}`,
    submit: (given) => toRest(part, output, lengthIn(given)).catch(withoutArgument),
  });
}

function controls(part, output, isKnown) {
  const { name } = output;
  if (!may("operate")) return null;
  if (part.seen_by) return h("small", "Switched from its own node");
  const end =
    output.left_s > 0 &&
    button(isVent(output) ? "End now" : `Switch ${output.safe} now`, () => toRest(part, output));
  if (!isKnown) return end; // that is always worth a try
  if (!output.armed) return may("own") && button("Arm", () => arm(part, [name]), "primary");
  const label = isVent(output) ? "Move…" : `Switch ${opposite(output)}…`;
  return [
    end,
    (!output.left_s || isVent(output)) &&
      h("button.primary", { disabled: output.available_s < 1, onclick: () => run(part, output) }, label),
    !output.left_s &&
      (output.manual_s > 0
        ? button("Back to automatic", () => call("outputs.auto", part.id, { name }), "quiet")
        : button(`Keep ${words(output.safe)}…`, () => hold(part, output), "quiet")),
  ];
}

function remark(part, output, sinceS) {
  const byHand = `by ${Object.hasOwn(part.by_hand, output.name) ? part.by_hand[output.name] : "hand"}`;
  if (output.problem) return h("p.bad-text", withCode(capital(output.problem)));
  if (!output.armed)
    return h("p.soft", part.isStopped ? "Stopped, and not armed" : "Not armed: it only watches.");
  if (output.fallback) return h("p.bad-text", "On its fallback, since a sensor has failed.");
  if (output.left_s > 0)
    return h(
      "p.soft",
      `Started ${output.by === "owner" ? byHand : `by ${String(output.by).replace(":", " ")}`}`,
    );
  if (output.manual_s > 0)
    return h("p.soft", `Kept ${words(output.safe)} ${byHand} for ${countdown(output.manual_s - sinceS)}`);
  return output.rest_s > 0 && h("p.soft", `Resting for ${countdown(output.rest_s - sinceS)}`);
}

function usage(part, output) {
  const allowance = output.max_per_day_s ? ` of ${span(output.max_per_day_s)}` : "";
  const where = { page: "charts", as: part.seen_by ?? part.id, peer: part.seen_by && part.id };
  const href = to({ ...where, output: output.name });
  return h("a.usage", { href }, `Ran ${span(Math.round(output.used_s))}${allowance} in 24\u00a0h`);
}

function present(part, output, sinceS) {
  const leftS = Math.max(0, output.left_s - sinceS);
  const isRunning = output.left_s > 0;
  const isNear = isVent(output) && Math.abs(output.commanded - output.confirmed) <= 3;
  const agrees = output.settled && (isNear || output.commanded === output.confirmed);
  const doubt = output.evidence === "echoed" ? "only echoed" : "not confirmed";
  const told =
    output.commanded != null &&
    pill(agrees ? "Confirmed" : `Told ${words(output.commanded)}, ${doubt}`, agrees ? "good" : "warn");
  return [
    h(".tile-top", h("h3", capital(plain(output.name))), told),
    h(
      "p.value",
      capital(words(output.confirmed)),
      isRunning && h("span.unit", { role: "timer" }, `${countdown(leftS)} left`),
    ),
    isRunning && meter(leftS / (output.left_s + output.running_s), "Time left", "water"),
    remark(part, output, sinceS),
    usage(part, output),
  ];
}

/** Nothing counts down or is confirmed here, since nobody knows what it has done since. */
function lastKnown(output, ageS) {
  const wasRunning = output.left_s > 0;
  return [
    h(".tile-top", h("h3", capital(plain(output.name))), pill("Last known", wasRunning && "warn")),
    h("p.value", capital(words(output.confirmed))),
    h(
      "p.soft",
      `As of ${age(ageS)}.`,
      wasRunning && ` Its run had ${span(output.left_s).replaceAll(" ", "\u00a0")} left then.`,
    ),
  ];
}

/** `ageS` is the time since the output was as given. */
export function outputTile(part, output, ageS, isKnown) {
  return h(
    ".tile.output",
    {
      "data-key": `output ${output.name}`,
      class: isKnown ? output.left_s > 0 && "running" : "remembered",
      role: "group",
      "aria-label": `${part.name} ${output.name}`,
    },
    isKnown ? present(part, output, ageS) : lastKnown(output, ageS),
    h(".tools", controls(part, output, isKnown)),
  );
}
