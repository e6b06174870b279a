// On a tile: a sensor's last 24 hours, or as much of them as there is. It links to the Charts page.

import { h } from "../dom.js";
import { now, view } from "../node.js";
import { redraw, to } from "../route.js";
import { clock, plain } from "../words.js";
import { DAY_MS, amount, range } from "./chart_words.js";

const BUCKET_MS = 300_000;
const FRESH_MS = 120_000;
const LIVE_POINTS = 200;
const FEWEST_BUCKETS = 4; // that make a curve. Until there are as many, it is drawn from single readings
const REMEMBERED = 50; // charts whose single readings outlast a reload

// Each has `stored` as [time, mean, low, high], `live` as [time, value], `askedAt`, `state` and `pointed`.
const charts = new Map();

function chartOf(part, sensor) {
  const key = `chart ${part.id} ${sensor.name}`;
  if (!charts.has(key)) {
    const live = JSON.parse(sessionStorage.getItem(key)) ?? [];
    charts.set(key, { key: charts.size < REMEMBERED && key, stored: [], live, askedAt: 0, state: "asked" });
  }
  return charts.get(key);
}

/** Notes the present reading, and now and then fetches the day. It does not hold up the page. */
export function keepUp(part, sensor) {
  const chart = chartOf(part, sensor);
  const time = Math.round(now() - 1000 * sensor.age_s);
  if (sensor.value != null && time > (chart.live.at(-1)?.[0] ?? 0) + 1500) {
    chart.live = [...chart.live.slice(-LIVE_POINTS), [time, sensor.value]];
    if (chart.stored.length >= FEWEST_BUCKETS) sessionStorage.removeItem(chart.key);
    else if (chart.key) sessionStorage.setItem(chart.key, JSON.stringify(chart.live));
  }
  if (Date.now() - chart.askedAt < FRESH_MS) return;
  chart.askedAt = Date.now();
  const wanted = { sensor: sensor.name, peer: part.seen_by && part.id };
  view("chart", part.seen_by ?? part.id, wanted).then(
    (points) => {
      chart.stored = points.map(([ageS, ...values]) => [now() - 1000 * ageS, ...values]);
      chart.state = "answered";
      redraw();
    },
    () => {
      chart.state = "failed";
      chart.askedAt -= FRESH_MS - 10_000;
    },
  );
}

/** A sensor that was silent for much longer than it usually is leaves a gap. */
function stretches(points) {
  const steps = points
    .slice(1)
    .map(([time], place) => time - points[place][0])
    .filter((step) => step >= BUCKET_MS / 2);
  const usual = steps.sort((a, b) => a - b)[steps.length >> 1] ?? BUCKET_MS;
  const found = [];
  points.forEach((point, place) => {
    if (!place || point[0] - points[place - 1][0] > Math.max(4 * usual, 6 * BUCKET_MS)) found.push([]);
    found.at(-1).push(point);
  });
  return found;
}

const NO_POINTS = {
  asked: "",
  answered: "No readings in the last 24 hours",
  failed: "Its last 24 hours are out of reach",
};

function figure(kept, sensor) {
  const end = now();
  // Means and single readings side by side would make the present look restless.
  const isYoung = kept.stored.length < FEWEST_BUCKETS && kept.live.length >= 2;
  const latest = kept.live.slice(-1).filter(([time]) => time > (kept.stored.at(-1)?.[0] ?? 0));
  const earlier = kept.stored.filter(([time]) => time + BUCKET_MS <= kept.live[0]?.[0]);
  const all = isYoung ? [...earlier, ...kept.live] : [...kept.stored, ...latest];
  const points = all.filter(([time]) => time > end - DAY_MS);
  if (!points.length) return h(".chart.none", NO_POINTS[kept.state]);
  const isWhole = end - points[0][0] > 0.9 * DAY_MS;
  const start = isWhole ? end - DAY_MS : Math.min(points[0][0], end - 60_000);
  const values = points.map(([, value]) => value);
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const room = Math.max(high - low, Math.abs(high) / 10, 1e-9); // so that noise does not look like a storm
  const x = (time) => ((100 * (time - start)) / (end - start)).toFixed(2);
  const y = (value) => (48 - (72 * (value - (low + high) / 2)) / room).toFixed(2);
  const line = (some) => `M${some.map(([time, value]) => `${x(time)} ${y(value)}`).join("L")}h0`;
  const area = (some) => `${line(some)}V100H${x(some[0][0])}Z`;
  const point = (event, element) => {
    const { left, width } = element.getBoundingClientRect();
    const time = start + ((event.clientX - left) / width) * (end - start);
    kept.pointed = points.reduce((best, each) =>
      Math.abs(each[0] - time) < Math.abs(best[0] - time) ? each : best,
    );
    redraw();
  };
  const [time, value] = kept.pointed ?? points.at(-1);
  // From the readings themselves, since a few minutes of frost vanish in a mean.
  const extremes = [...kept.stored, ...kept.live]
    .filter(([time]) => time > end - DAY_MS)
    .flatMap(([, ...values]) => values);
  const [least, most] = [Math.min(...extremes), Math.max(...extremes)];
  const spread = least === most ? "steady" : range(least, most, sensor.unit);
  const period = isWhole ? "Last 24 hours" : `Since ${clock(Math.min(start, kept.stored[0]?.[0] ?? start))}`;
  return h(
    "figure.chart",
    h(
      ".plot",
      { onpointermove: point, onpointerleave: () => (kept.pointed = null) },
      h(
        "svg",
        { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": "true" },
        h("path.area", { d: stretches(points).map(area).join("") }),
        h("path.line", { d: stretches(points).map(line).join("") }),
      ),
      h("span.spot", { style: { left: `${x(time)}%`, top: `${y(value)}%` } }),
    ),
    h(
      "figcaption",
      h("span", kept.pointed ? clock(time) : period),
      h("span", kept.pointed ? amount(value, sensor.unit) : spread),
    ),
  );
}

export function chart(part, sensor) {
  const where = {
    page: "charts",
    as: part.seen_by ?? part.id,
    peer: part.seen_by && part.id,
    sensor: sensor.name,
  };
  const label = h("span.unseen", `Chart of ${part.name}: ${plain(sensor.name)}`);
  return h("a.to-chart", { href: to(where) }, label, figure(chartOf(part, sensor), sensor));
}
