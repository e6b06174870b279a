// A drawing on the page, from which a finger, the mouse or the arrow keys read off values.
//
// The page is drawn anew each second. A plot and its table stay out of that, and change only with their data.
// Beside what chart_canvas.js paints, a drawing has a `label`, and `read(cell)`. That gives the title and the
// rows of the legend for that cell, or for the whole if the cell is null.

import { draw, h } from "../dom.js";
import { redraw } from "../route.js";
import { colourOf, loadLibrary, paint } from "./chart_canvas.js";
import { cellAt } from "./chart_words.js";

const HELD_MS = 30_000;

const plots = new Map(); // by element
const openTables = new Set();

/** Somebody is reading off values, so new data should wait. */
export const isHeld = () => [...plots.values()].some((plot) => plot.isHeld);

/** An element whose content `fill` looks after, once the page has been drawn. */
function ownElement(selector, key, fill) {
  queueMicrotask(() => {
    const element = document.querySelector(`${selector}[data-key="${CSS.escape(key)}"]`);
    if (element) fill(element);
  });
  return h(selector, { "data-own": true, "data-key": key });
}

const legendRow = ({ swatch, label, value }) =>
  h("li", h("span.chart-swatch", { class: swatch }), h("span.grow.one-line", label), h("span.figure", value));

class Plot {
  #cell = null;
  #usedAt = 0;
  #isPressed = false;
  #painted = null; // the uPlot, once it has drawn
  #appearance = "";

  constructor(element) {
    this.element = element;
    this.above = h(".chart-readout", { "aria-hidden": "true" });
    this.below = h("ul.chart-legend.setpoints");
    this.canvas = h(".chart-canvas", { "aria-hidden": "true" });
    this.cursor = h(".chart-cursor");
    // A slider is what a screen reader knows as a thing to step through, with words for each step.
    this.slider = h(".chart-slider", { role: "slider", tabindex: 0 }, this.canvas, this.cursor);
    element.append(this.above, this.slider, this.below);
    const on = (type, listener) => this.slider.addEventListener(type, listener);
    on("pointerdown", (event) => this.#point(event));
    on("pointermove", (event) => this.#point(event));
    on("pointerup", () => (this.#isPressed = false));
    // A finger that lifts leaves its values to be read. One that scrolls the page cancels them.
    on("pointerleave", (event) => event.pointerType === "mouse" && this.#select(null));
    on("pointercancel", () => this.#select(null));
    on("blur", () => this.#select(null));
    on("keydown", (event) => this.#step(event));
    this.resizes = new ResizeObserver(() => requestAnimationFrame(() => this.show(this.drawing)));
    this.resizes.observe(this.slider);
  }

  get isHeld() {
    return this.element.isConnected && this.#cell !== null && (this.#isPressed || this.#isJustUsed);
  }

  get #isJustUsed() {
    return Date.now() - this.#usedAt < HELD_MS;
  }

  show(drawing) {
    if (!this.element.isConnected) return this.#end();
    if (drawing !== this.drawing) {
      const time = this.drawing?.grid.edges[this.#cell];
      const cell = this.drawing?.grid.by === drawing.grid.by ? drawing.grid.edges.indexOf(time) : -1;
      const { grid, firstCell, nowMs } = (this.drawing = drawing);
      this.lastCell = Math.max(firstCell, Math.min(grid.edges.length - 2, cellAt(grid, nowMs)));
      this.#cell = cell >= firstCell && cell <= this.lastCell ? cell : null;
      [this.#appearance, this.#painted] = ["", null];
      this.slider.style.setProperty("--lanes", drawing.lanes?.length ?? 0);
      this.#say();
    }
    if (!window.uPlot) {
      draw(this.canvas, h("p.soft", "The chart could not be loaded. Trying again…"));
      return loadLibrary();
    }
    const appearance = `${this.canvas.clientWidth} ${this.canvas.clientHeight} ${colourOf(this.canvas, "ink")}`;
    if (appearance === this.#appearance) return;
    this.#appearance = appearance;
    this.chart?.destroy();
    this.canvas.replaceChildren();
    this.#painted = null;
    this.chart = paint(this.canvas, drawing, (chart) => {
      this.#painted = chart;
      this.#say();
    });
  }

  #end() {
    this.resizes.disconnect();
    if (plots.delete(this.element)) this.chart?.destroy();
  }

  #point(event) {
    if (!this.#painted) return;
    const left = event.clientX - this.#painted.over.getBoundingClientRect().left;
    this.#select(Math.floor(this.#painted.posToVal(left, "x")));
    this.#isPressed = event.buttons > 0;
  }

  #step(event) {
    const [from, leap] = [this.#cell, { "5m": 12, hour: 24, day: 7 }[this.drawing.grid.by]];
    const by = (cells) => (from === null ? this.lastCell : from + cells);
    const targets = {
      ArrowLeft: by(-1),
      ArrowDown: by(-1),
      ArrowRight: by(1),
      ArrowUp: by(1),
      PageDown: by(-leap),
      PageUp: by(leap),
      Home: 0,
      End: this.lastCell,
      Escape: null,
    };
    if (!(event.key in targets) || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    this.#select(targets[event.key]);
  }

  #select(cell) {
    const before = this.#cell;
    this.#cell = cell === null ? null : Math.max(this.drawing.firstCell, Math.min(this.lastCell, cell));
    this.#usedAt = Date.now();
    this.#isPressed = false;
    if (this.#cell !== before) this.#say();
  }

  #say() {
    const [cell, chart] = [this.#cell, this.#painted];
    const { title, rows, setpoints = [] } = this.drawing.read(cell);
    draw(
      this.above,
      h("p.one-line", { class: cell === null && "soft" }, title),
      h("ul.chart-legend", rows.map(legendRow)),
    );
    draw(this.below, setpoints.map(legendRow));
    const told = (cell === null ? rows : [...rows, ...setpoints]).map(
      (each) => `${each.label}: ${each.value}`,
    );
    const attributes = {
      label: this.drawing.label,
      valuemin: this.drawing.firstCell,
      valuemax: this.lastCell,
      valuenow: cell ?? this.lastCell,
      valuetext: [...(cell === null ? [] : [title]), ...told].join(". "),
    };
    for (const [name, value] of Object.entries(attributes)) this.slider.setAttribute(`aria-${name}`, value);
    this.cursor.hidden = cell === null || !chart;
    if (this.cursor.hidden) return;
    const { offsetLeft, offsetTop } = chart.over;
    const dot = ({ tone, scale, mean }) =>
      mean[cell] != null &&
      h("span.chart-dot", {
        style: { top: `${chart.valToPos(mean[cell], scale)}px`, color: `var(--${tone})` },
      });
    this.cursor.style.left = `${offsetLeft + chart.valToPos(cell + 0.5, "x")}px`;
    this.cursor.style.top = `${offsetTop}px`;
    draw(this.cursor, this.drawing.curves?.map(dot));
  }
}

export function plot(key, drawing) {
  return ownElement(".chart-drawing", key, (element) => {
    if (!plots.has(element)) plots.set(element, new Plot(element));
    plots.get(element).show(drawing);
  });
}

/** `rows` gives the headings, and then each row's cells. It is called only once the table is opened. */
export function table(key, label, rows) {
  const ontoggle = (_, details) => {
    openTables[details.open ? "add" : "delete"](key);
    redraw();
  };
  const fill = (element) => {
    if (!openTables.has(key) || element.rows === rows) return;
    const [headings, ...body] = (element.rows = rows)();
    const row = ([first, ...rest]) =>
      h(
        "tr",
        h("th", { scope: "row" }, first),
        rest.map((each) => h("td", each)),
      );
    const head = headings.map((each) => h("th", { scope: "col" }, each));
    const whole = h("table", h("thead", h("tr", head)), h("tbody", body.map(row)));
    draw(element, h(".chart-scroller", { role: "region", "aria-label": label, tabindex: 0 }, whole));
  };
  return h(
    "details.chart-table",
    { ontoggle },
    h("summary", "As a table"),
    ownElement(".rows-of", key, fill),
  );
}
