// Paints a drawing with uPlot. The x axis counts the cells of the drawing's grid.
//
// A drawing has `grid`, `firstCell`, `nowMs`, and any of:
//   curves     { tone, unit, isSecond, mean, low, high }, with a value for each cell. null is a gap
//   bars       { unit, values }
//   setpoints  { tone, dash, levels }, where each level is [since, low, high]
//   lanes      { name, grid, totals, times }, an output's runs, painted under the curves. With `isDay`, an
//              hour is wide enough to be taken for one long run, so it is never painted solid

import { cellAt, marksOf } from "./chart_words.js";

const LANE_PX = 26;
const FONT = "12px Inter, system-ui, sans-serif";
const LARGEST = 1e15; // beyond this, uPlot finds no steps for an axis

let library = null;

/** Trusted Types forbid giving a script its address, so index.html holds the two elements in a template. */
export function loadLibrary() {
  library ??= Promise.all(
    [...document.getElementById("chart-library").content.children].map((each) => {
      const element = document.head.appendChild(document.importNode(each));
      return new Promise((onload, onerror) => Object.assign(element, { onload, onerror }));
    }),
  ).catch(() => (library = null));
  return library;
}

/** A canvas knows neither CSS variables nor `light-dark()`. */
export function colourOf(element, tone) {
  element.style.setProperty("outline-color", `var(--${tone})`);
  return getComputedStyle(element).outlineColor;
}

const faint = (colour, alpha) => `rgba(${colour.match(/[\d.]+/g).slice(0, 3)},${alpha})`;
const bounded = (values) => values.map((each) => each && Math.max(-LARGEST, Math.min(LARGEST, each)));

function xOf(grid, time) {
  const cell = Math.max(0, Math.min(grid.edges.length - 2, cellAt(grid, time)));
  return cell + (time - grid.edges[cell]) / (grid.edges[cell + 1] - grid.edges[cell]);
}

/** A far setpoint would flatten the curve, so only the nearest and those close by widen the axis. */
function axisRange(curves, setpoints) {
  const values = bounded(curves.flatMap(({ low, high }) => [...low, ...high])).filter(Number.isFinite);
  let [low, high] = values.length ? [Math.min(...values), Math.max(...values)] : [0, 1];
  const levels = bounded(setpoints.flatMap(({ levels }) => levels.flatMap(([, ...each]) => each)));
  const distance = (value) => Math.max(low - value, value - high);
  const reach = Math.max((high - low) / 2, Math.min(...levels.filter(Number.isFinite).map(distance)));
  const near = levels.filter((each) => each !== null && distance(each) <= reach);
  [low, high] = [Math.min(low, ...near), Math.max(high, ...near)];
  const room = Math.max(high - low, Math.abs(high) / 20) || 1; // so that noise does not look like a storm
  return [(low + high) / 2 - 0.58 * room, (low + high) / 2 + 0.58 * room];
}

/** The cells that have a value and no neighbour, which a line would leave out. */
function loneCells(values) {
  const given = [...values.keys()].filter((cell) => values[cell] !== undefined);
  const has = (place) => values[given[place]] != null;
  return given.filter((_, place) => has(place) && !has(place - 1) && !has(place + 1));
}

function paintLanes(plot, { grid, lanes, isDay }, colour) {
  const { ctx, bbox } = plot;
  const px = uPlot.pxRatio;
  const x = (time) => Math.max(bbox.left, plot.valToPos(xOf(grid, time), "x", true));
  lanes.forEach((lane, place) => {
    const bottom = bbox.top + bbox.height + (place + 1) * LANE_PX * px;
    const longest = Math.max(...lane.totals.map(({ onS }) => onS));
    const bar = (left, width, share, alpha) => {
      const height = Math.max(2, (LANE_PX - 6) * Math.min(1, share)) * px;
      ctx.fillStyle = faint(colour("water"), alpha);
      ctx.fillRect(left, bottom - height, width, height);
    };
    const shade = (left, width) => {
      ctx.fillStyle = faint(colour("water"), 0.1);
      ctx.fillRect(left, bbox.top, width, bbox.height);
    };
    for (const { cell, onS } of lane.totals.filter((each) => each.onS > 0)) {
      const [left, right] = [x(lane.grid.edges[cell]), x(lane.grid.edges[cell + 1])];
      const width = right - left > 4 * px ? right - left - px : Math.max(right - left, px);
      if (lane.times[cell]) {
        for (const [from, until] of lane.times[cell]) {
          const trueWidth = Math.max(x(until) - x(from), 1.5 * px);
          bar(x(from), trueWidth, 1, 1);
          shade(x(from), trueWidth);
        }
      } else if (isDay) {
        bar(left, width, 1, 0.18);
        bar(left, width, onS / 3600, 1);
      } else {
        bar(left, width, onS / longest, 1);
        if (grid.by !== "day") shade(left, width);
      }
    }
    ctx.fillStyle = colour("line");
    ctx.fillRect(bbox.left, bottom, bbox.width, px);
    Object.assign(ctx, { fillStyle: colour("water"), textAlign: "right", textBaseline: "bottom" });
    const name = lane.name.length > 6 ? `${lane.name.slice(0, 3)}…${lane.name.slice(-2)}` : lane.name;
    ctx.fillText(name, bbox.left - 4 * px, bottom, bbox.left - 4 * px);
  });
}

function paintSetpoints(plot, { grid, setpoints, curves, nowMs }, colour) {
  const { ctx, bbox } = plot;
  const px = uPlot.pxRatio;
  const x = (time) => plot.valToPos(xOf(grid, time), "x", true);
  const y = (value) => plot.valToPos(value, curves[0].scale, true);
  ctx.beginPath();
  ctx.rect(bbox.left, bbox.top, bbox.width, bbox.height);
  ctx.clip();
  for (const { tone, dash, levels } of setpoints) {
    Object.assign(ctx, { strokeStyle: faint(colour(tone), 0.8), lineWidth: 1.2 * px });
    ctx.setLineDash(dash.map((each) => each * px));
    const isRange = levels.some(([, low, high]) => low !== high);
    for (const side of isRange ? [1, 2] : [1]) {
      ctx.beginPath();
      levels.forEach((level, place) => {
        if (level[side] === null) return;
        ctx[levels[place - 1]?.[side] == null ? "moveTo" : "lineTo"](x(level[0]), y(level[side]));
        ctx.lineTo(x(levels[place + 1]?.[0] ?? Math.min(nowMs, grid.edges.at(-1))), y(level[side]));
      });
      ctx.stroke();
    }
  }
}

function paintLoneRanges(plot, { curves }, colour) {
  for (const { tone, scale, mean, low, high } of curves) {
    plot.ctx.fillStyle = faint(colour(tone), 0.35);
    for (const cell of loneCells(mean)) {
      const [top, bottom] = [high[cell], low[cell]].map((each) => plot.valToPos(each, scale, true));
      const middle = plot.valToPos(cell + 0.5, "x", true);
      plot.ctx.fillRect(middle - uPlot.pxRatio, top, 2 * uPlot.pxRatio, bottom - top);
    }
  }
}

export function paint(element, drawing, onready) {
  const { grid, firstCell, curves = [], bars, setpoints = [], lanes = [] } = drawing;
  const colours = {};
  const colour = (tone) => (colours[tone] ??= colourOf(element, tone));
  const cells = grid.edges.length - 1;
  const data = [Array.from({ length: cells }, (_, cell) => cell + 0.5)];
  const [series, bands, axes] = [[{}], [], []];
  const scales = { x: { time: false, range: [firstCell, cells] } };
  const lines = { stroke: colour("line"), width: 1 };
  const addAxis = (scale, unit, tone, bounds) => {
    const words = (value) => value.toLocaleString([], { maximumSignificantDigits: 8 });
    const longest = (labels) => Math.max(0, ...(labels ?? []).map((each) => each.length));
    scales[scale] = { range: bounds };
    axes.push({
      scale,
      unit,
      side: axes.length ? 1 : 3,
      font: FONT,
      stroke: colour(tone),
      space: 36,
      grid: { ...lines, show: !axes.length },
      ticks: { show: false },
      values: (_, splits) => splits.map((each) => words(each || 0)),
      size: (_, labels) => Math.max(lanes.length && scale === "first" ? 42 : 30, 10 + 7.5 * longest(labels)),
    });
  };

  for (const curve of curves) curve.scale = curve.unit === curves[0].unit ? "first" : "second";
  const hasTwoAxes = curves.some(({ scale }) => scale === "second");
  for (const curve of curves) {
    const { scale, tone, unit, isSecond, mean, low, high } = curve;
    const sharing = curves.filter((each) => each.scale === scale);
    if (!scales[scale])
      addAxis(scale, unit, hasTwoAxes ? tone : "soft", axisRange(sharing, isSecond ? [] : setpoints));
    // With a line of its own, one night of frost in a season still shows.
    const edge = () => ({
      scale,
      stroke: faint(colour(tone), isSecond ? 0.2 : 0.35),
      width: 0.7,
      points: { show: false },
    });
    const lone = loneCells(mean);
    bands.push({
      series: [series.length, series.length + 1],
      fill: faint(colour(tone), isSecond ? 0.13 : 0.2),
    });
    series.push(edge(), edge(), {
      scale,
      stroke: colour(tone),
      width: isSecond ? 1.1 : 2,
      points: { show: false, size: 5, fill: colour(tone), filter: () => (lone.length ? lone : null) },
    });
    data.push(bounded(high), bounded(low), bounded(mean));
  }
  if (bars) {
    const values = bounded(bars.values);
    addAxis("first", bars.unit, "soft", [0, 1.08 * Math.max(0, ...values) || 1]);
    const paths = uPlot.paths.bars({ size: [0.75, 48] });
    series.push({ scale: "first", fill: colour("water"), width: 0, paths, points: { show: false } });
    data.push(values);
  }

  const { marks, isClock } = marksOf(grid, firstCell, element.clientWidth - 44 * axes.length);
  const isCentred = grid.by === "day" && marks.length === cells - firstCell;
  // Each unit stands on top of its axis's numbers, or at the canvas's edge if it is longer than they are.
  const paintUnits = ({ ctx, bbox }) =>
    axes.forEach(({ unit, stroke }, isRight) => {
      Object.assign(ctx, { fillStyle: stroke, textAlign: "left", textBaseline: "bottom" });
      const [width, gap] = [ctx.measureText(unit).width, 5 * uPlot.pxRatio];
      const left = isRight ? bbox.left + bbox.width + gap : bbox.left - gap - width;
      ctx.fillText(unit, Math.max(0, Math.min(left, ctx.canvas.width - width)), bbox.top - gap);
    });
  const painting = (painter) => (plot) => {
    plot.ctx.save();
    plot.ctx.font = FONT.replace("12", 12 * uPlot.pxRatio);
    painter(plot, { ...drawing, curves, setpoints, lanes }, colour);
    plot.ctx.restore();
  };
  const timeAxis = {
    font: FONT,
    stroke: colour("soft"),
    gap: 6 + lanes.length * LANE_PX,
    align: isClock || isCentred ? null : 1, // the name of a day or a month stands after its start
    size: 22 + lanes.length * LANE_PX,
    grid: { ...lines, show: !isCentred },
    ticks: { show: false },
    splits: () => marks.map(([cell]) => cell + (isCentred ? 0.5 : 0)),
    values: () => marks.map(([, words, hasRoom]) => (hasRoom || isClock || isCentred ? words : "")),
  };
  const options = {
    width: element.clientWidth,
    height: element.clientHeight,
    padding: [22, hasTwoAxes ? 0 : 12, 0, 0],
    cursor: { show: false },
    select: { show: false },
    legend: { show: false },
    axes: [timeAxis, ...axes.map((each) => ({ ...each }))],
    hooks: {
      drawAxes: [painting(paintLanes), painting(paintUnits)],
      draw: [painting(paintLoneRanges), painting(paintSetpoints)],
      ready: [onready],
    },
  };
  return new uPlot({ ...options, scales, series, bands }, data, element);
}
