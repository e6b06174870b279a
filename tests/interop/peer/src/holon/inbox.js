// The receiving end of every channel: who may speak, what fits, and what is acknowledged or refused.
import { broken } from "../faults.js";
import { ageOf, hasExpired, shiftOf } from "../wire/age.js";
import { openBundle } from "../wire/bundle.js";
import { hex, same } from "../wire/bytes.js";
import { isSignedUnder, open, readHeader } from "../wire/envelope.js";
import { attempt, demand } from "../wire/errors.js";
import { isHigher, readSeat } from "../wire/identity.js";
import { hasItsShape, KINDS } from "../wire/kinds.js";
import { ownCard } from "./connections.js";
import { Postponement, Refusal } from "./outcomes.js";
import { fits, positionIn, START } from "./position.js";

export class Inbox {
  #holon;
  /** By channel. They are kept for good (CHAN-TAKE). */
  #cursors = new Map();
  /** The hashes of our envelopes whose refusal we have acted on (CHAN-REFUSED). */
  #refused = new Set();

  constructor(holon) {
    this.#holon = holon;
  }

  /** Throws a Breach to drop the frame. */
  receive(link, frame) {
    const holon = this.#holon;
    const envelope = open(frame, (hash) => holon.storedSeat(hash));
    const peer = this.#admit(envelope);
    if (envelope.n === undefined) this.#onUnnumbered(link, peer, envelope);
    else this.#onNumbered(link, peer, envelope);
  }

  /** BUNDLE-TAKE. Throws a Breach to drop the frame. */
  receiveBundle(link, frame) {
    const holon = this.#holon;
    const messages = openBundle(frame, (hash) => holon.storedSeat(hash));
    const { seat, n, hash, signed } = messages.at(-1);
    const peer = this.#admit(messages.at(-1));
    this.#checkSource(link, peer, seat);
    const cursor = this.#cursor(seat.hash);
    const rest = messages.filter((message) => message.n > cursor.n);
    if (rest.length === 0 || !fits(cursor, rest[0])) return this.#acknowledge(link, peer, seat.hash);

    // No message changes how the next is judged, so all can be judged before any is taken.
    for (const message of rest) {
      try {
        this.#check(message, ageOf(message.at, link.clock(), link.lead));
        holon.connections.permit(peer, "message");
      } catch (error) {
        if (error instanceof Postponement) {
          return holon.report("postponed", { peer: peer.id, kind: message.kind, n: rest[0].n });
        }
        if (!(error instanceof Refusal)) throw error;
        holon.bundles.singly_sent++;
        return this.#acknowledge(link, peer, seat.hash, { singly: true }); // BUNDLE-SINGLY
      }
    }
    for (const message of rest) this.#record(peer, message);
    this.#cursors.set(hex(seat.hash), { n, hash, last: signed });
    holon.bundles.taken++;
    holon.bundles.taken_messages += rest.length;
    this.#acknowledge(link, peer, seat.hash);
  }

  /** Step 6 of WIRE-GATE, and CHAN-HELD. Gives the sender's record, if there is one. */
  #admit({ to, sender }) {
    const holon = this.#holon;
    demand(to === holon.id && sender !== holon.id, "WIRE-GATE", "not for this holon");
    demand(!holon.held, "CHAN-HELD", "postponed");
    return holon.peers.get(sender);
  }

  #onUnnumbered(link, peer, envelope) {
    const holon = this.#holon;
    const { kind, seat } = envelope;
    demand(KINDS.get(kind)?.numbered === false, "VER-UNKNOWN", "not an unnumbered kind");
    demand(hasItsShape(envelope), "CHAN-DIRECT", "malformed");
    demand(link.node === seat.node, "CHAN-DIRECT", "not from the node of its seat");
    const card = ownCard(envelope);

    if (peer?.seat && isHigher(seat, peer.seat)) holon.follow(peer, seat); // CHAN-SEAT
    if (kind === "channel.superseded") return this.#onSuperseded(envelope);
    if (peer?.seat && isHigher(peer.seat, seat)) {
      const content = { seat: peer.seat.signed };
      return holon.sendUnnumbered(link, { kind: "channel.superseded", to: peer.id, content });
    }
    if (kind === "connection.request") return holon.connections.onRequest(link, envelope, card);
    if (kind === "connection.answer") return holon.connections.onAnswer(peer, envelope, card);

    if (kind === "channel.resume" && peer?.owesGoodbye) holon.connections.finishWithdrawal(peer, seat);
    demand(peer?.seat, "CHAN-STRANGER", "no known seat");
    if (kind === "channel.resume") this.#onResume(link, peer, envelope);
    else if (kind === "channel.ack") peer.outbox.onAck(link, envelope);
    else holon.streams.receive(link, peer, envelope);
  }

  /** CHAN-PROOF, the second proof. */
  #onSuperseded({ sender, content }) {
    const seat = readSeat(content.seat);
    demand(seat.holon === this.#holon.id, "CHAN-PROOF", "another holon's seat");
    this.#holon.noteOwnSeat(seat);
    demand(isHigher(seat, this.#holon.seat), "CHAN-PROOF", "not a higher seat");
    this.#holon.hold(sender);
  }

  /** CHAN-GAP */
  #onResume(link, peer, { fields, content }) {
    const seat = this.#holon.storedSeat(fields.channel) ?? (content.seat && readSeat(content.seat));
    const theirSeat = seat?.holon === peer.id && same(seat.hash, fields.channel);
    demand(theirSeat, "CHAN-GAP", "not a seat of its sender");
    this.#holon.storeSeat(seat);
    const theirs = positionIn(fields);
    const cursor = this.#cursor(fields.channel);
    if (theirs.hash && theirs.n > cursor.n) {
      this.#cursors.set(hex(fields.channel), theirs);
      this.#holon.report("gap", { peer: peer.id, first: cursor.n + 1, last: theirs.n });
    }
    this.#acknowledge(link, peer, fields.channel, { resumed: true });
  }

  /** Who may send numbered envelopes. */
  #checkSource(link, peer, seat) {
    demand(peer?.seat, "CHAN-STRANGER", "no known seat");
    demand(link.node === peer.seat.node && !isHigher(seat, peer.seat), "CHAN-SOURCE", "not the known seat");
    if (isHigher(peer.seat, seat)) {
      demand(!this.#holon.isStolen(seat), "CHAN-CLOSED", "a stolen seat");
      demand(this.#cursor(peer.seat.hash).n === 0, "CHAN-CLOSED", "the known seat's channel has begun");
    }
  }

  #onNumbered(link, peer, envelope) {
    const { seat, n, hash, signed } = envelope;
    this.#checkSource(link, peer, seat);
    const cursor = this.#cursor(seat.hash);
    if (fits(cursor, envelope) || (broken("records-duplicate") && same(hash, cursor.hash))) {
      if (!this.#take(link, peer, envelope)) return;
      this.#holon.storeSeat(seat);
      this.#cursors.set(hex(seat.hash), { n, hash, last: signed });
    }
    this.#acknowledge(link, peer, seat.hash);
  }

  /** Whether the number is used up. Nothing here awaits, which makes it one step (CHAN-TAKE). */
  #take(link, peer, envelope) {
    const { kind, n } = envelope;
    if (kind === "channel.refusal") {
      if (hasItsShape(envelope)) this.#onRefusal(peer, envelope); // CHAN-NO-LOOP
      return true;
    }
    try {
      this.#apply(link, peer, envelope);
    } catch (error) {
      if (error instanceof Postponement) {
        this.#holon.report("postponed", { peer: peer.id, kind, n });
        return false;
      }
      if (!(error instanceof Refusal)) throw error;
      this.#refuse(peer, envelope, error);
    }
    return true;
  }

  /** The first three reasons of CHAN-REFUSE. */
  #check(envelope, age) {
    const { kind, content } = envelope;
    if (!KINDS.get(kind)?.numbered)
      throw new Refusal("unknown-kind", "not a numbered kind that is known here");
    if (hasExpired(envelope, age) && !(broken("takes-expired") && content)) {
      throw new Refusal("expired", "it outlived its lifetime");
    }
    if (!hasItsShape(envelope)) throw new Refusal("malformed", "not the shape of its kind");
  }

  /** CHAN-REFUSE, and then the kind's own rules. */
  #apply(link, peer, envelope) {
    const { connections, inquiries, introductions, tasks } = this.#holon;
    const { kind } = envelope;
    const age = ageOf(envelope.at, link.clock(), link.lead);
    this.#check(envelope, age);

    if (kind === "task.compare") return inquiries.onCompare(peer, envelope);
    if (kind === "task.recall") return inquiries.onRecall(peer, envelope);
    if (kind === "task.compared") return; // We have no inquiry for it to carry on.
    if (kind.startsWith("task.")) return tasks.take(peer, envelope, shiftOf(envelope, age, link.skew));
    if (kind === "connection.closed") return connections.onClosed(peer, envelope);
    if (kind === "connection.card") return connections.onCard(peer, envelope);
    if (kind === "connection.allowed") return connections.onAllowed(peer, envelope);
    if (kind === "connection.introduction") return introductions.take(peer, envelope);
    connections.permit(peer, "message");
    this.#record(peer, envelope);
  }

  #record(peer, message) {
    const { n, content } = message;
    const { text = "", data = null, files } = content;
    this.#holon.history.recordMessage(message);
    this.#holon.report("message", { peer: peer.id, n, text, data, files: files ?? undefined });
  }

  #refuse(peer, envelope, { reason, message }) {
    const content = { refused: envelope.signed, detail: message };
    this.#holon.send(peer, { kind: "channel.refusal", fields: { reason }, content });
    this.#holon.report("refused", { peer: peer.id, kind: envelope.kind, n: envelope.n, reason });
    this.#holon.tasks.onOfferRefused(peer, envelope, reason, "worker");
  }

  /** CHAN-REFUSED */
  #onRefusal(peer, { fields: { reason }, content }) {
    const header = attempt(() => readHeader(content.refused));
    if (header?.n === undefined || header.to !== peer.id || !isSignedUnder(header, this.#holon.seat)) return;
    if (this.#refused.has(hex(header.hash))) return;
    this.#refused.add(hex(header.hash));
    const { kind, n } = header;
    this.#holon.report("refusal", { peer: peer.id, kind, n, reason, detail: content.detail ?? "" });
    this.#holon.tasks.onOfferRefused(peer, header, reason, "requester");
  }

  #cursor(channel) {
    return this.#cursors.get(hex(channel)) ?? START;
  }

  /** CHAN-ACK */
  #acknowledge(link, peer, channel, flags) {
    const { n, hash, last } = this.#cursor(channel);
    const fields = { channel, n, hash, ...flags };
    this.#holon.sendUnnumbered(link, { kind: "channel.ack", to: peer.id, fields, content: { last } });
  }
}
