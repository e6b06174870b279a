// One side's view of one task: the table and its rules, with no clock and no network.
import { broken } from "../faults.js";
import { same } from "../wire/bytes.js";

const ENDINGS = { reject: "rejected", withdrawn: "withdrawn", expired: "expired" };

// TASK-TABLE
const TABLE = {
  offered: { cancel: "offered", accept: "accepted", counter: "countered", ...ENDINGS },
  countered: { offer: "offered", cancel: "countered", ...ENDINGS },
  accepted: {
    input: "accepted",
    cancel: "accepted",
    progress: "accepted",
    ask: "accepted",
    complete: "completed",
    fail: "failed",
    cancelled: "cancelled",
  },
};

export const NEGOTIATION_ENDS = Object.values(ENDINGS);
export const OUTCOMES = ["complete", "fail", "cancelled"];

export const moveOf = (kind) => kind.slice("task.".length);
export const moverOf = (move) => (["offer", "cancel", "input"].includes(move) ? "requester" : "worker");

/** A move is given as its envelope, of which only `kind`, `hash` and `fields` are read. */
export class Task {
  /** The state that the table gave. A lapse never changes it (TASK-ADOPT). */
  state = "offered";
  lapsed = false;
  /** The latest. It stands only while the state is `countered`. */
  counter;
  acceptance;
  cancel;
  outcome;
  verdicts = {};

  constructor(side, offer) {
    this.side = side;
    this.offer = offer;
  }

  get otherSide() {
    return this.side === "worker" ? "requester" : "worker";
  }

  get negotiating() {
    return this.state === "offered" || this.state === "countered";
  }

  get ended() {
    return !(this.state in TABLE);
  }

  get shown() {
    return this.lapsed ? "expired" : this.state;
  }

  /** Whether this side may now choose to make a move other than a verdict. */
  mayMake(move) {
    if (moverOf(move) !== this.side || this.ended || !Object.hasOwn(TABLE[this.state], move)) return false;
    if (move === "withdrawn" || move === "cancelled") return this.cancel !== undefined; // TASK-STAKE
    return this.side === "worker" || (!this.cancel && !this.lapsed); // TASK-CANCEL, TASK-LAPSE
  }

  /** Applies either side's move (TASK-RECEIVE). False means that it is malformed, and nothing has changed. */
  apply(by, envelope) {
    const move = moveOf(envelope.kind);
    if (move === "verdict") return this.#rate(by, envelope);
    if (moverOf(move) !== by) return false;
    if (this.ended) return true;
    if (!Object.hasOwn(TABLE[this.state], move) || !this.#agrees(move, envelope.fields)) return false;

    this.state = TABLE[this.state][move];
    this.lapsed = false;
    if (move === "offer") this.offer = envelope;
    if (move === "counter") this.counter = envelope;
    if (move === "accept") this.acceptance = envelope;
    if (move === "cancel") this.cancel = envelope;
    if (OUTCOMES.includes(move)) this.outcome = envelope;
    // TASK-STAKE
    if (!same(envelope.fields.cancel, this.cancel?.hash)) {
      if (move === "withdrawn") this.state = "rejected";
      if (move === "cancelled") this.state = "failed";
    }
    return true;
  }

  /** TASK-AGREE */
  #agrees(move, fields) {
    if (move === "accept") return same(fields.offer, this.offer.hash) || broken("accepts-any-offer");
    return !OUTCOMES.includes(move) || same(fields.acceptance, this.acceptance.hash);
  }

  /** TASK-RATED, TASK-REVISE */
  #rate(by, verdict) {
    if (!same(verdict.fields.acceptance, this.acceptance?.hash)) return false;
    if (!this.verdicts[by] || verdict.fields.revision > this.verdicts[by].fields.revision) {
      this.verdicts[by] = verdict;
    }
    return true;
  }

  /** TASK-CATCH-UP: whether a recalled move is news here. An offer never is, since it needs a permission. */
  lacks(by, { kind, hash, fields }) {
    const move = moveOf(kind);
    if (move === "verdict") return fields.revision > (this.verdicts[by]?.fields.revision ?? 0);
    if (this.ended || !["counter", "accept", "cancel", ...OUTCOMES].includes(move)) return false;
    return ![this.counter, this.acceptance, this.cancel].some((held) => same(held?.hash, hash));
  }

  /** TASK-LAPSE */
  lapse() {
    if (this.negotiating) this.lapsed = true;
  }

  /** TASK-REFUSED */
  refuse(reason) {
    this.endNegotiation(reason === "expired" ? "expired" : "rejected");
  }

  /** Ends it with no move, as a refusal or a recall does. TASK-STAKE holds here too. */
  endNegotiation(state) {
    if (!this.negotiating) return;
    this.state = state === "withdrawn" && !this.cancel ? "rejected" : state;
    this.lapsed = false;
  }
}
