// A holon's tasks: the moves that it makes and takes, and their times.
import { randomBytes } from "node:crypto";
import { hex, same } from "../wire/bytes.js";
import { demand } from "../wire/errors.js";
import { KINDS } from "../wire/kinds.js";
import { Refusal } from "./outcomes.js";
import { moveOf, NEGOTIATION_ENDS, OUTCOMES, Task } from "./task.js";

const MAX_OPEN = 1000;
const LONGEST_TIMER = 2 ** 31 - 1;
const TALK = { moves: ["input", "progress", "ask", "verdict"], least: 4096, most: 64 * 2 ** 20 };

/** What a move counts for under TASK-TALK. */
const talkIn = ({ kind, body }) =>
  TALK.moves.includes(moveOf(kind)) ? Math.max(body?.length ?? 0, TALK.least) : 0;

/** A task with what the table does not need: whom it is with, and how to read its times. */
class Engagement extends Task {
  talk = { requester: 0, worker: 0 };
  /** AGE-SHIFT for the latest offer. It is 0 for our own. */
  shift = 0;
  timer;

  constructor(side, peer, offer) {
    super(side, offer);
    this.id = offer.fields.task;
    this.peer = peer;
  }

  /** Milliseconds until a time in the latest offer. */
  until(time) {
    return time == null ? Infinity : time + this.shift - Date.now();
  }

  /** TASK-VERDICT */
  get mayBeRated() {
    if (this.state !== "accepted") return ["completed", "failed", "cancelled"].includes(this.state);
    const { deadline } = this.offer.fields;
    return deadline == null ? this.cancel !== undefined : this.until(deadline) < 0;
  }
}

export class Tasks {
  #holon;
  #tasks = new Map();

  constructor(holon) {
    this.#holon = holon;
  }

  get(id) {
    demand(this.#tasks.has(id), "TASK-ID", "no such task");
    return this.#tasks.get(id);
  }

  with(peer) {
    return [...this.#tasks.values()].filter((task) => task.peer === peer);
  }

  offer(peer, { fields, content, lifetime }) {
    const id = hex(randomBytes(12));
    const offer = this.#holon.send(peer, {
      kind: "task.offer",
      fields: { ...fields, task: id },
      content,
      lifetime,
    });
    const task = new Engagement("requester", peer, offer);
    this.#tasks.set(id, task);
    this.#moved(task, "requester", offer);
    return offer;
  }

  /** The owner's move. */
  make(task, move, parts) {
    this.#watch(task); // A timer may be late, and an expired offer must not be accepted.
    if (move === "verdict") demand(task.mayBeRated, "TASK-VERDICT", "the task cannot be rated now");
    else demand(task.mayMake(move), "TASK-TABLE", `the ${task.side} cannot ${move} now`);
    return this.#send(task, move, parts);
  }

  #send(task, move, { fields, content, lifetime } = {}) {
    const named = { ...fields, task: task.id };
    if (move === "accept") named.offer = task.offer.hash;
    if (move === "verdict" || OUTCOMES.includes(move)) named.acceptance = task.acceptance.hash;
    if (move === "withdrawn" || move === "cancelled") named.cancel = task.cancel.hash;
    if (move === "verdict") named.revision = (task.verdicts[task.side]?.fields.revision ?? 0) + 1;
    const envelope = this.#holon.draft(task.peer, { kind: `task.${move}`, fields: named, content, lifetime });
    demand(task.talk[task.side] + talkIn(envelope) <= TALK.most, "TASK-TALK", "too much talk on one task");
    task.apply(task.side, envelope);
    task.peer.outbox.push(envelope);
    this.#moved(task, task.side, envelope);
    return envelope;
  }

  /** The other side's move. */
  take(peer, envelope, shift) {
    const move = moveOf(envelope.kind);
    if (move === "offer") return this.#takeOffer(peer, envelope, shift);
    const task = this.#tasks.get(envelope.fields.task);
    if (task?.peer !== peer) return; // TASK-RECEIVE, TASK-RATED
    const by = task.otherSide;
    if (task.talk[by] + talkIn(envelope) > TALK.most)
      throw new Refusal("malformed", "too much talk on one task");
    if (!task.apply(by, envelope)) throw new Refusal("malformed", `this ${move} does not fit the task`);
    this.#taken(task, envelope);
  }

  #taken(task, envelope) {
    this.#moved(task, task.otherSide, envelope);
    if (envelope.kind !== "task.cancel" || task.ended) return;
    this.#send(task, task.negotiating ? "withdrawn" : "cancelled"); // TASK-CANCEL
  }

  /** TASK-CATCH-UP, with the checked moves and the state of a recall that is no answer. */
  catchUp(peer, id, moves, state) {
    const task = this.#tasks.get(id);
    if (task?.peer !== peer || moves.length === 0) return;
    const by = moves[0].sender === peer.id ? "requester" : "worker";
    if (by !== task.otherSide) return;
    for (const move of moves) {
      if (move.by === by && task.lacks(by, move) && task.apply(by, move)) this.#taken(task, move);
    }
    if (by === "worker" && task.negotiating && NEGOTIATION_ENDS.includes(state)) {
      task.endNegotiation(state);
      this.#report(task, { by, move: "recall" });
    }
  }

  /** TASK-OFFER */
  #takeOffer(peer, offer, shift) {
    let task = this.#tasks.get(offer.fields.task);
    if (task && (task.peer !== peer || task.side !== "worker"))
      throw new Refusal("id-taken", "the id is in use");
    if (task?.ended) return;
    this.#holon.connections.permit(peer, "task", `task:${offer.fields.domain}`);
    if (!task) {
      const open = this.with(peer).filter((t) => t.side === "worker" && !t.ended);
      if (open.length >= MAX_OPEN) throw new Refusal("busy", "too many open tasks");
      task = new Engagement("worker", peer, offer);
      this.#tasks.set(task.id, task);
    } else if (!task.apply("requester", offer)) {
      throw new Refusal("malformed", "only a counter can be answered with an offer");
    }
    task.shift = shift;
    this.#moved(task, "requester", offer);
  }

  /** TASK-REFUSED. It is told of every refusal, given or got, and `side` is ours if it was of an offer. */
  onOfferRefused(peer, header, reason, side) {
    if (header.kind !== "task.offer" || !KINDS.get(header.kind).fields(header.fields)) return;
    const task = this.#tasks.get(header.fields.task);
    if (task?.peer !== peer || task.side !== side || !task.negotiating) return;
    if (side === "requester" && !same(header.hash, task.offer.hash)) return;
    task.refuse(reason);
    this.#report(task, { by: "worker", move: "refusal", reason });
  }

  #moved(task, by, envelope) {
    const { kind, hash, fields, content } = envelope;
    task.talk[by] += talkIn(envelope);
    this.#report(task, { by, move: moveOf(kind), hash, fields, content });
    if (kind === "task.offer") this.#watch(task);
  }

  /** TASK-EXPIRE, TASK-LAPSE: acts if the latest offer's time has passed, and otherwise waits for it. */
  #watch(task) {
    clearTimeout(task.timer);
    if (!task.negotiating || task.lapsed || this.#holon.held) return;
    const left = task.until(task.offer.expires);
    if (left === Infinity) return;
    if (left > 0) {
      task.timer = setTimeout(() => this.#watch(task), Math.min(left, LONGEST_TIMER));
    } else if (task.side === "worker") {
      this.#send(task, "expired");
    } else {
      task.lapse();
      this.#report(task, { by: "requester", move: "lapse" });
    }
  }

  /** Catches up with the times that passed while the holon was held. */
  expireAll() {
    for (const task of this.#tasks.values()) this.#watch(task);
  }

  #report(task, details) {
    this.#holon.report("task", { task: task.id, peer: task.peer.id, state: task.shown, ...details });
  }
}
