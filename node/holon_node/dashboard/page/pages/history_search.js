// Looks through a history a step at a time, until a page of lines is full or the history ends.
//
// The node does a bounded amount of work for each step. What has been found is kept here, so the page's
// reloads only ask for what is new.

import { view } from "../node.js";
import { redraw, route, to } from "../route.js";

const LINES = 50;
const STEPS_UNASKED = 10; // with no words to find, it goes no further by itself
const PAUSE_MS = 50;

let asked = null; // the key of the latest search, which a slow answer to an earlier one must not replace
let latest = null; // { key, events, before, reached, newest, start, steps, isBusy, error }

const isShown = (found) => found === latest && route().page === "history" && !route().event;

function add(found, events) {
  found.events = events.slice(0, LINES);
  if (events.length > LINES) found.before = found.events.at(-1).seq;
}

async function goOn(found, as, wanted) {
  const hasMore = () =>
    found.before && found.events.length < LINES && (wanted.words || found.steps < STEPS_UNASKED);
  if (found.isBusy) return;
  found.error = null;
  try {
    while ((found.isBusy = Boolean(hasMore()) && isShown(found))) {
      await new Promise((resolve) => setTimeout(resolve, PAUSE_MS));
      const from = found.before;
      const { events, before, reached } = await view("history", as, { ...wanted, before: from });
      if (from !== found.before) continue; // new events have filled the page meanwhile
      Object.assign(found, { before, reached: reached ?? found.reached, steps: found.steps + 1 });
      add(found, [...found.events, ...events]);
      redraw();
    }
  } catch (error) {
    Object.assign(found, { isBusy: false, error }); // the next reload goes on from here
  }
  redraw();
}

/** The `before` of the next page towards the present: null for the newest, undefined if the reader left. */
export async function later(as, wanted, start) {
  const from = to(route());
  let step = { before: start };
  do step = await view("history_later", as, { ...wanted, start: step.before });
  while (step.before && !step.found && to(route()) === from);
  return to(route()) === from ? step.before : undefined;
}

export async function search(as, wanted) {
  const key = (asked = JSON.stringify([as, wanted]));
  let found = latest?.key === key && latest;
  if (found && !wanted.before && !wanted.until) {
    const after = found.newest;
    const news = await view("history", as, { ...wanted, after });
    if (news.before)
      found = null; // too much is new to join it on
    else if (found.newest === after) {
      found.newest = news.newest;
      add(found, [...news.events, ...found.events]);
    }
  }
  found ||= { ...(await view("history", as, wanted)), key, steps: 1 };
  if (key === asked) latest = found;
  goOn(found, as, wanted);
  return found;
}
