// A chart's times and amounts in words. Its times are in the grid's zone, which may not be this device's.

const HOUR_MS = 3_600_000;
export const DAY_MS = 24 * HOUR_MS;
export const DEVICE_ZONE = Intl.DateTimeFormat().resolvedOptions().timeZone;

const formatter = (options) => new Intl.DateTimeFormat([], { timeZone: "UTC", ...options }).format;
const asClock = formatter({ hour: "numeric", minute: "2-digit" });
const asHour = formatter({ hour: "numeric" });
const asDay = formatter({ weekday: "short", day: "numeric", month: "short" });
const asDate = formatter({ day: "numeric", month: "short" });
const asFullDate = formatter({ day: "numeric", month: "short", year: "numeric" });
const asWeekday = formatter({ weekday: "short" });
const asMonth = formatter({ month: "short" });

const SMALL = new Intl.NumberFormat([], { maximumSignificantDigits: 3 });
const LARGE = new Intl.NumberFormat([], { maximumFractionDigits: 1 });

export const figure = (value) => (Math.abs(value) < 10 ? SMALL : LARGE).format(value || 0);
export const amount = (value, unit) => `${figure(value)}\u00a0${unit}`.trim();
export const range = (low, high, unit) =>
  figure(low) === figure(high) ? amount(low, unit) : `${figure(low)} to ${amount(high, unit)}`;

/** It keeps the minutes however many hours there are, since run times are added up and compared. */
export function runTime(seconds) {
  const whole = Math.round(seconds);
  if (whole < 60) return `${seconds > 0 && !whole ? figure(seconds) : whole}\u00a0s`;
  const [count, unit, smaller] = whole < 3600 ? [whole, "min", "s"] : [Math.round(whole / 60), "h", "min"];
  const rest = count % 60 ? ` ${count % 60}\u00a0${smaller}` : "";
  return `${Math.floor(count / 60).toLocaleString()}\u00a0${unit}${rest}`;
}

/** What the zone's clocks showed at the start of a cell, as if that were UTC. */
const wallTime = (grid, cell) => grid.edges[cell] + grid.offsets[cell];

export const cellAt = (grid, time) => grid.edges.findLastIndex((edge) => edge <= time);
export const dayOf = (grid, cell) => asDay(wallTime(grid, cell));

export function startOf(grid, cell) {
  return grid.by === "day" ? dayOf(grid, cell) : `${dayOf(grid, cell)}, ${asClock(wallTime(grid, cell))}`;
}

// By its length, since the hour that the clocks repeat would otherwise run from 2:00 to 2:00.
const endOf = (grid, cell) => asClock(grid.edges[cell + 1] + grid.offsets[cell]);

const hoursOf = (grid, cell) => `${asClock(wallTime(grid, cell))} to ${endOf(grid, cell)}`;
export const nameOfCell = (grid, cell) =>
  grid.by === "day" ? dayOf(grid, cell) : `${dayOf(grid, cell)}, ${hoursOf(grid, cell)}`;

export function zoneInWords({ zone, edges, offsets }) {
  const isOurs = offsets.at(-1) === -60_000 * new Date(edges.at(-1)).getTimezoneOffset();
  if (isOurs) return `Times and days are in ${zone}.`;
  const remedy = zone === "UTC" ? " An owner can set a timezone in the part's configuration." : "";
  return `Times and days are in ${zone}, and not in this device's ${DEVICE_ZONE}.${remedy}`;
}

export const daysLater = (date, days) =>
  new Date(Date.parse(date) + days * DAY_MS).toISOString().slice(0, 10);

export function nameOfWindow({ span, last_day, is_present }, days) {
  const last = Date.parse(last_day);
  if (span === "day") return is_present ? "Last 24 hours" : `${asWeekday(last)}, ${asFullDate(last)}`;
  return `${asDate(last - (days - 1) * DAY_MS)} to ${is_present ? "today" : asFullDate(last)}`;
}

const hoursApart = (hours) => [
  (time) => time % (hours * HOUR_MS) === 0,
  ...(hours < 1 ? [asClock, 68] : [asHour, 48]),
];
const onDates = (...dates) => [(time) => dates.includes(new Date(time).getUTCDate()), asDate, 56];
const monthsApart = (months) => [
  (time) => new Date(time).getUTCDate() === 1 && new Date(time).getUTCMonth() % months === 0,
  asMonth,
  36,
];
const isMidnight = (time) => time % DAY_MS === 0;

// Ways to mark the time axis, the densest first: which times get a mark, its words, and their width in pixels.
const MARKS = {
  hours: [
    ...[0.25, 0.5, 1, 2, 3, 6, 12].map(hoursApart),
    [isMidnight, asDate, 56],
    [isMidnight, asWeekday, 28],
  ],
  days: [
    [() => true, asDate, 56],
    [() => true, asWeekday, 28, 7],
    onDates(1, 8, 15, 22),
    onDates(1, 15),
    monthsApart(1),
    monthsApart(2),
  ],
};

/** As many as fit. Each is a cell, its words, and whether those have room to its right. */
export function marksOf(grid, firstCell, widthPx) {
  const cells = [...grid.edges.keys()].slice(firstCell, -1);
  const isLong = grid.edges.at(-1) - grid.edges[firstCell] > 2 * DAY_MS;
  for (const [isMarked, words, neededPx, most = Infinity] of MARKS[grid.by === "day" ? "days" : "hours"]) {
    const isClock = words === asClock || words === asHour;
    if (isLong && isClock) continue;
    const marked = cells.filter((cell) => isMarked(wallTime(grid, cell)));
    const apart = Math.min(...marked.slice(1).map((cell, place) => cell - marked[place]));
    const fits = (count) => (count * widthPx) / cells.length >= neededPx;
    const mark = (cell) => [cell, words(wallTime(grid, cell)), fits(1.5 * (cells.at(-1) + 1 - cell))];
    if (marked.length <= most && fits(apart)) return { marks: marked.map(mark), isClock };
  }
  return { marks: [] };
}
