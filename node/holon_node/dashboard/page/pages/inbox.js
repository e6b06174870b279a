// What waits for a person, their tasks and their conversations.

import { ask } from "../dialogs.js";
import { h } from "../dom.js";
import { call, may, maySpeakAs, session, view } from "../node.js";
import { to } from "../route.js";
import { avatar, button, charter, empty, heading, holonChips, pill, section } from "../widgets.js";
import { ago } from "../words.js";
import { chat, isUnread } from "./chat.js";
import { connect, permissionBoxes } from "./connecting.js";
import { files } from "./files.js";
import { isOurMove, offer, standing, thread, yesOrNo } from "./task.js";

export async function load({ as = session.me.id, task, chat: peer }) {
  if (as === session.me.id) localStorage[`noticed ${as}`] = session.me.last_message;
  const [inbox, detail] = await Promise.all([
    view("inbox", as),
    task ? view("thread", as, { id: task }) : peer && view("chat", as, { peer }),
  ]);
  return { ...inbox, detail, as };
}

function item(key, who, title, time, content, ...answers) {
  const top = h("header", avatar(who), h(".grow", h("h3", title), time && h("small", ago(time))));
  return h("article.card.item", { "data-key": key }, top, content, h(".tools", answers));
}

function request(as, each) {
  const approve = () =>
    ask({
      title: `Connect with ${each.name}`,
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

function question(as, { id, asker, question, time, files: attached }, task) {
  const details = task && h("a.button", { href: to({ page: "inbox", as, task: id }) }, "Details");
  const answers = maySpeakAs(as) && yesOrNo(as, id);
  const content = [h("p.purpose.said.whole", question), files(as, attached)];
  return item(id, asker, `${asker} asks for approval`, time, content, answers, details);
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

function offered(as, task) {
  const title =
    task.state === "offered" ? `${task.name} offers you a task` : `${task.name} suggests other terms`;
  const open = h("a.button.primary", { href: to({ page: "inbox", as, task: task.id }) }, "Open");
  return item(task.id, task.name, title, null, h("p.purpose.clamp", task.goal), open);
}

function taskRow(as, task) {
  const direction = `${task.side === "worker" ? "From" : "To"} ${task.name} · ${task.domain}`;
  const link = h(
    "a.row",
    { href: to({ page: "inbox", as, task: task.id }) },
    h(".grow", h("span.clamp", task.goal), h("small", direction)),
    pill(...standing(task)),
  );
  return h("li", { "data-key": task.id }, link);
}

function chatRow(as, { peer, last }) {
  const preview = last
    ? `${last.type === "message.received" ? "" : "You: "}${last.data.text ?? ""}`
    : peer.charter?.purpose;
  const mark = isUnread(as, peer, last) ? pill("New", "good") : last && h("small.figure", ago(last.time));
  const link = h(
    "a.row",
    { href: to({ page: "inbox", as, chat: peer.id }) },
    avatar(peer.name),
    h(".grow", h("strong", peer.name), h("small.one-line", preview)),
    mark,
  );
  return h("li", { "data-key": peer.id }, link);
}

export function render({ as, detail, requests, grants, questions, notices, tasks, chats }, where) {
  const peers = chats.map((each) => each.peer);
  if (where.task)
    return thread(
      as,
      detail,
      questions.some((each) => each.id === where.task),
    );
  if (where.chat)
    return chat(
      as,
      peers.find((each) => each.id === where.chat),
      detail,
    );
  const waiting = [
    ...questions.map((each) =>
      question(
        as,
        each,
        tasks.find((task) => task.id === each.id),
      ),
    ),
    ...tasks
      .filter((task) => isOurMove(task) && !questions.some((each) => each.id === task.id))
      .map((each) => offered(as, each)),
    ...requests.map((each) => request(as, each)),
    ...grants.flatMap(({ name, requested }) => requested.map((each) => grant(as, name, each))),
    ...notices.map((each) => notice(as, each)),
  ];
  const holons = session.me.holons.filter(
    (each) => each.id === session.me.id || (may("own") && !each.is_person),
  );
  const isMine = as === session.me.id;
  const name = holons.find((each) => each.id === as)?.name;
  const alone = may("own")
    ? "Connect with a holon to talk with it."
    : "The node's owner can connect you with others.";
  return [
    heading(
      "Inbox",
      !maySpeakAs(as)
        ? "Your login can look, and cannot answer."
        : isMine
          ? `What you do here is signed as ${name}.`
          : `You are answering for ${name}, as its owner.`,
      may("own") && button("Connect…", () => connect(as, peers)),
      maySpeakAs(as) && peers.length > 0 && button("Offer a task…", () => offer(as, peers), "primary"),
    ),
    holonChips("inbox", holons, as, (each) => each.waiting),
    section(
      "Waiting for you",
      waiting.length
        ? h(".items", waiting)
        : h(".card", empty("Nothing is waiting", "Offers, questions and requests to connect arrive here.")),
    ),
    h(
      ".columns",
      section(
        "Tasks",
        tasks.length
          ? h(
              "ul.card.rows",
              tasks.map((each) => taskRow(as, each)),
            )
          : h(".card", empty("No tasks yet", "Work that you offer or take on is listed here.")),
      ),
      section(
        "Conversations",
        chats.length
          ? h(
              "ul.card.rows",
              chats.map((each) => chatRow(as, each)),
            )
          : h(".card", empty("Nobody to talk to yet", alone)),
      ),
    ),
  ];
}
