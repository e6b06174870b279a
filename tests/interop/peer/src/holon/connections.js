// Asking, answering, permissions and parting.
import { broken } from "../faults.js";
import { same } from "../wire/bytes.js";
import { attempt, demand } from "../wire/errors.js";
import { isHigher, newerCard, readCard } from "../wire/identity.js";
import { Postponement, Refusal } from "./outcomes.js";

const MAX_ROUND = 2 ** 32;
const MAX_PEERS = 1000;
const REPEAT_EVERY = 5000;
const REPEAT_WHILE_PENDING = 60_000;

const union = (...lists) => [...new Set(lists.flat())].slice(0, 64); // WIRE-LIMITS

/** CONN-OWN-CARD: the card of a request or of an answer that accepts. Other envelopes have none. */
export function ownCard({ kind, fields, content, seat }) {
  const accepts = kind === "connection.answer" && fields.outcome === "accepted";
  if (kind !== "connection.request" && !accepts) return undefined;
  demand(fields.round <= MAX_ROUND, "CONN-OWN-CARD", "the round is too high");
  const card = content.card && readCard(content.card);
  demand(same(card?.seat.hash, seat.hash), "CONN-OWN-CARD", "no card under the envelope's seat");
  return card;
}

export class Connections {
  #holon;

  constructor(holon) {
    this.#holon = holon;
  }

  /** CONN-ASK */
  ask(id, node, { allow, secret, note }) {
    demand(id !== this.#holon.id, "CONN-ASK", "a holon cannot ask itself");
    const peer = this.#holon.peer(id);
    demand(peer.state !== "blocked", "CONN-ASK", "that holon is blocked");
    this.#closeRequest(peer);
    peer.asked = Math.max(peer.round, peer.asked) + 1;
    peer.request = { node, allow, secret, note, every: REPEAT_EVERY };
    peer.owesGoodbye = false;
    if (peer.state !== "connected") this.#become(peer, "requested");
    this.repeat(peer);
  }

  /** CONN-REPEAT */
  repeat(peer) {
    const { network, card } = this.#holon;
    const { node, allow, secret, note } = peer.request;
    this.#repeatLater(peer);
    const link = network.linkTo(node);
    if (!link) return void network.reach(node);
    this.#holon.sendUnnumbered(link, {
      kind: "connection.request",
      to: peer.id,
      fields: { round: peer.asked },
      content: { card: card.signed, allowed: allow, secret, note },
    });
  }

  #repeatLater(peer) {
    clearTimeout(peer.request.timer);
    peer.request.timer = setTimeout(() => this.repeat(peer), peer.request.every);
  }

  #closeRequest(peer) {
    clearTimeout(peer.request?.timer);
    peer.request = undefined;
  }

  /** CONN-REQUEST, CONN-ANSWER */
  onRequest(link, envelope, card) {
    const { sender, fields, content } = envelope;
    const known = this.#holon.peers.get(sender);
    const {
      outcome,
      allow,
      reason,
      round = fields.round,
    } = this.#decide(known, fields.round, content.secret);
    if (outcome === "declined") {
      const latest = known?.round > round && known.state !== "blocked" ? known.round : undefined;
      this.#holon.report("declined", { peer: sender, reason });
      return this.#answer(link, sender, { round, outcome, reason, latest });
    }
    const peer = this.#holon.peer(sender);
    this.#store(peer, envelope, card);
    if (outcome === "accepted") return this.#accept(link, peer, allow);
    this.#become(peer, "pending", { note: content.note ?? "" });
    this.#answer(link, sender, { round, outcome });
  }

  /** The table of CONN-REQUEST. `peer` is undefined for a holon never met. */
  #decide(peer, r, secret) {
    const { policy, tickets, peers } = this.#holon;
    const { state = "disconnected", round = 0, turnedAway } = peer ?? {};
    const accept = (allow = []) => ({ outcome: "accepted", allow });
    const decline = (reason) => ({ outcome: "declined", reason });
    if (state === "blocked") return decline("declined");
    if (state === "connected" || state === "requested")
      return accept(secret ? tickets.redeem(secret).allow : []);
    if (!peer && peers.size >= MAX_PEERS) return decline("busy");
    if (secret) {
      const { allow, reason } = tickets.redeem(secret);
      return reason ? decline(reason) : accept(allow);
    }
    if (state === "disconnected" && r <= round) return decline("declined");
    if (policy.strangers === "decline") return { ...decline("policy"), round: Math.max(round, r) };
    return policy.strangers === "accept" && !turnedAway ? accept(policy.allow) : { outcome: "pending" };
  }

  #store(peer, { fields, content }, card) {
    peer.round = Math.max(peer.round, fields.round);
    peer.card = newerCard(peer.card, card);
    peer.allowed = content.allowed ?? [];
  }

  #answer(link, to, fields, content) {
    if (link) this.#holon.sendUnnumbered(link, { kind: "connection.answer", to, fields, content });
  }

  #accept(link, peer, allow) {
    const granted = union(peer.request?.allow ?? peer.granted, allow);
    const content = { card: this.#holon.card.signed, allowed: granted };
    // The answer goes before the resume, which the asker would otherwise drop as a stranger's.
    this.#answer(link, peer.id, { round: peer.round, outcome: "accepted" }, content);
    if (peer.state !== "connected" || peer.request) this.#open(peer, granted);
    else peer.granted = granted; // The answer has told the peer (CONN-UPDATE).
  }

  /** CONN-OPEN */
  #open(peer, granted) {
    this.#closeRequest(peer);
    peer.granted = granted;
    peer.owesGoodbye = false;
    this.#holon.follow(peer, peer.card.seat);
    this.#become(peer, "connected");
  }

  #linkToAsker(peer) {
    return this.#holon.network.linkTo(peer.card.seat.node);
  }

  /** CONN-OWNER */
  approve(peer, allow) {
    demand(peer.state === "pending", "CONN-OWNER", "no request is pending");
    this.#accept(this.#linkToAsker(peer), peer, allow);
  }

  /** CONN-ANSWERED */
  onAnswer(peer, envelope, card) {
    const { round, outcome, reason, latest } = envelope.fields;
    demand(peer?.asked > 0, "CONN-ANSWERED", "we never asked");
    if (outcome === "accepted") {
      const awaited = peer.request || peer.state === "connected";
      demand(round >= peer.asked && awaited, "CONN-ANSWERED", "it accepts an older request");
      this.#store(peer, envelope, card);
      if (peer.request) this.#open(peer, peer.request.allow);
    } else {
      demand(peer.request && round === peer.asked, "CONN-ANSWERED", "it answers an older request");
      if (outcome === "pending") {
        peer.request.every = REPEAT_WHILE_PENDING;
        this.#repeatLater(peer);
      } else if (latest > peer.asked && latest < MAX_ROUND) {
        peer.asked = latest + 1;
        return this.repeat(peer);
      } else {
        this.#closeRequest(peer);
        this.#become(peer, "disconnected");
      }
    }
    this.#holon.report("answered", { peer: peer.id, outcome, reason: reason ?? null });
  }

  /** CONN-PERMIT. Any one of the permissions is enough. */
  permit(peer, ...permissions) {
    if (peer.state === "requested") throw new Postponement();
    if (peer.state !== "connected") throw new Refusal("not-connected", "there is no connection");
    if (
      !permissions.some((permission) => peer.granted.includes(permission)) &&
      !broken("ignores-permission")
    ) {
      throw new Refusal("not-allowed", `it needs the permission ${permissions.join(" or ")}`);
    }
  }

  /** CONN-GRANT, CONN-UPDATE */
  grant(peer, permissions) {
    demand(peer.state === "connected", "CONN-GRANT", "there is no connection");
    this.#holon.send(peer, { kind: "connection.allowed", content: { allowed: permissions } });
    peer.granted = permissions;
  }

  /** CONN-UPDATE */
  onCard(peer, { content }) {
    const card = attempt(() => readCard(content.card));
    if (card?.seat.holon !== peer.id) throw new Refusal("malformed", "not a valid card of the sender's");
    if (!this.#takesUpdates(peer)) return;
    const reseated = isHigher(card.seat, peer.card.seat);
    peer.card = newerCard(peer.card, card);
    if (isHigher(card.seat, peer.seat)) this.#holon.follow(peer, card.seat);
    if (reseated) {
      // CHAN-RECOVER: it may have lost both.
      this.#holon.send(peer, { kind: "connection.card", content: { card: this.#holon.card.signed } });
      this.grant(peer, peer.granted);
    }
    const { name, charter, revision } = peer.card;
    this.#holon.report("card", { peer: peer.id, name, charter, revision });
  }

  /** CONN-UPDATE. The list changes nothing that is allowed here (CONN-GRANT). */
  onAllowed(peer, { content }) {
    if (!this.#takesUpdates(peer)) return;
    peer.allowed = content.allowed;
    this.#holon.report("allowed", { peer: peer.id, allowed: peer.allowed });
    this.#holon.streams.onAllowed(peer);
  }

  #takesUpdates(peer) {
    if (peer.state === "requested") throw new Postponement();
    return peer.state === "connected";
  }

  /** The owner ends whatever there is with a holon: CONN-CLOSE, CONN-WITHDRAW or CONN-OWNER. */
  part(peer, state) {
    if (peer.state === "pending") {
      const fields = { round: peer.round, outcome: "declined", reason: "declined" };
      this.#answer(this.#linkToAsker(peer), peer.id, fields);
    } else if (peer.state === "connected" || peer.state === "requested") {
      if (peer.seat) this.#sayGoodbye(peer);
      else peer.owesGoodbye = true;
    }
    peer.turnedAway = true;
    this.#closeRequest(peer);
    this.#become(peer, state);
  }

  /** CONN-WITHDRAW: the other accepted after all, and its resume shows its seat. */
  finishWithdrawal(peer, seat) {
    peer.owesGoodbye = false;
    this.#holon.follow(peer, seat);
    this.#sayGoodbye(peer);
  }

  #sayGoodbye(peer) {
    this.#holon.send(peer, {
      kind: "connection.closed",
      fields: { round: Math.max(peer.round, peer.asked) },
    });
  }

  /** CONN-CLOSED */
  onClosed(peer, { fields }) {
    if (["connected", "pending"].includes(peer.state) && fields.round >= peer.round) {
      this.#become(peer, peer.request ? "requested" : "disconnected");
    }
  }

  #become(peer, state, details) {
    if (state !== "connected") peer.granted = []; // CONN-GRANT
    if (peer.state === state) return;
    peer.state = state;
    this.#holon.report("connection", { peer: peer.id, state, name: peer.card?.name, ...details });
    this.#holon.streams.review();
  }
}
