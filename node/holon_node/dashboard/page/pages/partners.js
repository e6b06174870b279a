// Connecting the parts of this machine with the partners that they declare, here and on other machines.

import { toast } from "../actions.js";
import { ask, field } from "../dialogs.js";
import { draw, h } from "../dom.js";
import { call, read } from "../node.js";
import { button } from "../widgets.js";
import { capital, moment, permission } from "../words.js";

const USE = "Paste it into Connect parts there.";

export const mayWords = (allowed) =>
  allowed.map((each) => permission(each).toLowerCase()).join(", ") || "do nothing";

export function partnerWords(...domains) {
  const named = domains.filter((each) => !["people", "*"].includes(each));
  const kinds = [
    domains.includes("*") && "any holon",
    domains.includes("people") && "a person",
    named.length > 0 && `a partner in ${new Intl.ListFormat("en-GB", { type: "disjunction" }).format(named)}`,
  ];
  return capital(kinds.filter(Boolean).join(" or "));
}

/** By name: the parts of this machine that a holon has yet to connect with, and the peers that it has. */
export async function partnersOf(id, name) {
  const [pairings, peers] = await Promise.all([read("parts.plan"), read("peers", id)]);
  const pairs = pairings.filter((each) => !each.connected).map((each) => [each.holon, each.partner]);
  const lacking = new Set(pairs.filter((pair) => pair.includes(name)).flat());
  lacking.delete(name);
  const connected = peers.filter((each) => each.state === "connected").map((each) => each.name);
  return { lacking: [...lacking].sort(), connected: connected.sort() };
}

const line = (title, text) => h("li.row", h(".grow", title, h("small", text)));

function planned(pairings) {
  const lacking = pairings.filter((each) => !each.connected);
  if (!pairings.length) return h("p", "No two of these parts look for each other.");
  if (!lacking.length) return h("p", "All of these parts are connected already.");
  const row = ({ holon, partner, allowed, problem }) =>
    line(`${holon} connects with ${partner}`, problem ?? `${partner} may then ${mayWords(allowed)}.`);
  return h("ul.rows", lacking.map(row));
}

async function inviteMachines() {
  const row = ({ holon, domain, allowed }) =>
    allowed.length > 0 && line(holon, `${partnerWords(domain)} may ${mayWords(allowed)}.`);
  ask({
    title: "A ticket for other machines",
    content: [
      h("p", "Whoever has the ticket can connect their parts with these:"),
      h("ul.rows", (await read("parts.offers")).map(row)),
    ],
    verb: "Make the ticket",
    async submit() {
      const { ticket, machines, expires } = await call("parts.invite");
      const until = moment(expires).replace("Today, ", "");
      const hint = `Up to ${machines} machines can use it, until ${until}. ${USE}`;
      const onclick = (_, it) => it.select();
      ask({
        title: "The ticket",
        content: field("ticket", "Copy all of it", {
          lines: 6,
          value: ticket,
          readonly: true,
          hint,
          onclick,
        }),
      });
    },
  });
}

export async function connectParts() {
  const plan = h(".outcome", { tabindex: -1 }, planned(await read("parts.plan")));
  let shownFor = "";
  ask({
    title: "Connect parts",
    content: [
      plan,
      h(
        "details",
        h("summary", "Parts on other machines"),
        h(
          ".questions",
          field("ticket", "A ticket from another machine", { lines: 2, spellcheck: "false" }),
          h("p", button("Make a ticket for other machines…", inviteMachines, "small")),
        ),
      ),
    ],
    verb: "Connect",
    async submit({ ticket }) {
      const tickets = ticket.trim() ? [ticket] : [];
      // What a ticket's parts would be allowed is shown before they are.
      if (shownFor !== ticket.trim()) {
        draw(
          plan,
          planned(await read("parts.plan", null, { tickets })),
          h("p.soft", "Press Connect again to go on."),
        );
        shownFor = ticket.trim();
        plan.focus(); // a second Enter must not find the button, which now connects
        return true;
      }
      const pairings = await call("parts.connect", null, { tickets });
      if (pairings.every((each) => each.connected))
        return pairings.length > 0 && toast("The parts are connected.");
      draw(plan, planned(pairings));
      throw new Error("Not all of them have connected. It is safe to try again.");
    },
  });
}
