// The holarchy as a picture: people, then wholes, then their parts.

import { h } from "../dom.js";
import { icon } from "../icons.js";
import { session, view } from "../node.js";
import { to } from "../route.js";
import { charter, chips, empty, heading, pill } from "../widgets.js";
import { relationship } from "./peer.js";

const ROW_PX = 128;

export async function load({ unit: wanted, as }) {
  const { units, ties, parts } = await view("network");
  const unit = units.find((each) => each.id === (wanted ?? ties[0]?.peer)) ?? units[0];
  const knowers = [...new Set(ties.filter((tie) => tie.peer === unit.id).map((tie) => tie.holon))];
  const knower = knowers.includes(as) ? as : knowers[0];
  return {
    units,
    edges: edgesOf(ties, parts),
    unit,
    knowers,
    knower,
    known: knower && (await view("peer", knower, { peer: unit.id })),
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

function picture(units, edges, chosen) {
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
  );
}

export function render({ units, edges, unit, knowers, knower, known }) {
  const nameOf = (id) => units.find((each) => each.id === id).name;
  const seenBy = knowers.map((id) => ({
    text: `As ${nameOf(id)} sees it`,
    where: { page: "network", unit: unit.id, as: id },
    isChosen: id === knower,
  }));
  return [
    heading(
      "Network",
      "Who this node's holons know. Choose one to see its charter, and how far it is trusted.",
    ),
    picture(units, edges, unit),
    h(
      "header.heading.second",
      h("h2", unit.name),
      h(".tools", !unit.online && pill("Out of reach", "warn"), pill(`id …${unit.id.slice(-8)}`)),
    ),
    chips("Whose view", seenBy),
    known
      ? relationship(knower, nameOf(knower), known)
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
