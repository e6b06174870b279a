// The inbox's lists: of tasks, of conversations, and of what a search finds.

import { explained } from "../actions.js";
import { field } from "../dialogs.js";
import { h } from "../dom.js";
import { forgetDraft } from "../drafts.js";
import { view } from "../node.js";
import { go, redraw, reload, route, to } from "../route.js";
import { avatar, back, chips, empty, heading, pill, section } from "../widgets.js";
import { ago, capital, count, day, moment } from "../words.js";
import { deliveryNote, standing } from "./delivery.js";
import { KINDS, clearAll, preview } from "./waiting.js";

const PAGE = 30;
const LISTS = {
  everything: "Everything",
  all: "Tasks",
  open: "Open tasks",
  messages: "Messages",
  chats: "Conversations",
};

const searches = new Map(); // of the page that is open, by view: { items, before, examined, ... }
addEventListener("hashchange", () => searches.clear());

const rowTo = (key, where, ...content) =>
  h("li", { "data-key": key }, h("a.row", { href: to({ page: "inbox", ...where }) }, content));

export function taskRow(as, task) {
  const about = [`${task.side === "worker" ? "From" : "To"} ${task.name}`, task.domain, day(task.offered)];
  if (task.verdict) about.push(`rated ${task.verdict}`);
  const text = h(".grow", h("span.clamp", task.goal), h("small", about.join(" · ")));
  return rowTo(task.id, { as, task: task.id }, text, pill(...standing(task)));
}

const unlessDelivered = ({ delivery }) =>
  delivery && delivery.state !== "delivered" && h("small", deliveryNote(delivery));

export function chatRow(as, { peer, name, purpose, is_connected, unread, last }) {
  const text = h(
    ".grow",
    h("strong", name),
    !is_connected && h("span.soft", " · not connected"),
    h("small.one-line", last ? `${last.is_ours ? "You: " : ""}${preview(last)}` : purpose),
    last && unlessDelivered(last),
  );
  const mark = unread
    ? pill(`${unread.toLocaleString()} new`, "good")
    : last && h("small.figure", ago(last.time));
  return rowTo(peer, { as, chat: peer }, avatar(name), text, mark);
}

function messageRow(as, message) {
  const { seq, peer, name, is_ours, time } = message;
  const about = h("small", `${is_ours ? "To" : "From"} ${name} · ${moment(time)}`);
  const text = h(".grow", h("span.clamp", preview(message)), about, unlessDelivered(message));
  return rowTo(seq, { as, chat: peer, at: seq }, text);
}

/** Dates are days in this device's zone, and both are included. */
function wantedBy({ words = "", from, until }) {
  const midnight = (date, daysLater) => {
    const time = new Date(`${date}T00:00`);
    time.setDate(time.getDate() + daysLater);
    return time.toJSON();
  };
  return { words, since: from && midnight(from, 0), until: until && midnight(until, 1) };
}

const isSearch = ({ words, from, until }) => Boolean(words || from || until);

/** Takes step after step, until it has a page more to show or has looked at everything. */
async function lookFurther(name, search) {
  const enough = search.items.length + PAGE;
  Object.assign(search, { isLooking: true, error: null });
  try {
    while (searches.get(name) === search && search.before !== null && search.items.length < enough) {
      const { items, before, examined } = await search.step(search.before);
      Object.assign(search, {
        before,
        items: [...search.items, ...items],
        examined: search.examined + examined,
      });
      redraw();
    }
  } catch (error) {
    search.error = error;
  }
  search.isLooking = false;
  redraw();
}

/** A plain list is loaded afresh with the page. A search runs once, in the background. */
function listed(name, as, where, given) {
  const step = (before) => view(name, as, { ...given, wanted: wantedBy(where), before });
  if (!isSearch(where)) return step(where.before);
  if (searches.get(name)?.of !== to(where)) {
    const search = { name, step, of: to(where), items: [], examined: 0 };
    if (search.of !== to(route())) return search;
    searches.set(name, search);
    lookFurther(name, search);
  }
  return searches.get(name);
}

export async function loadList(as, where) {
  const { show, peer, words, before, from, until } = where;
  if (!Object.hasOwn({ ...LISTS, ...KINDS }, show)) throw new Error("The Inbox has no such list.");
  const isEverything = show === "everything";
  const listing = isEverything ? "all" : show;
  const [tasks, messages, chats] = await Promise.all([
    !["messages", "chats"].includes(show) && listed("tasks", as, where, { listing }),
    (show === "messages" || isEverything) && listed("messages", as, where, { peer }),
    (show === "chats" || (isEverything && !from && !until)) && view("chats", as, { words, skip: before }),
  ]);
  return { tasks, messages, chats };
}

function searchForm(as, where, label) {
  const { show = "everything", peer, words, from, until } = where;
  const draft = `search ${to(where)}`;
  const onsubmit = (_, form) => {
    const given = Object.fromEntries(new FormData(form));
    if (given.from && given.until && given.from > given.until)
      [given.from, given.until] = [given.until, given.from];
    const next = { page: "inbox", as, show, peer, ...given, words: given.words.trim() };
    forgetDraft(draft);
    if (to(next) !== to(where)) return go(next);
    searches.clear();
    reload();
  };
  const date = (name, text, value) => field(name, text, { type: "date", value });
  return h(
    "form.inbox-search",
    { role: "search", "data-draft": draft, onsubmit },
    h("input", {
      type: "search",
      name: "words",
      value: words,
      maxlength: 200,
      placeholder: label,
      "aria-label": label,
    }),
    h("button", "Search"),
    show !== "chats" &&
      h(
        "details",
        { open: Boolean(from || until) },
        h("summary.soft", "Between dates"),
        h(".pair", date("from", "From", from), date("until", "Until", until)),
      ),
  );
}

function pages(where, before) {
  const page = (label, from) => h("a.button", { href: to({ ...where, before: from }) }, label);
  return h(".tools.paging", where.before && page("Newest"), Boolean(before) && page("Older", before));
}

function progress(search, thing) {
  const { name, before, examined, isLooking, error } = search;
  const further = () => lookFurther(name, search);
  const looked = count(examined, thing);
  const words = isLooking
    ? `Looking… ${looked} so far.`
    : before === null
      ? `Looked through ${examined < 2 ? "" : "all "}${looked}.`
      : `Looked through the latest ${looked}.`;
  return h(
    ".tools.paging",
    h("small", { role: isLooking ? null : "status" }, words),
    error && h("small.bad-text", explained(error)),
    !isLooking && before !== null && h("button", { type: "button", onclick: further }, "Look further"),
  );
}

function results(where, found, row, thing) {
  const isOver = found.before === null;
  const none = found.step ? "Nothing matches" : `No ${thing}s here`;
  return h(
    ".results",
    found.items.length > 0 ? h("ul.card.rows", found.items.map(row)) : isOver && h(".card", empty(none, "")),
    found.step ? progress(found, thing) : pages(where, found.before),
  );
}

function conversations(as, where, { chats, total }) {
  const shown = Number(where.before ?? 0) + chats.length;
  const rows = chats.map((each) => chatRow(as, each));
  return h(
    ".results",
    rows.length ? h("ul.card.rows", rows) : h(".card", empty("No conversations here", "")),
    pages(where, shown < total && shown),
  );
}

export function list(as, { tasks, messages, chats }, where) {
  const { show, peer, words, from, until } = where;
  const names = { ...LISTS };
  if (Object.hasOwn(KINDS, show)) names[show] = capital(KINDS[show][0]);
  const chip = ([each, text]) => ({
    text,
    where: { page: "inbox", as, show: each, words, from, until },
    isChosen: each === show,
  });
  const only = (part) => (show === "everything" ? { ...where, show: part } : where);
  const taskList = tasks && results(only("all"), tasks, (each) => taskRow(as, each), "task");
  const messageList =
    messages && results(only("messages"), messages, (each) => messageRow(as, each), "message");
  const isFirstOfKind =
    Object.hasOwn(KINDS, show) && !isSearch(where) && !where.before && tasks.items.length > 0;
  return [
    peer ? back({ page: "inbox", as, chat: peer }, "Conversation") : back({ page: "inbox", as }, "Inbox"),
    heading(
      peer ? "Search this conversation" : show === "everything" ? "Search" : names[show],
      null,
      isFirstOfKind && clearAll(as, show, tasks.items[0].last_event),
    ),
    !peer && chips("List", Object.entries(names).map(chip)),
    searchForm(as, where, show === "chats" ? "A name" : "Words to find"),
    show === "everything"
      ? [
          chats?.total > 0 && section("Conversations", conversations(as, only("chats"), chats)),
          h(".columns", section("Tasks", taskList), section("Messages", messageList)),
        ]
      : taskList || messageList || conversations(as, where, chats),
  ];
}
