// Logs in, and keeps the present page loaded and drawn.

import { toast } from "./actions.js";
import { draw, h } from "./dom.js";
import { endDrafts } from "./drafts.js";
import { Refusal, logIn, session, view } from "./node.js";
import * as arrangement from "./pages/arrangement.js";
import * as charts from "./pages/charts.js";
import * as controls from "./pages/controls.js";
import * as history from "./pages/history.js";
import * as inbox from "./pages/inbox.js";
import * as network from "./pages/network.js";
import * as overview from "./pages/overview.js";
import * as surface from "./pages/surface.js";
import { route } from "./route.js";
import { applyTheme, shell, waitingCount, welcome } from "./shell.js";
import { empty } from "./widgets.js";
import { capital } from "./words.js";

// Each has load(route), and render(loaded, route, secondsSinceLoading), and may have its own SUBJECT.
const PAGES = new Map(
  Object.entries({ overview, charts, controls, inbox, network, arrangement, history, surface }),
);
const SUBJECT = ["page", "as", "task", "chat"];
const PAUSE_MS = 800; // between two loads, however busy the node is
const HIDDEN_MS = 60_000; // a tab in the background only updates its title
const RETRY_MS = 2000;

const app = document.getElementById("app");
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const secondsSince = (ms) => (Date.now() - ms) / 1000;

let shown = null; // the latest load: { where, loaded or error, at }
let begun = 0;
let isLost = false;
let loggedOut = null; // the title and text that replace the page while there is no login
let waiting = null;

function page({ where, loaded, error, at }) {
  if (error) return empty(error.message, error.fix ?? "");
  try {
    return PAGES.get(where.page).render(loaded, where, secondsSince(at), isLost);
  } catch (bug) {
    // Otherwise the last drawing would stay, and pass for the present.
    reportError(bug);
    return empty("This page cannot be drawn", `Reload it. If that does not help, please report: ${bug}`);
  }
}

function render() {
  if (loggedOut) return draw(app, welcome(...loggedOut));
  if (!session.me)
    return draw(
      app,
      isLost && welcome("The node does not answer", "Trying again… Is `holon-node run` going?"),
    );
  const where = route();
  let content = h("p.loading", "Loading…");
  // What was loaded for another holon or item must not be acted on as if it were this one.
  const subject = PAGES.get(where.page)?.SUBJECT ?? SUBJECT;
  if (shown && subject.every((key) => shown.where[key] === where[key])) content = page(shown);
  draw(app, shell(where, isLost ? secondsSince(shown?.at ?? Date.now()) : null, content));
  const count = waitingCount();
  if (waiting !== null && count > waiting && where.page !== "inbox") toast("Something new is in your inbox.");
  waiting = count;
  document.title = `${count ? `(${count}) ` : ""}${capital(where.page)} · holon`;
}

function noteIfCutOff(error) {
  isLost = error.isLost;
  if (error.status === 401) {
    const title = localStorage.login ? "This login has ended" : "Log in with a link";
    loggedOut ??= [
      title,
      "Run `holon-node web` on the node, and open the link that it prints. For a phone, add `--lan` and scan the code.",
    ];
    session.me = shown = null;
    endDrafts();
    for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  }
  return isLost || error.status === 401;
}

async function load() {
  if (loggedOut) return;
  const [turn, where] = [++begun, route()];
  let result;
  try {
    const me = await view("me");
    // A link, opened in any tab, can log somebody else in. They must not see or send what was typed here.
    if ((sessionStorage.person ??= me.id) !== me.id) {
      endDrafts();
      return location.reload();
    }
    session.me = me;
    session.skewMs = Date.parse(session.me.time) - Date.now();
    if (!PAGES.has(where.page))
      throw new Refusal(404, { problem: "There is no such page.", fix: "Choose one from the menu." });
    result = { loaded: await PAGES.get(where.page).load(where) };
    isLost = false;
  } catch (error) {
    if (!noteIfCutOff(error)) result = { error };
  }
  if (result && turn > (shown?.turn ?? 0)) shown = { ...result, where, turn, at: Date.now() };
  render();
}

async function follow() {
  let seen = null;
  while (!loggedOut) {
    if (document.hidden && shown) {
      await new Promise((resolve) => setTimeout((document.onvisibilitychange = resolve), HIDDEN_MS));
      seen = null;
    }
    try {
      seen = await view("changes", null, { seen });
      await load();
    } catch (error) {
      seen = null;
      noteIfCutOff(error);
      render();
    }
    await sleep(isLost ? RETRY_MS : PAUSE_MS);
  }
}

async function start() {
  applyTheme();
  const link = /^#login=(.*)/.exec(location.hash)?.[1];
  if (link) {
    window.history.replaceState(null, "", "/#/overview");
    await logIn(link).catch((error) => {
      if (localStorage.login) toast(`${error.message} You are logged in as before.`);
      else loggedOut = [error.message, error.fix];
    });
  }
  addEventListener("hashchange", () => {
    if (location.hash.startsWith("#login=")) return location.reload();
    const isAnotherPage = shown?.where.page !== route().page;
    render();
    // Before the load: by its end the person may be typing, or reading further down.
    if (isAnotherPage || !document.activeElement.closest("form, .picture")) {
      scrollTo(0, 0);
      document.querySelector("main")?.focus({ preventScroll: true });
    }
    load();
  });
  addEventListener("repeated", () => toast("That had been done already, so it was not done again."));
  addEventListener("reload", ({ detail: done }) => load().finally(done));
  addEventListener("redraw", render);
  addEventListener("resize", render); // the Network's picture and the timeline are laid out by the width
  setInterval(() => document.hidden || render(), 1000);
  render();
  follow();
}

start();
