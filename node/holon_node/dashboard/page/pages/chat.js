// A conversation with one peer.

import { settle, toast } from "../actions.js";
import { h } from "../dom.js";
import { keep } from "../drafts.js";
import { maySpeakAs, view } from "../node.js";
import { go, redraw, to } from "../route.js";
import { back, data, empty, heading, pill } from "../widgets.js";
import { moment } from "../words.js";
import { deliveryNote, isFailure } from "./delivery.js";
import { files } from "./files.js";
import { MOST_UNSENT, forgetStored, send, sendAgain, unsent, withdraw } from "./unsent.js";
import { attachButton, chosen, chosenList, discard, setChosen, uploadRow } from "./uploads.js";

const formOf = (as, peer) => `chat ${as} ${peer}`;
const tool = (label, onclick) => h("button.small", { type: "button", onclick }, label);

let opened = {}; // the chat that is on the page, and its first message that was unread then

function newsIn({ lines, unread, read_through, later }) {
  const fresh = lines.filter(({ event }) => event.type === "message.received" && event.seq > read_through);
  const above = later === null ? unread - fresh.length : 0;
  const words = above > 0 ? `New, like ${above.toLocaleString()} of the earlier messages` : "New";
  return unread ? { firstNew: fresh[0]?.event.seq, words } : {};
}

export async function loadChat(as, { chat: peer, before, at }) {
  const keys = unsent(as, peer).map((each) => each.key);
  const loaded = await view("chat", as, { peer, before, at, keys });
  if (opened.form !== formOf(as, peer)) opened = { form: formOf(as, peer), ...newsIn(loaded) };
  return loaded;
}

addEventListener("hashchange", () => (opened = {}));

function bubble(as, { peer, files: states }, { event, delivery }, where) {
  const { text, data: attached, files: named } = event.data;
  const again = () => {
    settle();
    send(as, peer, { text, data: attached, files: named });
  };
  return h(
    "li.bubble",
    {
      "data-key": event.seq,
      class: event.type === "message.received" ? "theirs" : "ours",
      "aria-current": String(event.seq) === where.at && "true",
    },
    text && h("p", data(text)),
    attached != null && h(".beside", data(attached)),
    files(as, named, states),
    h("small", moment(event.time), delivery && " · ", deliveryNote(delivery)),
    isFailure(delivery) && maySpeakAs(as) && mayWrite(peer) && h(".tools", tool("Send again", again)),
  );
}

function unsentBubble(message, isHeldUp, hasComposer) {
  const { key, as, peer, text, ids = [], problem, isInDoubt } = message;
  const edit = () => {
    const field = document.querySelector(".composer textarea");
    field.value = [text, field.value].filter(Boolean).join("\n");
    keep(field);
    setChosen(formOf(as, peer), [...ids, ...chosen(formOf(as, peer))]);
    withdraw(message);
    redraw();
    field.focus();
  };
  const drop = () => {
    discard(ids);
    withdraw(message);
    redraw();
  };
  const state = isInDoubt ? "Perhaps not sent" : "Not sent";
  return h(
    "li.bubble.ours.unsent",
    { "data-key": key },
    text && h("p", data(text)),
    h(
      "ul.uploads",
      ids.map((id) => uploadRow(id)),
    ),
    problem
      ? h("small.delivery.bad", { role: "alert" }, `${state}. ${problem}`)
      : h("small", isHeldUp ? "Waits for the message above" : "Sending…"),
    problem &&
      h(
        ".tools",
        tool("Send again", () => sendAgain(as, peer)),
        // One that may have been sent can be neither changed nor called back.
        !isInDoubt && (hasComposer ? tool("Edit", edit) : tool("Discard", drop)),
      ),
  );
}

const mayWrite = (peer) => peer.granted.includes("message");

function composer(as, peer, isNewest) {
  const key = formOf(as, peer.id);
  // The field is emptied at once, and not when the answer comes, which would take what was typed since.
  const submit = (form) => {
    const [field, ids] = [form.elements.text, chosen(key)];
    const text = field.value.trim();
    if (!text && !ids.length) return;
    if (unsent(as, peer.id).length >= MOST_UNSENT) return toast("Too many messages wait to be sent.", "bad");
    field.value = "";
    keep(field);
    setChosen(key, []);
    send(as, peer, { text, ids });
    if (!isNewest) go({ page: "inbox", as, chat: peer.id });
    document.querySelector(".scroller").scrollTop = 0;
  };
  const onkeydown = (event, field) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    submit(field.form);
  };
  const label = `Write to ${peer.name}`;
  return h(
    "form.composer",
    { "data-draft": key, onsubmit: (_, form) => submit(form) },
    chosenList(key),
    attachButton(as, key, { isCompact: true }),
    h("textarea", { name: "text", rows: 1, "aria-label": label, placeholder: "Write a message", onkeydown }),
    h("button.primary", "Send"),
  );
}

function messages(as, loaded, where) {
  const { peer, lines, earlier, later, stored, is_current } = loaded;
  const page = (label, before) =>
    h(
      "li.turn",
      { "data-key": label },
      h("a.button", { href: to({ page: "inbox", as, chat: peer.id, before }) }, label),
    );
  forgetStored(stored);
  const waiting = later === null ? unsent(as, peer.id) : [];
  const firstFailed = waiting.findIndex((each) => each.problem);
  if (!lines.length && !waiting.length && !earlier && later === null)
    return is_current ? empty("No messages", "") : empty("Looking for earlier messages…", "");
  return h(
    "ol.bubbles",
    earlier
      ? page("Earlier messages", earlier)
      : !is_current && h("li.turn.soft", "Looking for earlier messages…"),
    lines.map((each) => [
      each.event.seq === opened.firstNew && h("li.turn.new", opened.words),
      bubble(as, loaded, each, where),
    ]),
    waiting.map((each, place) => unsentBubble(each, firstFailed >= 0 && place > firstFailed, mayWrite(peer))),
    later !== null && page("Later messages", later),
  );
}

/** Once for each page: to the message that a link names, or to the first that is new. */
function scrollToStart() {
  const target = document.querySelector(".bubble[aria-current]") ?? document.querySelector(".turn.new");
  const scroller = target?.closest(".scroller");
  if (!target || scroller.hasScrolled) return;
  scroller.hasScrolled = true;
  scroller.scrollTop += target.getBoundingClientRect().top - scroller.getBoundingClientRect().top - 60;
}

function presence({ state, online }) {
  if (state !== "connected") return pill("Not connected");
  return online ? pill("In reach", "good") : pill("Out of reach: messages wait", "warn");
}

export function chat(as, loaded, where) {
  const { peer, later } = loaded;
  const closed =
    peer.state === "connected"
      ? `${peer.name} does not take messages from you.`
      : `You are not connected with ${peer.name}, so you cannot write.`;
  queueMicrotask(scrollToStart);
  return [
    back({ page: "inbox", as }, "Inbox"),
    heading(
      peer.name,
      peer.charter?.purpose && h("span.clamp", peer.charter.purpose),
      presence(peer),
      h("a.button", { href: to({ page: "inbox", as, show: "messages", peer: peer.id }) }, "Search"),
    ),
    h(
      ".card.conversation",
      h(
        ".scroller",
        {
          "data-key": `${peer.id} ${later !== null && (where.before ?? where.at)}`,
          tabindex: 0,
          role: "log",
          "aria-label": "Messages",
        },
        messages(as, loaded, where),
      ),
      maySpeakAs(as) && (mayWrite(peer) ? composer(as, peer, later === null) : h("p.composer.soft", closed)),
    ),
  ];
}
