// The headline, then each part with its readings and outputs, then the machine.

import { h } from "../dom.js";
import { now, session, view } from "../node.js";
import { to } from "../route.js";
import { empty, meter, pill, section, withCode } from "../widgets.js";
import { age, ago, capital, clock, number, plain, size } from "../words.js";
import { chart, keepUp } from "./chart.js";
import { verdict } from "./concerns.js";
import { worded } from "./lines.js";
import { outputTile } from "./outputs.js";

const TROUBLES = { waiting: ["No reading yet", ""], stale: ["Gone quiet", "bad"], fault: ["Fault", "bad"] };
const CLOCK_APART_MS = 120_000;
const TRUSTED_S = 15; // a page that has slept, or whose requests hang, knows no more than a lost one

export async function load() {
  const loaded = await view("overview");
  for (const part of loaded.parts) {
    part.isStopped = loaded.problems.some(({ key, holon }) => key === "stopped" && holon === part.id);
    if (part.answers) for (const sensor of part.sensors) keepUp(part, sensor);
  }
  return loaded;
}

/** `ageS` is the time since the sensor was as given. */
function sensorTile(part, sensor, ageS, isKnown) {
  const trouble = sensor.state !== "ok" && pill(...(TROUBLES[sensor.state] ?? [sensor.state]));
  const read = sensor.age_s != null && age(sensor.age_s + ageS);
  const note = trouble
    ? [withCode(capital(sensor.fault?.replace(/\.?$/, ". ") ?? "")), read && `Last good reading ${read}.`]
    : !isKnown && read && `Read ${read}.`;
  return h(
    ".tile",
    {
      "data-key": `sensor ${sensor.name}`,
      class: !isKnown && "remembered",
      role: "group",
      "aria-label": `${part.name} ${sensor.name}`,
    },
    h(
      ".tile-top",
      h("h3", capital(plain(sensor.name))),
      isKnown ? trouble || h("small", read) : pill("Last known"),
    ),
    h("p.value", sensor.value == null ? "–" : [number(sensor.value), h("span.unit", sensor.unit)]),
    note && h("p.soft", note),
    part.answers && chart(part, sensor),
  );
}

function place(part, isUnsure) {
  if (!part.answers) return pill("No answer", "bad");
  if (part.seen_by) return h("small", "on another node");
  const href = to({ page: "controls", as: part.id });
  return (
    part.has_controls &&
    !isUnsure &&
    h("a.aside", { href, "aria-label": `Controls of ${part.name}` }, "Controls")
  );
}

const hasDevices = (part) => part.sensors.length + part.outputs.length > 0;
const about = (part, isUnsure) => [
  h(".tile-top", h("h2", part.name), place(part, isUnsure)),
  h("small", part.purpose),
];

function otherParts(parts, isUnsure) {
  const row = (part) => h("li.row", { "data-key": part.id }, h(".grow", about(part, isUnsure)));
  return parts.length > 0 && h("ul.card.rows.others", parts.map(row));
}

function partCard(part, sinceS, isUnsure) {
  const ageS = part.last_seen ? (now() - Date.parse(part.last_seen)) / 1000 : sinceS;
  const isKnown = part.answers && !isUnsure;
  const tiles = [
    ...part.sensors.map((each) => sensorTile(part, each, ageS, isKnown)),
    ...part.outputs.map((each) => outputTile(part, each, ageS, isKnown)),
  ];
  return h(
    "article.card.part",
    { "data-key": part.id, class: tiles.length > 2 && "broad" },
    h("header", about(part, isUnsure)),
    h(".tiles", tiles),
  );
}

function machine({ free_bytes, clock_is_synchronised, spent }) {
  const row = (label, value, note, extra) =>
    h("li.row", h(".grow", h("strong", label), h("small", note), extra), h("span.figure", value));
  const isApart = Math.abs(session.skewMs) > CLOCK_APART_MS;
  const spending = ({ name, today, budget }) => {
    const share = Math.max(
      ...["money", "tokens", "turns", "seconds"].map((key) => (budget[key] ? today[key] / budget[key] : 0)),
    );
    const used = meter(share, `${Math.round(100 * share)} % of today's budget`, share > 0.8 && "warn");
    return row(
      `Models of ${name}`,
      `${today.money.toFixed(2)} of ${number(budget.money)}`,
      `${number(today.tokens)} tokens today`,
      used,
    );
  };
  return h(
    "ul.card.rows",
    row(
      "Clock",
      clock(now()),
      isApart ? "Differs from this device's" : clock_is_synchronised ? "Synchronised" : "Not synchronised",
    ),
    row("Disk", size(free_bytes), "Free for the history"),
    spent.length ? spent.map(spending) : row("Models", "None", "No holon here uses one"),
  );
}

function alerts(list) {
  const row = ({ holon, name, event }) =>
    h(
      "li",
      h(
        "a.row",
        { href: to({ page: "history", as: holon, event: event.seq }) },
        h(
          ".grow",
          h("span.clamp", worded(event.headline)),
          event.said && h("small.clamp", worded(event.said)),
          h("small", `${name} · ${ago(event.time)}`),
        ),
      ),
    );
  return list.length
    ? h("ul.card.rows", list.map(row))
    : h(".card", empty("No alerts", "What needs your eye on this node is kept here."));
}

export function render(loaded, _, sinceS, isLost) {
  const isUnsure = isLost || sinceS > TRUSTED_S;
  const parts = loaded.parts.toSorted(
    (a, b) => Math.sign(b.outputs.length) - Math.sign(a.outputs.length) || a.name.localeCompare(b.name),
  );
  return [
    verdict(loaded, sinceS, isUnsure),
    parts.length
      ? h(
          ".parts",
          parts.filter(hasDevices).map((each) => partCard(each, sinceS, isUnsure)),
          otherParts(
            parts.filter((each) => !hasDevices(each)),
            isUnsure,
          ),
        )
      : h(
          ".card",
          empty(
            "Nothing to watch yet",
            "An owner can make a part on the Controls page, or connect in the Inbox to one that lets this node observe it.",
          ),
        ),
    h(".columns", section("Latest alerts", alerts(loaded.alerts)), section("This machine", machine(loaded))),
  ];
}
