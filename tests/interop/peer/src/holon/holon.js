// One holon: its keys, seat and card, and what it knows of others.
import { bundleOf } from "../wire/bundle.js";
import { hex } from "../wire/bytes.js";
import { sign } from "../wire/cose.js";
import { frameOf, seal } from "../wire/envelope.js";
import { demand } from "../wire/errors.js";
import { isHigher, makeCard, makeSeat } from "../wire/identity.js";
import { holonIdOf } from "../wire/ids.js";
import { SecretKey } from "../wire/keys.js";
import { hasItsShape } from "../wire/kinds.js";
import { Connections } from "./connections.js";
import { History } from "./history.js";
import { Inbox } from "./inbox.js";
import { Inquiries } from "./inquiries.js";
import { Introductions } from "./introductions.js";
import { Outbox } from "./outbox.js";
import { Streams } from "./streams.js";
import { Tasks } from "./tasks.js";
import { Tickets } from "./tickets.js";

export class Holon {
  held = false;
  peers = new Map();
  inbox = new Inbox(this);
  connections = new Connections(this);
  introductions = new Introductions(this);
  tickets = new Tickets(this);
  tasks = new Tasks(this);
  inquiries = new Inquiries(this);
  streams = new Streams(this);
  /** What the owner has decided in advance: `accept`, `ask` or `decline`, and what such a peer may do. */
  policy = { strangers: "ask", introduced: "ask", allow: ["message"] };
  /** For tests: README.md says what each counts. */
  bundles = { sent: 0, sent_messages: 0, taken: 0, taken_messages: 0, singly_sent: 0, singly_read: 0 };

  #identityKey = new SecretKey();
  #signingKey;
  #highestEpoch = 0;
  #seats = new Map();
  /** By holon, this one included: the epoch up to which its seats are stolen (ID-STOLEN). */
  #marks = new Map();

  constructor(network, name, report) {
    this.network = network;
    this.report = report;
    this.publicKey = this.#identityKey.public;
    this.id = holonIdOf(this.publicKey);
    this.history = new History(this.id);
    this.#takeSeat();
    this.card = makeCard({ name, charter: {}, revision: 1 }, this.seat, this.#signingKey);
  }

  /** The record of another holon, which is made if need be. */
  peer(id) {
    if (!this.peers.has(id)) {
      const peer = {
        id,
        state: "disconnected",
        round: 0,
        asked: 0,
        request: undefined, // our open request
        seat: undefined, // the known seat
        card: undefined,
        granted: [], // what it may do here
        allowed: [], // what it says that we may do there
        turnedAway: false, // CONN-OWNER
        owesGoodbye: false, // CONN-WITHDRAW
      };
      peer.outbox = new Outbox(this, peer);
      this.peers.set(id, peer);
    }
    return this.peers.get(id);
  }

  storeSeat(seat) {
    this.#seats.set(hex(seat.hash), seat);
    this.#noteMark(seat);
  }

  #noteMark({ holon, stolen }) {
    if (stolen > (this.#marks.get(holon) ?? 0)) this.#marks.set(holon, stolen);
  }

  isStolen(seat) {
    return seat.epoch <= (this.#marks.get(seat.holon) ?? 0);
  }

  storedSeat(hash) {
    return this.#seats.get(hex(hash));
  }

  /** Makes a seat the known one unless a higher is known, and resumes our channel there (CHAN-SEAT). */
  follow(peer, seat) {
    this.storeSeat(seat);
    if (!peer.seat || isHigher(seat, peer.seat)) {
      peer.seat = seat;
      if (peer.request) peer.request.node = seat.node;
      this.report("seat", { peer: peer.id, epoch: seat.epoch, node: seat.node });
    }
    peer.outbox.resume();
    this.network.reach(peer.seat.node);
    this.streams.review();
  }

  /** False for a stranger's link. */
  dealsWith(node) {
    return [...this.peers.values()].some((peer) => peer.seat?.node === node || peer.request?.node === node);
  }

  /** LINK-REDIAL */
  needs(node) {
    const busy = (peer) => peer.state === "connected" || peer.outbox.undelivered > 0;
    const there = (peer) => peer.request?.node === node || (peer.seat?.node === node && busy(peer));
    return !this.held && [...this.peers.values()].some(there);
  }

  onLink(link) {
    for (const peer of this.peers.values()) {
      if (peer.request?.node === link.node) this.connections.repeat(peer); // CONN-REPEAT
      if (peer.seat?.node === link.node) peer.outbox.resume(); // CHAN-RESUME
    }
  }

  seal(parts) {
    return { born: performance.now(), ...seal(parts, this.seat, this.#signingKey) };
  }

  bundle(messages) {
    return bundleOf(messages, this.#signingKey);
  }

  /** Nothing outlasts the process, so the head is signed only when it is asked for. */
  transcript() {
    const head = sign({ seat: this.seat.hash, ...this.history.head }, "holon/1 head", this.#signingKey);
    return this.history.transcript(this.seat, head);
  }

  /** Signs the next envelope to a peer. It has no effect until it is pushed to the peer's outbox. */
  draft(peer, parts, next = peer.outbox.next) {
    demand(!this.held, "CHAN-HELD", "this holon is held");
    demand(peer.seat, "CHAN-STRANGER", "no channel to that holon");
    const envelope = this.seal({ ...parts, to: peer.id, ...next });
    demand(hasItsShape(envelope), "CHAN-REFUSE", `not the shape of ${parts.kind}`);
    return envelope;
  }

  send(peer, parts) {
    const envelope = this.draft(peer, parts);
    peer.outbox.push(envelope);
    return envelope;
  }

  sendUnnumbered(link, parts) {
    if (!this.held) link.send(frameOf(this.seal(parts)));
  }

  /** ID-NEWER, CONN-UPDATE */
  changeCard({ name = this.card.name, charter = this.card.charter }) {
    demand(!this.held, "CHAN-HELD", "this holon is held");
    this.card = makeCard({ name, charter, revision: this.card.revision + 1 }, this.seat, this.#signingKey);
    for (const peer of this.peers.values()) {
      if (peer.state !== "connected") continue;
      this.send(peer, { kind: "connection.card", content: { card: this.card.signed } });
    }
  }

  /** ID-EPOCH, ID-STOLEN */
  noteOwnSeat(seat) {
    this.#highestEpoch = Math.max(this.#highestEpoch, seat.epoch);
    this.#noteMark(seat);
  }

  /** CHAN-HELD */
  hold(shownBy) {
    this.held = true;
    this.report("held", { peer: shownBy });
    this.streams.review();
  }

  /** CHAN-RECOVER. The cursors stay, and the undelivered envelopes go with the old outboxes. */
  recover() {
    demand(this.held, "CHAN-RECOVER", "this holon is not held");
    this.#takeSeat();
    this.held = false;
    for (const peer of this.peers.values()) {
      peer.outbox.stop();
      peer.outbox = new Outbox(this, peer);
    }
    this.changeCard({});
    for (const peer of this.peers.values()) {
      if (peer.seat) this.follow(peer, peer.seat);
      if (peer.state === "connected") this.connections.grant(peer, peer.granted);
      if (peer.request) this.connections.repeat(peer);
    }
    this.tasks.expireAll();
  }

  #takeSeat() {
    this.#signingKey = new SecretKey();
    const epoch = this.#highestEpoch + 1;
    const stolen = this.#marks.get(this.id);
    this.seat = makeSeat(this.#identityKey, this.#signingKey, this.network.id, epoch, stolen);
    this.noteOwnSeat(this.seat);
  }
}
