// A peer's self charter beside its role charter, what each may do, and ending the connection.

import { ask, field } from "../dialogs.js";
import { h } from "../dom.js";
import { call, maySpeakAs, view } from "../node.js";
import { go } from "../route.js";
import { button, charter, facts, pill } from "../widgets.js";
import { capital, count, permission, span } from "../words.js";
import { permissionBoxes } from "./connecting.js";
import { trustRows } from "./trust.js";

const split = (text, by) =>
  text
    .split(by)
    .map((each) => each.trim())
    .filter(Boolean);

/** Only the fields that were changed are sent, and never over a change by somebody else that was not seen. */
function editRole(as, peer) {
  const textsOf = ({ role }) => ({
    purpose: role?.purpose ?? "",
    domains: role?.domains.join(", ") ?? "",
    accountabilities: role?.accountabilities.join("\n") ?? "",
  });
  const shown = textsOf(peer);
  let seen = shown;
  ask({
    title: `What you expect of ${peer.name}`,
    key: `role ${as} ${peer.id}`,
    content: [
      field("purpose", "Purpose", { value: shown.purpose, hint: "It is never sent, and permits nothing." }),
      field("domains", "Kinds of work, with commas between", { value: shown.domains }),
      field("accountabilities", "Accountabilities, one on each line", {
        lines: 3,
        value: shown.accountabilities,
      }),
    ],
    verb: "Save",
    async submit(given) {
      const changed = Object.keys(shown).filter((key) => given[key] !== shown[key]);
      const now = textsOf((await view("peer", as, { peer: peer.id })).peer);
      const theirs = changed.filter((key) => ![seen[key], given[key]].includes(now[key]));
      seen = now;
      if (theirs.length) {
        const words = theirs.map((key) => `“${now[key]}”`).join(" and ");
        throw new Error(`Somebody else has just written ${words} there. Save again to replace that.`);
      }
      const values = {
        purpose: given.purpose,
        domains: split(given.domains, /[,;]/),
        accountabilities: split(given.accountabilities, "\n"),
      };
      const sent = Object.fromEntries(changed.map((key) => [key, values[key]]));
      await call("role", as, { peer: peer.id, ...sent });
    },
  });
}

/** Only the boxes that were changed count, or saving would give back what somebody else has just taken. */
function editPermissions(as, peer) {
  ask({
    title: `What ${peer.name} may do`,
    key: `permissions ${as} ${peer.id}`,
    content: permissionBoxes("Allowed", peer.allowed),
    verb: "Save",
    async submit(_, given) {
      const ticked = given.getAll("allow");
      const { allowed } = (await view("peer", as, { peer: peer.id })).peer;
      const kept = allowed.filter((each) => ticked.includes(each) || !peer.allowed.includes(each));
      const added = ticked.filter((each) => !peer.allowed.includes(each));
      await call("allow", as, { peer: peer.id, permissions: [...new Set([...kept, ...added])] });
    },
  });
}

/** What the node does is in peering/connections/disconnection.py. */
function consequences(name, { peer, our_tasks, their_tasks }, block) {
  const open = our_tasks + their_tasks;
  return [
    peer.state === "connected" &&
      `Neither ${name} nor ${peer.name} can send the other messages or new tasks. ` +
        `All that they allow each other ends, and so does any place in each other's team.`,
    peer.state === "requested" && "The request to connect is withdrawn.",
    open > 0
      ? `${count(open, "task")} between them ${open === 1 ? "is" : "are"} open. ` +
        `Accepted work can still be finished and rated, ` +
        `but ${name} cannot accept an offer that is waiting.`
      : "No task between them is open.",
    peer.undelivered > 0
      ? `${count(peer.undelivered, "item")} that ${name} sent, such as messages, ` +
        `${peer.undelivered === 1 ? "has" : "have"} not arrived yet. ` +
        `The node goes on trying to deliver them.`
      : `Nothing that ${name} sent is waiting to be delivered.`,
    block
      ? `Until you unblock it, its requests to connect are declined, even with a ticket, ` +
        `and it gets no files from ${name}.`
      : "It may ask to connect again.",
    "The history and the verdicts stay. You find it under Former and blocked.",
  ].filter(Boolean);
}

async function part(as, name, id, block, where) {
  const known = await view("peer", as, { peer: id });
  ask({
    title: `${block ? "Block" : "Disconnect"} ${known.peer.name}?`,
    content: h(
      "ul.duties",
      consequences(name, known, block).map((each) => h("li", each)),
    ),
    verb: block ? "Block" : "Disconnect",
    async submit() {
      await call("disconnect", as, { peer: id, block });
      go(where); // or the page would move on to another peer, under the same buttons
    },
  });
}

function unblock(as, peer) {
  ask({
    title: `Unblock ${peer.name}?`,
    content: h("p", "It can then ask to connect again. This does not connect it, and allows it nothing."),
    verb: "Unblock",
    submit: () => call("unblock", as, { peer: peer.id }),
  });
}

const TONES = { kept: "good", broken: "bad", unknown: "warn" };
const NO_CLAIMS = {
  "no-answer": "It does not answer, so it is unknown how it keeps its accountabilities.",
  "not-supported": "Its node is of a version that does not check accountabilities.",
};

function claimed({ answer, accountabilities }) {
  if (!accountabilities.length) return answer in NO_CLAIMS && h("p.soft", NO_CLAIMS[answer]);
  // Rounded down, so that only a clean record shows as 100 %.
  const record = ({ kept, over_s }) =>
    `Kept for ${Math.floor(kept * 100 + 1e-6)} % of the last ${span(over_s)}.`;
  return [
    h("p.soft", "Its own claims, which this node cannot verify:"),
    accountabilities.map((each) =>
      h(
        ".trust",
        h(".tile-top", h("strong", each.says), pill(capital(each.state), TONES[each.state])),
        h("p.soft", `${record(each)} Now: ${each.evidence}.`),
      ),
    ),
  ];
}

export function relationship(as, name, known, trust, where) {
  const { peer, claims, our_tasks, their_tasks } = known;
  const card = (title, content, tool) =>
    h("section.card.padded", h(".tile-top", h("h3.eyebrow", title), maySpeakAs(as) && tool), content);
  const listed = (names) =>
    h("span.pills", names.length ? names.map((each) => pill(permission(each))) : "Nothing");
  const { balance, limit } = trust.overall.credit;
  const isConnected = peer.state === "connected";
  const partings = [
    peer.state === "blocked" && button("Unblock…", () => unblock(as, peer), "small"),
    (isConnected || peer.state === "requested") &&
      button("Disconnect…", () => part(as, name, peer.id, false, where), "small"),
    peer.state !== "blocked" && button("Block…", () => part(as, name, peer.id, true, where), "small"),
  ];
  return h(
    ".columns.even",
    card("What it says of itself", [
      peer.charter ? charter(peer.charter) : h("p.soft", "It has sent no charter."),
      claimed(claims),
    ]),
    card(
      `What ${name} expects of it`,
      peer.role ? charter(peer.role) : h("p.soft", "No role has been written for it."),
      button("Edit role…", () => editRole(as, peer), "small"),
    ),
    card(`How far ${name} trusts it`, trustRows(as, name, trust, where)),
    card(
      "Between the two",
      [
        facts([
          [`${peer.name} may`, listed(peer.allowed)],
          [`${name} may`, listed(peer.granted)],
          ["Open tasks", our_tasks + their_tasks || null],
          ["Credit", balance !== 0 && `${balance}, within a limit of ${limit}`],
          ["Undelivered", peer.undelivered || null],
        ]),
        maySpeakAs(as) && h(".tools", partings),
      ],
      isConnected && button("Change…", () => editPermissions(as, peer), "small"),
    ),
  );
}
