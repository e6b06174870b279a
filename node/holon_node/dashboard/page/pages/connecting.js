// Making a connection, and saying what a peer may do.

import { ask, choice, field } from "../dialogs.js";
import { h } from "../dom.js";
import { call, session } from "../node.js";
import { permission, permissions } from "../words.js";

export function permissionBoxes(label, chosen) {
  return choice(
    "allow",
    label,
    [...new Set([...permissions, ...chosen])].map((each) => [each, permission(each)]),
    chosen,
  );
}

export function connect(as, peers) {
  const here = session.me.holons.filter(
    (each) => each.id !== as && !peers.some((peer) => peer.id === each.id),
  );
  const ways = [
    ...here.map((each) => [each.id, each.name]),
    ["join", "Somebody who gave me a ticket"],
    ["invite", "Somebody I will give a ticket"],
  ];
  const ticketField = field("ticket", "Their ticket", { lines: 2, spellcheck: "false" });
  ticketField.hidden = ways[0][0] !== "join";
  const onchange = (event) => (ticketField.hidden = event.target.value !== "join");
  ask({
    title: "Connect",
    content: [
      h("div", { onchange }, choice("way", "With whom?", ways, ways[0][0])),
      ticketField,
      permissionBoxes("What may they do? On this node, it goes both ways.", ["message", "task"]),
    ],
    verb: "Go on",
    async submit({ way, ticket }, given) {
      const allow = given.getAll("allow");
      if (way === "join") return call("join", as, { ticket, allow });
      const made = await call("invite", way === "invite" ? as : way, { allow });
      if (way !== "invite") return call("join", as, { ticket: made.ticket, allow });
      const hint = "It works once. They paste it here on their own dashboard, or after holon-node join.";
      ask({
        title: "Your ticket",
        content: field("ticket", "Give them this", { lines: 5, value: made.ticket, readonly: true, hint }),
      });
    },
  });
}
