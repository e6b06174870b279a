// The cards on top of the inbox: all that waits for a person.

import { ask } from "../dialogs.js";
import { h } from "../dom.js";
import { call, may, maySpeakAs, session, view } from "../node.js";
import { to } from "../route.js";
import { avatar, button, charter } from "../widgets.js";
import { ago, capital, count } from "../words.js";
import { permissionBoxes } from "./connecting.js";
import { whyRefused } from "./delivery.js";
import { files } from "./files.js";
import { yesOrNo } from "./moves.js";
import { leaveUnrated } from "./task.js";
import { unsent } from "./unsent.js";

const UNREAD_CARDS = 4;
const MUCH_NEWS = 5; // from here on, one button clears it all

/** For each reason that a task waits: what a list of them is called, and the button that clears all. */
export const KINDS = {
  approval: ["approvals"],
  question: ["questions"],
  counter: ["counters"],
  offer: ["offers"],
  answer: ["replies", "Mark all as seen"],
  overdue: ["overdue tasks", "Mark all as seen"],
  failure: ["tasks that were not done", "Mark all as seen"],
  verdict: ["bad verdicts", "Mark all as seen"],
  result: ["results to rate", "Leave all unrated"],
};
const FAILURES = {
  failed: "could not do your task",
  rejected: "turned your task down",
  expired: "did not accept your offer in time",
  cancelled: "cancelled a task",
};

function item(key, who, title, time, content, ...answers) {
  const top = h("header", avatar(who), h(".grow", h("h3", title), time && h("small", ago(time))));
  return h(
    "article.card.item",
    { "data-key": key, "data-steady": title },
    top,
    content,
    h(".tools", answers),
  );
}

const link = (label, where, style) =>
  h("a.button", { href: to({ page: "inbox", ...where }), class: style }, label);

function request(as, each) {
  const approve = () =>
    ask({
      title: `Connect with ${each.name}`,
      key: `Connect ${as} ${each.id}`,
      content: permissionBoxes(`What may ${each.name} do here?`, ["message"]),
      verb: "Connect",
      submit: (_, given) => call("approve", as, { peer: each.id, allow: given.getAll("allow") }),
    });
  const title = each.introducer
    ? `${each.introducer} introduces ${each.name}`
    : `${each.name} asks to connect`;
  const content = [
    charter(each.charter),
    each.note && h("blockquote.said", each.note),
    h("small", `Anybody can choose a name. This one's id ends in ${each.id.slice(-8)}.`),
  ];
  const answers = [
    button("Approve…", approve, "primary"),
    button("Decline", () => call("decline", as, { peer: each.id })),
  ];
  return item(each.id, each.name, title, each.time, content, maySpeakAs(as) && answers);
}

function grant(as, plugin, { grant, why, time }) {
  const answer = (operation) => () => call(operation, as, { plugin, grants: [grant] });
  const answers = may("own")
    ? [button("Grant", answer("grant"), "primary"), button("Decline", answer("revoke"))]
    : h("small", "Only an owner can answer this.");
  return item(
    `${plugin} ${grant}`,
    plugin,
    `The plugin ${plugin} asks for a grant`,
    time,
    [h("p", h("code", grant)), why && h("blockquote.said", why)],
    answers,
  );
}

function approval(as, { id, asker, question, time, files: attached }, states, rows) {
  const row = rows.find((each) => each.id === id);
  const details = row && link("Details", { as, task: id });
  const answers = maySpeakAs(as) && yesOrNo(as, row ?? { id });
  const content = [h("p.purpose.said.whole", question), files(as, attached, states)];
  // A question that was put again is a new card, which takes no tap at first.
  return item(`${id} ${time}`, asker, `${asker} asks for approval`, time, content, answers, details);
}

function notice(as, { seq, name, text, time }) {
  const answers = [
    button("Pass it upstream", () => call("harm.forward", as, { seq })),
    button("Dismiss", () => call("harm.dismiss", as, { seq })),
  ];
  return item(
    `harm ${seq}`,
    name,
    `${name} reports harm from our work`,
    time,
    h("blockquote.said", text),
    maySpeakAs(as) && answers,
  );
}

function titleOf({ waits, name, state, side, refusal }) {
  if (refusal) return `${name}'s node refused your offer`;
  return {
    question: `${name} asks you a question`,
    counter: `${name} suggests other terms`,
    offer: `${name} offers you a task`,
    answer: `${name} replied`,
    overdue: side === "worker" ? `Your work for ${name} is overdue` : `${name} has missed the deadline`,
    failure: `${name} ${FAILURES[state]}`,
    verdict: `${name} gave you a bad verdict`,
    result: `${name} completed your task`,
  }[waits];
}

function task(as, row) {
  const { id, name, goal, waits, refusal, last_event: through } = row;
  const news = refusal ? `${capital(whyRefused(refusal, row.news))}.` : row.news;
  const seen = () => button("Seen", () => view("mark_seen", as, { id, through }));
  const clear = waits === "result" ? may("operate") && leaveUnrated(as, row) : KINDS[waits][1] && seen();
  const content = [h("p.purpose.clamp", goal), news && h("blockquote.said.clamp", news)];
  const open = link("Open", { as, task: id }, "primary");
  return item(id, name, titleOf(row), row.changed, content, open, as === session.me.id && clear);
}

export function clearAll(as, kind, through) {
  const [things, label] = KINDS[kind];
  const confirm = () =>
    ask({
      title: `${label}?`,
      content: h(
        "p",
        `The ${things} will no longer wait for you. You can still find each task, and act on it.`,
      ),
      verb: label,
      submit: () => view("mark_all", as, { kind, through }, 120_000),
    });
  return label && as === session.me.id && may("operate") && button(`${label}…`, confirm);
}

/** The node cannot know what was read elsewhere, or before an upgrade, so the person says. */
function clearNews(as, { clearable, last_event: through }) {
  if (clearable < MUCH_NEWS || as !== session.me.id || !may("operate")) return null;
  const confirm = () =>
    ask({
      title: "Mark all news as seen?",
      content: h(
        "p",
        "Unread messages, results and other news will no longer wait for you. You can still find each. " +
          "What needs your answer stays.",
      ),
      verb: "Mark as seen",
      submit: () => view("mark_all", as, { through }, 120_000),
    });
  return h(
    ".tools.rest",
    { "data-key": "news", "data-steady": "" },
    h("span.soft", `${clearable.toLocaleString()} items need no answer.`),
    button("Mark all news as seen…", confirm),
  );
}

function theRest(as, { kind, count: all, tasks }) {
  if (all <= tasks.length) return null;
  return h(
    ".tools.rest",
    { "data-key": kind, "data-steady": "" },
    link(`All ${all.toLocaleString()} ${KINDS[kind][0]}`, { as, show: kind }),
    clearAll(as, kind, tasks[0].last_event),
  );
}

function unread(as, { peer, name, unread: number, has_failure, last }) {
  const failure = `A message to ${name} was not delivered`;
  const content = [
    last && !last.is_ours && h("blockquote.said.clamp", preview(last)),
    number > 0 && has_failure && h("p.bad-text", `${failure}.`),
  ];
  const title = number ? `${count(number, "new message")} from ${name}` : failure;
  return item(`chat ${peer}`, name, title, last?.time, content, link("Read", { as, chat: peer }, "primary"));
}

export const preview = ({ text, files }) => text || (files ? count(files, "file") : "Some data");

function notSent(as, { peer, name, text, isInDoubt }) {
  const title = `Your message to ${name} ${isInDoubt ? "may not have been" : "was not"} sent`;
  const content = text && h("blockquote.said.clamp", text);
  return item(`unsent ${peer}`, name, title, null, content, link("Open", { as, chat: peer }, "primary"));
}

/** Approvals come first, and the newest last, so that nothing that arrives moves one that is being read. */
export function waitingCards(as, loaded) {
  const { questions, requests, grants, notices, waiting, chats, unread_chats, files } = loaded;
  const rows = waiting.flatMap((each) => each.tasks);
  const ofKind = (group) => [
    group.kind !== "approval" && group.tasks.filter((each) => each.waits).map((each) => task(as, each)),
    theRest(as, group),
  ];
  const among = (...kinds) => waiting.filter((each) => kinds.includes(each.kind)).map(ofKind);
  const withNews = chats.chats.filter((each) => each.unread || each.has_failure).slice(0, UNREAD_CARDS);
  const failed = unsent(as).filter((each) => each.problem);
  const cards = [
    questions.map((each) => approval(as, each, files, rows)),
    among("approval"),
    failed.map((each) => notSent(as, each)),
    among("question", "counter", "offer"),
    requests.map((each) => request(as, each)),
    grants.map(({ name, requested }) => requested.map((each) => grant(as, name, each))),
    notices.map((each) => notice(as, each)),
    clearNews(as, loaded),
    withNews.map((each) => unread(as, each)),
    unread_chats > withNews.length &&
      h(".tools.rest", link(`All ${unread_chats} conversations with news`, { as, show: "chats" })),
    among("answer", "overdue", "failure", "verdict", "result"),
  ];
  return cards.flat(Infinity).filter(Boolean);
}
