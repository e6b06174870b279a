// The inbox: what waits for a person on top, and the way to all their tasks and conversations.

import { h } from "../dom.js";
import { may, maySpeakAs, session, view } from "../node.js";
import { reload, route, to } from "../route.js";
import { button, empty, heading, holonChips, section } from "../widgets.js";
import { chat, loadChat } from "./chat.js";
import { connect } from "./connecting.js";
import { chatRow, list, loadList, taskRow } from "./lists.js";
import { offer } from "./moves.js";
import { guardMoved } from "./steady.js";
import { thread } from "./task.js";
import { resume } from "./unsent.js";
import { KINDS, waitingCards } from "./waiting.js";

const SOON_MS = 700;

let soon = null;

/** Acknowledgements and chunks of files come with no event, which is what makes a page load again. */
function lookAgainSoon({ lines = [], steps = [], files = {}, is_current = true }) {
  const isMoving =
    [...lines, ...steps].some((each) => each.delivery?.state === "sending") ||
    Object.values(files).some((each) => each.state === "coming");
  clearTimeout(soon);
  if (isMoving || !is_current) soon = setTimeout(() => document.hidden || reload(), SOON_MS);
}

/** Only what is on the screen counts as seen. A node that cannot store that still shows the page. */
async function markSeen(as, where, { row, peer, news_through }) {
  if (as !== session.me.id || document.hidden || to(where) !== to(route())) return;
  const mark = (name, given) =>
    view(name, as, given).then(
      (waiting) => (session.me.holons.find((each) => each.id === as).waiting = waiting),
      () => {},
    );
  if (news_through) await mark("mark_read", { peer: peer.id, through: news_through });
  if (row?.waits && row.waits !== "result" && KINDS[row.waits][1] && !where.before)
    await mark("mark_seen", { id: row.id, through: row.last_event });
}

function loadPart(as, where) {
  if (where.task) return view("thread", as, { id: where.task, before: where.before });
  if (where.chat) return loadChat(as, where);
  return where.show ? loadList(as, where) : view("inbox", as);
}

export async function load(where) {
  const as = where.as ?? session.me.id;
  resume();
  const loaded = await loadPart(as, where);
  lookAgainSoon(loaded);
  markSeen(as, where, loaded);
  return { ...loaded, as };
}

function latest(title, rows, more, none, tool) {
  const all = more && h("li", h("a.row.more", { href: to(more.where) }, more.label));
  const card = rows.length ? h("ul.card.rows", rows, all) : h(".card", none);
  return section(title, card, tool && h(".tools.caveat", tool));
}

function nothingWaits({ is_current, is_damaged }) {
  if (!is_current || is_damaged) return null;
  return h(".card", empty("Nothing is waiting", "Offers, questions, results and messages arrive here."));
}

function firstPage(as, loaded) {
  const { tasks, chats, is_current, is_damaged } = loaded;
  const cards = waitingCards(as, loaded);
  const holons = session.me.holons.filter(
    (each) => each.id === session.me.id || (may("own") && !each.is_person),
  );
  const name = session.me.holons.find((each) => each.id === as)?.name;
  const alone = may("own")
    ? "Connect with a holon to talk with it."
    : "The node's owner can connect you with others.";
  const all = (show, label) => ({ where: { page: "inbox", as, show }, label });
  return [
    heading(
      "Inbox",
      maySpeakAs(as)
        ? as !== session.me.id && `You are answering for ${name}, as its owner.`
        : "Your login can look, and cannot answer.",
      h("a.button", { href: to({ page: "inbox", as, show: "everything" }) }, "Search"),
      maySpeakAs(as) && chats.has_peers && button("Offer a task…", () => offer(as), "primary"),
    ),
    holonChips("inbox", holons, as, (each) => each.waiting),
    section(
      "Waiting for you",
      cards.length ? h(".items", cards) : nothingWaits(loaded),
      !is_current &&
        h("p.soft.caveat", "Older tasks and messages are still being read, so more may be waiting."),
      is_damaged && h("p.bad-text.caveat", "The node's store is damaged, so something may be missing here."),
    ),
    h(
      ".columns",
      latest(
        "Tasks",
        tasks.items.map((each) => taskRow(as, each)),
        tasks.before && all("all", "All tasks"),
        empty("No tasks yet", "Work that you offer or take on is listed here."),
      ),
      latest(
        "Conversations",
        chats.chats.map((each) => chatRow(as, each)),
        chats.total > chats.chats.length && all("chats", `All ${chats.total} conversations`),
        empty("Nobody to talk to yet", alone),
        may("own") && button("Connect…", async () => connect(as, (await view("workers", as)).peers)),
      ),
    ),
  ];
}

export function render(loaded, where) {
  guardMoved();
  const part = where.task ? thread : where.chat ? chat : where.show ? list : firstPage;
  return part(loaded.as, loaded, where);
}
