// The holarchy as a picture (people, then wholes, then their parts), and every peer in a list.

import { h } from "../dom.js";
import { icon } from "../icons.js";
import { session, view } from "../node.js";
import { go, to } from "../route.js";
import { avatar, back, charter, chips, empty, heading, pill } from "../widgets.js";
import { relationship } from "./peer.js";

const ROW_PX = 128;
const DRAWN = 24; // peers on other nodes, besides wholes and their parts

export async function load({ unit: wanted, as, list, words, after, from }) {
  if (list && !wanted)
    return { listed: await view("peer_list", null, { words, after, former: list === "former" }) };
  const whole = await view("network");
  const ranked = new Set(whole.parts.flat());
  const others = whole.units.filter((each) => !each.local && !ranked.has(each.id));
  const left = new Set(others.slice(DRAWN).map((each) => each.id));
  const units = whole.units.filter((each) => !left.has(each.id));
  const ties = whole.ties.filter((tie) => !left.has(tie.peer));
  // A former peer, or one beyond the picture, is known only by the holon that the address names.
  const isKnown = wanted && (as || whole.units.some((each) => each.id === wanted));
  const id = isKnown ? wanted : (ties[0]?.peer ?? units[0].id);
  const named = isKnown && as ? [as] : [];
  const knowers = [
    ...new Set([...whole.ties.filter((tie) => tie.peer === id).map((tie) => tie.holon), ...named]),
  ];
  const knower = named[0] ?? knowers[0];
  const skip = Math.max(0, Math.floor(Number(from)) || 0);
  const [known, trust] = knower
    ? await Promise.all([view("peer", knower, { peer: id }), view("trust", knower, { peer: id, skip })])
    : [];
  return {
    units,
    edges: edgesOf(ties, whole.parts),
    isCut: left.size > 0,
    unit: whole.units.find((each) => each.id === id) ?? known.peer,
    knowers,
    knower,
    known,
    trust: { ...trust, skip },
  };
}

/** Each pair once. */
function edgesOf(ties, parts) {
  const edges = [
    ...ties.map(({ holon, peer }) => ({ from: holon, into: peer })),
    ...parts.map(([from, into]) => ({ from, into, isPart: true })),
  ];
  return [...new Map(edges.map((edge) => [[edge.from, edge.into].sort().join(), edge])).values()];
}

function layOut(units, edges, perRow) {
  const wholesOf = (id) => edges.filter((edge) => edge.isPart && edge.into === id).map((edge) => edge.from);
  const depth = (id, path = []) =>
    path.includes(id) || path.length > 4
      ? 0
      : 1 + Math.max(0, ...wholesOf(id).map((each) => depth(each, [...path, id])));
  const lowest = Math.max(...units.map((unit) => depth(unit.id)));
  const tierOf = ({ id, kind }) => {
    if (edges.some((edge) => edge.isPart && [edge.from, edge.into].includes(id))) return depth(id);
    return kind === "human" ? 0 : lowest;
  };
  const tiers = [];
  for (const unit of units.toSorted((a, b) => a.name.localeCompare(b.name)))
    (tiers[tierOf(unit)] ??= []).push(unit);
  const rows = tiers.flatMap((tier) => {
    const each = Math.ceil(tier.length / Math.ceil(tier.length / perRow));
    return Array.from({ length: Math.ceil(tier.length / each) }, (_, row) =>
      tier.slice(row * each, (row + 1) * each),
    );
  });
  const places = new Map();
  rows.forEach((row, down) =>
    row.forEach((unit, along) =>
      places.set(unit.id, {
        x: (100 * (along + 0.5)) / row.length,
        width: 98 / row.length,
        y: 52 + down * ROW_PX,
      }),
    ),
  );
  return { places, height: rows.length * ROW_PX + 8 };
}

function curve(a, b) {
  if (a.y === b.y)
    return `M${a.x} ${a.y}Q${(a.x + b.x) / 2} ${a.y - 30 - Math.abs(a.x - b.x) / 1.5} ${b.x} ${b.y}`;
  // Around whoever stands between the two.
  if (Math.abs(a.y - b.y) > ROW_PX && Math.abs(a.x - b.x) < 12)
    return `M${a.x} ${a.y}Q${a.x + 30} ${(a.y + b.y) / 2} ${b.x} ${b.y}`;
  return `M${a.x} ${a.y}L${b.x} ${b.y}`;
}

function picture(units, edges, chosen, isCut) {
  const { places, height } = layOut(units, edges, innerWidth < 600 ? 4 : 6);
  const edge = ({ from, into, isPart }) =>
    h("path", {
      d: curve(places.get(from), places.get(into)),
      class: `${isPart ? "part-of" : "knows"} ${[from, into].includes(chosen.id) ? "lit" : ""}`,
    });
  const node = (unit) => {
    const { x, y, width } = places.get(unit.id);
    const shape =
      unit.kind === "human"
        ? "person"
        : edges.some((each) => each.isPart && each.from === unit.id)
          ? "whole"
          : "software";
    const note =
      unit.id === session.me.id ? "you" : unit.local ? "here" : unit.online ? "elsewhere" : "out of reach";
    return h(
      "a.unit-mark",
      {
        "data-key": unit.id,
        href: to({ page: "network", unit: unit.id }),
        "aria-current": unit === chosen && "true",
        class: unit.local ? "local" : unit.online ? "" : "away",
        style: { left: `${x}%`, top: `${y}px`, "max-width": `${width}%` },
      },
      h("span.disc", icon(shape)),
      h("span.tag", h("strong", unit.name), h("small", note)),
    );
  };
  return h(
    ".card.picture",
    h(
      ".canvas",
      { style: { height: `${height}px` } },
      h(
        "svg",
        { viewBox: `0 0 100 ${height}`, preserveAspectRatio: "none", "aria-hidden": "true" },
        edges.map(edge),
      ),
      units.map(node),
    ),
    h("p.legend", h("span.key.part-of", "A whole and its part"), h("span.key.knows", "Connected")),
    isCut && h("p.legend", "There are more peers than fit here. All are in the list."),
  );
}

const STATES = {
  requested: ["Asked to connect", "water"],
  disconnected: ["Disconnected"],
  blocked: ["Blocked", "bad"],
};

const nameOf = (id) => session.me.holons.find((each) => each.id === id)?.name ?? "this holon";
const statePill = ({ state }) => state in STATES && pill(...STATES[state]);

function peerList({ peers, after }, where) {
  const row = (peer) =>
    h(
      "li",
      { "data-key": `${peer.holon} ${peer.id}` },
      h(
        "a.row",
        { href: to({ ...where, unit: peer.id, as: peer.holon }) },
        avatar(peer.name),
        h(".grow", h("strong", peer.name), h("small", `Known to ${nameOf(peer.holon)}`)),
        statePill(peer),
      ),
    );
  const onsubmit = (_, form) =>
    go({ page: "network", list: where.list, words: form.elements.words.value.trim() });
  const nothing = where.words
    ? "No name matches"
    : where.list === "former"
      ? "No peer has left or been blocked"
      : "No peers yet";
  return [
    h(
      "form.peer-search",
      { onsubmit, role: "search", "data-key": where.list },
      h("input", {
        name: "words",
        type: "search",
        value: where.words,
        maxlength: 200,
        placeholder: "Part of a name",
        "aria-label": "Part of a name",
      }),
      h("button", "Search"),
    ),
    peers.length > 0
      ? h("ul.card.rows", peers.map(row))
      : h(
          ".card",
          after
            ? empty("None so far", "There are more names to look through.")
            : empty(nothing, "Connections are made in the Inbox."),
        ),
    h(
      ".tools",
      where.after && h("a.button", { href: to({ ...where, after: null }) }, "From the start"),
      after && h("a.button", { href: to({ ...where, after }) }, "Further names"),
    ),
  ];
}

function chosenUnit({ unit, knowers, knower, known, trust }, where) {
  const seenBy = knowers.map((id) => ({
    text: `As ${nameOf(id)} sees it`,
    where: { ...where, unit: unit.id, as: id, from: null },
    isChosen: id === knower,
  }));
  const state = known && statePill(known.peer);
  return [
    h(
      "header.heading.second",
      h("h2", unit.name),
      h(".tools", state || (!unit.online && pill("Out of reach", "warn")), pill(`id …${unit.id.slice(-8)}`)),
    ),
    chips("Whose view", seenBy),
    known
      ? relationship(knower, nameOf(knower), known, trust, { ...where, unit: unit.id, as: knower })
      : h(
          ".columns",
          h(".card.padded", h("h3.eyebrow", "What it says of itself"), charter(unit.charter)),
          h(
            ".card",
            empty("No holon here is connected with it", "An owner makes connections from the Inbox."),
          ),
        ),
  ];
}

export function render(loaded, where) {
  const ways = [
    ["Picture", undefined],
    ["List", "peers"],
    ["Former and blocked", "former"],
  ].map(([text, list]) => ({ text, where: { page: "network", list }, isChosen: list === where.list }));
  if (where.list && !loaded.listed)
    return [
      back({ ...where, unit: null, as: null, from: null }, "The list"),
      heading("Network"),
      chosenUnit(loaded, where),
    ];
  return [
    heading(
      "Network",
      "Who this node's holons know. Choose one to see its charter, and how far it is trusted.",
    ),
    chips("Show", ways),
    loaded.listed
      ? peerList(loaded.listed, where)
      : [picture(loaded.units, loaded.edges, loaded.unit, loaded.isCut), chosenUnit(loaded, where)],
  ];
}
