// The Overview's headline: the worst concern, with since when and what to do, or "All fine" if that is known.

import { h } from "../dom.js";
import { icon } from "../icons.js";
import { call, may, session } from "../node.js";
import { to } from "../route.js";
import { button, withCode } from "../widgets.js";
import { age, ago, clock, count } from "../words.js";
import { sinceWhen } from "./lines.js";
import { stopNotice } from "./stopping.js";

const TONES = { problem: "bad", unknown: "warn", warning: "warn" };

/** Where the cause can be seen or mended, for a holon of this node. */
function linkTo({ key, holon }) {
  if (!session.me.holons.some((each) => each.id === holon)) return null;
  const link = (label, where) => h("a.button", { href: to({ ...where, as: holon }) }, label);
  const [kind] = key.split(":");
  if (["paused", "failing", "interrupted", "schedule", "config"].includes(kind))
    return link("Open the Arrangement", { page: "arrangement" });
  if (kind === "alert") return link("Open the alerts", { page: "history", kind: "Alerts" });
  return kind === "reported" && link("Open the History", { page: "history" });
}

function times({ level, since, last_heard, is_stale, is_acknowledged }) {
  const said = [
    since && level !== "notice" && sinceWhen(since),
    is_stale && "It may be over by now.",
    last_heard && `Last heard ${ago(last_heard)}.`,
    is_acknowledged && "Acknowledged.",
  ];
  return said.some(Boolean) && h("p.soft.since", said.filter(Boolean).join(" "));
}

function particulars(concern, isUnsure) {
  const { level, detail, fix, ids, is_acknowledged } = concern;
  const acknowledge = async () => {
    for (const id of ids) await call("concerns.acknowledge", null, { id });
  };
  const mayAcknowledge = may("own") && level !== "notice" && ids.length > 0 && !is_acknowledged && !isUnsure;
  return [
    times(concern),
    detail && h("p.soft.said", withCode(detail)),
    fix && h("p.fix", withCode(fix)),
    h(".tools", linkTo(concern), mayAcknowledge && button("Acknowledge", acknowledge)),
  ];
}

function folded(label, concerns, isUnsure) {
  const item = (each) =>
    h(
      "li",
      { "data-key": each.ids[0] ?? each.text },
      h("strong", withCode(each.text)),
      particulars(each, isUnsure),
    );
  return (
    concerns.length > 0 &&
    h(
      "details",
      { "data-key": label },
      h("summary", count(concerns.length, label)),
      h("ul", concerns.map(item)),
    )
  );
}

/** The first on the page is its heading. Its words are read out when they change. */
function banner({ key, tone, seal, title, content }, place) {
  return h(
    "section.verdict",
    { class: tone, "data-key": key },
    h("span.seal", icon(seal)),
    h(".grow", h(place ? "h2.headline" : "h1.headline", { "aria-live": "polite" }, title), content),
  );
}

function fine({ parts, as_of }) {
  const total = (key) => parts.reduce((sum, part) => sum + part[key].length, 0);
  const [sensors, outputs] = [total("sensors"), total("outputs")];
  const size = `${count(parts.length, "part")}, with ${count(sensors, "sensor")} and ${count(outputs, "output")}. `;
  const content = h("p.soft", sensors + outputs > 0 && size, `No concern is open, as of ${clock(as_of)}.`);
  return { key: "verdict", tone: "good", seal: "fine", title: "All fine", content };
}

function unsure({ problems }, sinceS) {
  return {
    key: "verdict",
    tone: "warn",
    seal: "trouble",
    title: "Not known to be fine",
    content: [
      h("p.soft", `Below is the last that this page heard, ${age(sinceS)}.`),
      folded("last known concern", problems, true),
    ],
  };
}

export function verdict(loaded, sinceS, isUnsure) {
  if (isUnsure) return banner(unsure(loaded, sinceS), 0);
  const stops = loaded.problems.filter((each) => each.key === "stopped");
  const [worst, ...others] = loaded.problems.filter((each) => each.key !== "stopped");
  const trouble = worst && {
    key: "verdict",
    tone: TONES[worst.level],
    seal: "trouble",
    title: withCode(worst.text),
    content: [particulars(worst), folded("more concern", others)],
  };
  const stop = stops.length > 0 && stopNotice(stops, loaded);
  // A valve that would not close matters more than that it was told to.
  const isUrgent = worst?.level === "problem" && !worst.is_acknowledged && !worst.is_stale;
  const shown = (isUrgent ? [trouble, stop] : [stop, trouble]).filter(Boolean);
  if (!shown.length) shown.push(fine(loaded));
  shown.at(-1).content = [shown.at(-1).content, folded("note", loaded.notices)];
  return shown.map(banner);
}
