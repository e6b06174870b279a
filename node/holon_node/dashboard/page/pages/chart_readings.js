// One sensor's chart, with what it is compared with, its setpoints and its outputs' runs.

import { h } from "../dom.js";
import { now } from "../node.js";
import { facts } from "../widgets.js";
import { capital, count, plain } from "../words.js";
import { plot, table } from "./chart_plot.js";
import { HINT, firstCellOf, laneOf, notesOf, ran, runsInWords, waterInWords } from "./chart_usage.js";
import { amount, cellAt, figure, nameOfCell, range, runTime, startOf, zoneInWords } from "./chart_words.js";

const LONGEST_PAUSE_MS = 2 * 3_600_000;

const named = ([cell, readings, mean, low, high]) => ({ cell, readings, mean, low, high });

function merged(first, second) {
  if (!first) return second;
  const readings = first.readings + second.readings;
  const mean = first.mean + ((second.mean - first.mean) * second.readings) / readings;
  return { readings, mean, low: Math.min(first.low, second.low), high: Math.max(first.high, second.high) };
}

/** The stretches between two points that are more than the sensor's usual pause between two readings. */
function gapsIn(points, { edges }) {
  const pairs = points.slice(1).map((point, place) => [points[place], point]);
  const pauses = pairs.map(([before, { cell, readings }]) => (edges[cell] - edges[before.cell]) / readings);
  const usual = pauses.sort((a, b) => a - b)[pauses.length >> 1];
  return pairs
    .map(([before, after]) => ({ from: before.cell + 1, until: after.cell }))
    .map((gap) => ({ ...gap, lengthMs: edges[gap.until] - edges[gap.from] }))
    .filter(({ lengthMs }) => lengthMs > Math.min(1.5 * usual, LONGEST_PAUSE_MS));
}

function curveOf(given, place, chart) {
  const grid = given.grid ?? chart.grid;
  const points = given.points.map(named);
  const gaps = gapsIn(points, grid);
  const placeOf = (cell) => (given.places ? given.places[cell] : cell);
  const cells = Array.from({ length: chart.grid.edges.length - 1 });
  for (const point of points.filter(({ cell }) => placeOf(cell) !== null))
    cells[placeOf(point.cell)] = merged(cells[placeOf(point.cell)], point);
  // uPlot draws a line across `undefined`, and breaks it at `null`.
  for (const { from, until } of gaps)
    for (let cell = from; cell < until; cell++) if (placeOf(cell) !== null) cells[placeOf(cell)] ??= null;
  const [mean, low, high] = ["mean", "low", "high"].map((key) => cells.map((each) => each && each[key]));
  return {
    label: given.places ? `The ${chart.runs.window.span} before` : `${given.part}: ${plain(given.sensor)}`,
    tone: place ? (given.places ? "soft" : "warn") : "good",
    isSecond: place > 0,
    unit: given.unit,
    problem: given.problem,
    whole: points.reduce(merged, null),
    ...{ grid, points, gaps, cells, mean, low, high },
  };
}

function setpointOf({ label, is_promise, levels }) {
  const at = (time) => levels.findLast(([since]) => since <= time);
  return { label, levels, at, tone: is_promise ? "bad" : "ink", dash: is_promise ? [2, 3] : [7, 4] };
}

function setpointInWords({ levels }, unit) {
  const given = levels.filter(([, low]) => low !== null);
  const [low, high] = [Math.min(...given.map((x) => x[1])), Math.max(...given.map((x) => x[2]))];
  const isOneChange = given.length === 2 && given.every(([, low, high]) => low === high);
  return isOneChange ? `${figure(given[0][1])}, then ${amount(given[1][1], unit)}` : range(low, high, unit);
}

function reading(point, unit) {
  if (!point) return "no reading";
  const spread =
    figure(point.low) === figure(point.high) ? "" : ` (${figure(point.low)} to ${figure(point.high)})`;
  return `${amount(point.mean, unit)}${spread}`;
}

function summary({ points, whole, gaps, grid, unit }, nowMs) {
  const extreme = (key) => {
    const { cell } = points.find((each) => each[key] === whole[key]);
    return [h("strong", amount(whole[key], unit)), ` on ${nameOfCell(grid, cell)}`];
  };
  const longest = gaps.toSorted((a, b) => b.lengthMs - a.lengthMs)[0];
  const length = ({ from, until, lengthMs }) =>
    grid.by === "day" ? count(until - from, "day") : runTime(lengthMs / 1000);
  const others = gaps.length > 1 ? `, and in ${count(gaps.length - 1, "other gap")}` : "";
  const last = points.at(-1).cell;
  const hasEnded = Math.min(nowMs, grid.edges.at(-1)) - grid.edges[last + 1] > LONGEST_PAUSE_MS;
  return facts([
    ["Lowest", extreme("low")],
    ["Highest", extreme("high")],
    ["Mean", `${amount(whole.mean, unit)}, of ${count(whole.readings, "reading")}`],
    ["No readings", longest && `for ${length(longest)} from ${startOf(grid, longest.from)}${others}`],
    ["Last reading", hasEnded && startOf(grid, last)],
  ]);
}

/** Works out once what `render` shows each second. */
export function prepare(chart) {
  const [{ grid, runs }, nowMs] = [chart, now()];
  const curves = chart.curves.map((each, place) => curveOf(each, place, chart));
  const setpoints = chart.setpoints.map(setpointOf);
  const outputs = runs.usage.map((each) => laneOf(runs, each));
  const lanes = outputs.filter(({ sum }) => sum.onS || outputs.length === 1);
  const idle = outputs.filter((each) => !lanes.includes(each)).map(({ name }) => name);
  const { unit } = curves[0];
  const firsts = curves.map(({ cells }) => cells.findIndex(Boolean)).filter((cell) => cell >= 0);
  const firstCell = Math.min(firstCellOf(grid, runs.first_ms), ...firsts);
  const laneCell = (cell) => cellAt(runs.grid, grid.edges[cell]);

  const curveRow = ({ tone, isSecond, label, unit, whole, cells }, cell) => ({
    swatch: `${isSecond ? "second" : "first"} ${tone}`,
    label,
    value:
      cell === null
        ? whole
          ? range(whole.low, whole.high, unit)
          : "no readings"
        : reading(cells[cell], unit),
  });
  const ranIn = (times, cell) => {
    const [start, end] = [grid.edges[cell], grid.edges[cell + 1]];
    const overlap = ([from, until]) => Math.max(0, Math.min(until, end) - Math.max(from, start));
    return { onS: times.reduce((sum, each) => sum + overlap(each), 0) / 1000 };
  };
  const laneRow = (lane, cell) => {
    const total = cell === null ? lane.sum : lane.at(laneCell(cell));
    const isFine = cell !== null && grid.by === "5m";
    const times = isFine && lane.times[laneCell(cell)];
    return {
      swatch: "runs",
      label: capital(lane.name) + (isFine && !times && total?.onS ? ", in that hour" : ""),
      value: ran(times ? ranIn(times, cell) : total),
    };
  };
  const levelAt = (setpoint, cell) => {
    const [, low = null, high] = setpoint.at(grid.edges[cell + 1] - 1) ?? [];
    return low === null ? "not known" : range(low, high, unit);
  };
  const setpointRow = (setpoint, cell) => ({
    swatch: `setpoint ${setpoint.tone}`,
    label: setpoint.label,
    value: cell === null ? setpointInWords(setpoint, unit) : levelAt(setpoint, cell),
  });
  const read = (cell) => ({
    title: cell === null ? HINT : nameOfCell(grid, cell),
    rows: [...curves.map((each) => curveRow(each, cell)), ...lanes.map((each) => laneRow(each, cell))],
    setpoints: setpoints.map((each) => setpointRow(each, cell)),
  });

  const beginsLane = (cell) => runs.grid.edges[laneCell(cell)] === grid.edges[cell];
  const hasRun = (cell) => beginsLane(cell) && lanes.some((lane) => lane.at(laneCell(cell))?.onS);
  const row = (cell) => [
    startOf(grid, cell),
    ...curves.flatMap(({ cells }) =>
      ["low", "mean", "high"].map((x) => (cells[cell] ? figure(cells[cell][x]) : "–")),
    ),
    ...lanes.map((lane) => (beginsLane(cell) ? ran(lane.at(laneCell(cell))) : "")),
    ...setpoints.map((each) => levelAt(each, cell)),
  ];
  const headings = ({ label, unit }) =>
    ["Low", "Mean", "High"].map((each) => `${each}${curves[1] ? `, ${label}` : ""}${unit && ` (${unit})`}`);
  const rows = () => [
    [
      grid.by === "day" ? "Day" : "From",
      ...curves.flatMap(headings),
      ...lanes.map(({ name }) => `${capital(name)}${grid.by === "5m" ? ", in the hour" : ""}`),
      ...setpoints.map(({ label }) => label),
    ],
    ...[...curves[0].cells.keys()]
      .filter((cell) => curves.some(({ cells }) => cells[cell]) || hasRun(cell))
      .reverse()
      .map(row),
  ];
  const label = `Chart of ${curves[0].label}`;
  const drawn = curves.filter(({ whole }, place) => whole || !place);
  const isDay = runs.window.span === "day";
  const drawing = { label, grid, firstCell, nowMs, curves: drawn, setpoints, lanes, isDay, read };
  const isEmpty = !curves.some(({ whole }) => whole) && !lanes.some(({ sum }) => sum.onS);
  return { parts: [runs], curves, drawing, rows, idle, isEmpty };
}

export function render({ parts: [runs], curves, drawing, rows, idle, isEmpty }) {
  const { grid, lanes, nowMs } = drawing;
  const problems = curves.map(({ problem }) => problem && h("p.chart-problem", problem));
  const period = { "5m": "five minutes", hour: "hour", day: "day" }[grid.by];
  const notes = [
    !isEmpty && idle.length > 0 && `Did not run: ${idle.join(", ")}.`,
    ...runs.notes,
    !isEmpty &&
      `The line is the mean of each ${period}, and the band goes from its lowest reading to its highest. ` +
        zoneInWords(grid),
    lanes.some(({ totals, times }) => totals.some(({ cell, onS }) => onS && !times[cell])) &&
      (runs.window.span === "day"
        ? "A pale box is an hour in which an output ran, at times that are not known here. " +
          "It is filled by the share of the hour that it ran."
        : `A blue bar's height shows how long an output ran in that ${period}.`),
    !isEmpty && runs.peer && `The setpoints of ${runs.part} are on its own node's dashboard.`,
  ];
  const block = (title, content) => h("div", h("h3", title), content);
  return h(
    "section.card.charted",
    { "data-key": "readings", "aria-label": curves[0].label },
    problems,
    isEmpty
      ? !runs.problem && h("p.chart-nothing.soft", "There are no readings in this period.")
      : [
          plot("readings", drawing),
          h(
            ".chart-summaries",
            curves.map((each) =>
              block(each.label, each.whole ? summary(each, nowMs) : h("p.soft", "No readings")),
            ),
            lanes.map((lane) =>
              block(
                `${runs.part}: ${lane.name}`,
                facts([
                  ["Run time", runsInWords(lane)],
                  ["Water", waterInWords(lane)],
                ]),
              ),
            ),
          ),
        ],
    notesOf(notes.filter(Boolean)),
    !isEmpty && table("readings", `Table of ${curves[0].label}`, rows),
  );
}
