// Water and run time: a card with bars for each output and each water meter.

import { h } from "../dom.js";
import { now } from "../node.js";
import { facts, pill } from "../widgets.js";
import { count, plain } from "../words.js";
import { plot, table } from "./chart_plot.js";
import { amount, cellAt, nameOfCell, runTime, zoneInWords } from "./chart_words.js";

export const HINT = "Touch or point to read values";

const FEWEST_CELLS = { "5m": 12, hour: 6, day: 7 };
const NO_RUNS = { onS: 0, unconfirmedS: 0, runs: 0, litres: 0, unknownS: 0 };

/** The time before a holon had any statistics is left off the axis. */
export function firstCellOf(grid, firstMs) {
  const cells = grid.edges.length - 1;
  if (firstMs === null || firstMs >= grid.edges.at(-1)) return 0;
  return Math.max(0, Math.min(cellAt(grid, firstMs), cells - FEWEST_CELLS[grid.by]));
}

export function laneOf(part, { name, is_meter, totals, times }) {
  const named = ([cell, onS, unconfirmedS, runs, litres, unknownS]) => {
    return { cell, onS, unconfirmedS, runs, litres, unknownS };
  };
  const all = totals.map(named);
  const sum = (key) => all.reduce((total, each) => total + each[key], 0);
  const byCell = new Map(all.map((each) => [each.cell, each]));
  // A meter that said nothing has measured nothing, but an output with no runs was off.
  const isKnown = (cell) => !is_meter && part.grid.edges[cell + 1] > (part.first_ms ?? Infinity);
  const withWater = all.filter(({ litres }) => litres !== null).length;
  return {
    name: plain(name),
    isMeter: is_meter,
    grid: part.grid,
    totals: all,
    times,
    at: (cell) => byCell.get(cell) ?? (isKnown(cell) ? NO_RUNS : null),
    sum: Object.fromEntries(Object.keys(NO_RUNS).map((key) => [key, sum(key)])),
    hasWater: is_meter || withWater > 0,
    isWaterWhole: withWater === all.length,
  };
}

function water(lane, total) {
  if (total?.litres == null) return lane.isMeter ? "no reading" : "not known";
  const litres = lane.isMeter ? amount(total.litres, "L") : amount(Number(total.litres.toPrecision(3)), "L");
  if (lane.isMeter) return total.unknownS >= 1 ? `at least ${litres}` : litres;
  return total.litres ? `about ${litres}` : litres;
}

export function ran(total) {
  if (!total) return "not known";
  const doubt = total.onS - total.unconfirmedS >= 1 ? ", partly unconfirmed" : ", unconfirmed";
  return total.onS ? `${runTime(total.onS)}${total.unconfirmedS >= 1 ? doubt : ""}` : "did not run";
}

export function runsInWords({ sum: { onS, runs, unconfirmedS } }) {
  if (!onS) return "None";
  const doubt = unconfirmedS >= 1 ? `. The device did not confirm ${runTime(unconfirmedS)} of it` : "";
  return `${runTime(onS)}${runs ? ` in ${count(runs, "run")}` : ", in a run that began earlier"}${doubt}`;
}

export function waterInWords(lane) {
  if (!lane.hasWater) return null;
  if (!lane.totals.length) return "No readings";
  const total = water(lane, lane.sum);
  if (!lane.isMeter) {
    const part = lane.isWaterWhole ? "" : ", for the runs at which one was set";
    return `${total}, estimated from the run time and the flow that is set${part}`;
  }
  const unknown = lane.sum.unknownS >= 1 ? `, without ${runTime(lane.sum.unknownS)} that had no value` : "";
  return `${total}, measured${unknown}`;
}

export const notesOf = (notes) => notes.map((each) => h("p.soft.chart-note", each));

function prepareLane(part, usage) {
  const [lane, { grid }, nowMs] = [laneOf(part, usage), part, now()];
  const firstCell = firstCellOf(grid, part.first_ms);
  const cells = [...grid.edges.keys()].slice(0, -1);
  const showsWater = lane.hasWater && lane.isWaterWhole;
  const longest = Math.max(0, ...lane.totals.map(({ onS }) => onS));
  const [unit, seconds] = longest > 3 * 3600 ? ["h", 3600] : ["min", 60];
  const height = (total) => total && (showsWater ? total.litres : total.onS / seconds);
  const waterLabel = lane.isMeter ? "Water, measured" : "Water, estimated";
  const columns = [
    lane.hasWater && [waterLabel, (total) => water(lane, total)],
    !lane.isMeter && ["Run time", ran],
  ].filter(Boolean);
  const read = (cell) => ({
    title: cell === null ? HINT : nameOfCell(grid, cell),
    rows: columns.map(([label, words], place) => ({
      swatch: (place === 0) === (showsWater || !lane.hasWater) ? "runs" : "blank",
      label,
      value: words(cell === null ? (lane.isMeter && !lane.totals.length ? null : lane.sum) : lane.at(cell)),
    })),
  });
  const row = (cell) => [
    nameOfCell(grid, cell),
    ...columns.map(([, words]) => words(lane.at(cell))),
    ...(lane.isMeter ? [] : [lane.at(cell)?.runs ?? ""]),
  ];
  const title = `${part.part}: ${lane.name}`;
  return {
    title,
    lane,
    key: `${part.peer ?? part.holon} ${usage.name} ${usage.is_meter}`,
    drawing: {
      label: `Chart of ${title}`,
      grid,
      firstCell,
      nowMs,
      bars: { unit: showsWater ? "L" : unit, values: cells.map((cell) => height(lane.at(cell))) },
      read,
    },
    rows: () => [
      [
        grid.by === "day" ? "Day" : "Hour",
        ...columns.map(([label]) => label),
        ...(lane.isMeter ? [] : ["Runs"]),
      ],
      ...cells
        .filter((cell) => cell >= firstCell && grid.edges[cell] <= nowMs)
        .reverse()
        .map(row),
    ],
  };
}

/** Works out once what `render` shows each second. */
export function prepare({ parts, left_out }) {
  return {
    parts: parts.map((part) => ({ ...part, cards: part.usage.map((each) => prepareLane(part, each)) })),
    leftOut: left_out,
  };
}

function card(part, { title, key, lane, drawing, rows }) {
  return h(
    "section.card.charted",
    { "data-key": key, "aria-label": title },
    h(".spread", h("h2", title), lane.hasWater && pill(lane.isMeter ? "Measured" : "Estimated", "water")),
    plot(key, drawing),
    facts([
      ["Run time", !lane.isMeter && runsInWords(lane)],
      ["Water", waterInWords(lane)],
    ]),
    notesOf([...part.notes, zoneInWords(part.grid)]),
    table(key, `Table of ${title}`, rows),
  );
}

export function render({ parts, leftOut }) {
  const without = (part) =>
    h(
      "section.card.charted",
      { "data-key": part.peer ?? part.holon, "aria-label": part.part },
      h("h2", part.part),
      part.problem && h("p.chart-problem", part.problem),
      notesOf(part.notes),
    );
  const cards = parts.flatMap((part) =>
    part.cards.length ? part.cards.map((x) => card(part, x)) : without(part),
  );
  return [
    cards.length
      ? h(".chart-usages", cards)
      : h("section.card.charted", h("p.soft", "No part has an output or a water meter.")),
    leftOut > 0 && h("p.soft", `${count(leftOut, "more part")} can be chosen one by one, under Show.`),
  ];
}
