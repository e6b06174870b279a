// "All fine" or the worst problem, then each part with its readings and outputs, then the machine.

import { h } from "../dom.js";
import { icon } from "../icons.js";
import { now, session, view } from "../node.js";
import { to } from "../route.js";
import { headline, said } from "../sentences.js";
import { empty, meter, pill, section, withCode } from "../widgets.js";
import { age, ago, capital, clock, count, number, plain, size } from "../words.js";
import { chart, keepUp } from "./chart.js";
import { outputTile } from "./outputs.js";

const TROUBLES = { waiting: ["No reading yet", ""], stale: ["Gone quiet", "bad"], fault: ["Fault", "bad"] };
const CLOCK_APART_MS = 120_000;

export async function load() {
  const loaded = await view("overview");
  for (const part of loaded.parts) for (const sensor of part.sensors) keepUp(part, sensor);
  return loaded;
}

const UNHEARD = { level: "warning", text: "Not known to be fine", fix: "Below is the last that was heard." };

function verdict({ problems, parts }, sinceS, isLost) {
  const [worst, ...others] = isLost && !problems.length ? [UNHEARD] : problems;
  const total = (key) => parts.reduce((sum, part) => sum + part[key].length, 0);
  const tone = !worst ? "good" : worst.level === "problem" ? "bad" : "warn";
  const devices = total("sensors") + total("outputs") > 0;
  const asOf = `No concern is open, as of ${clock(now() - 1000 * sinceS)}.`;
  const calm = devices
    ? `${count(parts.length, "part")}, with ${count(total("sensors"), "sensor")} and ${count(total("outputs"), "output")}. ${asOf}`
    : asOf;
  return h(
    "section.verdict",
    { class: tone, "data-key": "verdict" },
    h("span.seal", icon(worst ? "trouble" : "fine")),
    h(
      ".grow",
      h("h1", { "aria-live": "polite" }, worst ? worst.text : "All fine"),
      h("p.soft", worst ? withCode(worst.fix) : calm),
      others.length > 0 &&
        h(
          "details",
          h("summary", `${others.length} more`),
          h(
            "ul",
            others.map((each) => h("li", each.text, " ", h("span.soft", withCode(each.fix)))),
          ),
        ),
    ),
  );
}

function sensorTile(part, sensor, sinceS) {
  const trouble = sensor.state !== "ok" && pill(...(TROUBLES[sensor.state] ?? [sensor.state]));
  return h(
    ".tile",
    { "data-key": `sensor ${sensor.name}`, role: "group", "aria-label": `${part.name} ${sensor.name}` },
    h(".tile-top", h("h3", capital(plain(sensor.name))), trouble || h("small", age(sensor.age_s + sinceS))),
    h("p.value", sensor.value == null ? "–" : [number(sensor.value), h("span.unit", sensor.unit)]),
    trouble &&
      h(
        "p.soft",
        capital(sensor.fault ?? ""),
        sensor.age_s != null && ` Last good reading ${age(sensor.age_s + sinceS)}.`,
      ),
    chart(part, sensor),
  );
}

const place = (part) =>
  part.seen_by && (part.answers ? h("small", "on another node") : pill("No answer", "bad"));
const hasDevices = (part) => part.sensors.length + part.outputs.length > 0;

function otherParts(parts) {
  const row = (part) =>
    h("li.row", h(".grow", h(".tile-top", h("h2", part.name), place(part)), h("small", part.purpose)));
  return parts.length > 0 && h("ul.card.rows.others", parts.map(row));
}

function partCard(part, sinceS) {
  const tiles = [
    ...part.sensors.map((each) => sensorTile(part, each, sinceS)),
    ...part.outputs.map((each) => outputTile(part, each, sinceS)),
  ];
  return h(
    "article.card.part",
    { "data-key": part.id, class: tiles.length > 2 && "broad" },
    h("header", h(".tile-top", h("h2", part.name), place(part)), h("small", part.purpose)),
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
          h("span.clamp", (event.type !== "run.failed" && said(event)) || headline(event)),
          h("small", `${name} · ${ago(event.time)}`),
        ),
      ),
    );
  return list.length
    ? h("ul.card.rows", list.map(row))
    : h(".card", empty("No alerts", "What needs your eye on this node is kept here."));
}

export function render(loaded, _, sinceS, isLost) {
  const parts = loaded.parts.toSorted(
    (a, b) => Math.sign(b.outputs.length) - Math.sign(a.outputs.length) || a.name.localeCompare(b.name),
  );
  return [
    verdict(loaded, sinceS, isLost),
    parts.length
      ? h(
          ".parts",
          parts.filter(hasDevices).map((each) => partCard(each, sinceS)),
          otherParts(parts.filter((each) => !hasDevices(each))),
        )
      : h(
          ".card",
          empty(
            "Nothing to watch yet",
            "Make a part with `holon-node new bed --from irrigation`, or connect to one that lets you observe it.",
          ),
        ),
    h(".columns", section("Latest alerts", alerts(loaded.alerts)), section("This machine", machine(loaded))),
  ];
}
