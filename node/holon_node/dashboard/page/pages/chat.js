// A conversation with one peer.

import { act } from "../actions.js";
import { h } from "../dom.js";
import { call, maySpeakAs } from "../node.js";
import { back, data, empty, heading, pill } from "../widgets.js";
import { moment } from "../words.js";
import { files } from "./files.js";

const FATES = { "message.refused": "Refused", "message.expired": "Expired before it arrived" };

const readKey = (as, peer) => `read ${as} ${peer.id}`;

export const isUnread = (as, peer, last) =>
  last?.type === "message.received" && last.seq > Number(localStorage[readKey(as, peer)] ?? 0);

function bubble(as, event) {
  const { text, data: attached, files: named = [] } = event.data;
  return h(
    "li.bubble",
    { "data-key": event.seq, class: event.type === "message.received" ? "theirs" : "ours" },
    text ? h("p.said", text) : data(attached),
    files(as, named),
    h("small", FATES[event.type] && h("strong.bad-text", `${FATES[event.type]} · `), moment(event.time)),
  );
}

function composer(as, peer) {
  const send = (form) =>
    act(form, async () => {
      const text = form.elements.text.value.trim();
      if (text) await call("send", as, { peer: peer.id, text });
      form.reset();
    });
  const onkeydown = (event, form) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    send(form);
  };
  const label = `Write to ${peer.name}`;
  return h(
    "form.composer",
    { "data-key": peer.id, onsubmit: (_, form) => send(form), onkeydown },
    h("textarea", { name: "text", rows: 1, "aria-label": label, placeholder: label }),
    h("button.primary", "Send"),
  );
}

export function chat(as, peer, events) {
  const home = back({ page: "inbox", as }, "Inbox");
  if (!peer) return [home, empty("You are no longer connected", "What was said is in the History.")];
  localStorage[readKey(as, peer)] = events.at(-1)?.seq ?? 0;
  const lines = events.filter((each) => each.type !== "message.dropped");
  return [
    home,
    heading(
      peer.name,
      peer.charter?.purpose,
      peer.online ? pill("In reach", "good") : pill("Out of reach: messages wait", "warn"),
    ),
    h(
      ".card.conversation",
      h(
        ".scroller",
        { tabindex: 0, role: "log", "aria-label": "Messages" },
        lines.length
          ? h(
              "ol.bubbles",
              lines.map((each) => bubble(as, each)),
            )
          : empty("Nothing has been said yet", ""),
      ),
      maySpeakAs(as) &&
        (peer.granted.includes("message")
          ? composer(as, peer)
          : h("p.composer.soft", `${peer.name} does not take messages from you.`)),
    ),
  ];
}
