// Checking a history that another implementation wrote.
import { createHash } from "node:crypto";
import { verifyBundled } from "../wire/bundle.js";
import { ascii, hex, same, sha256 } from "../wire/bytes.js";
import { unwrap, verifies } from "../wire/cose.js";
import { isSignedUnder, readSoundHeader } from "../wire/envelope.js";
import { demand } from "../wire/errors.js";
import { readSeat } from "../wire/identity.js";
import * as schema from "../wire/schema.js";
import { readEvent } from "./event.js";

const PRIME = 2n ** 3072n - 1103717n;

const check = (condition, message) => demand(condition, "HIST-VERIFY", message);
const bigEndian = (bytes) => BigInt(`0x${hex(bytes)}`);

/** Item 1, for a head or a checkpoint. */
function readUnder(seat, signed, name) {
  const { value } = unwrap(signed, schema[name], "HIST-VERIFY", schema.LIMITS.header);
  check(same(value.seat, seat.hash), `the ${name} names another seat`);
  check(verifies(signed, `holon/1 ${name}`, seat.key), `the ${name} has a bad signature`);
  return value;
}

/** HIST-CHECKPOINT */
function numberOf({ first, last, before, after }) {
  const span = Buffer.alloc(16);
  span.writeBigUInt64BE(BigInt(first), 0);
  span.writeBigUInt64BE(BigInt(last), 8);
  const input = Buffer.concat([ascii("holon/1 gap"), span, before, after]);
  return bigEndian(createHash("shake256", { outputLength: 384 }).update(input).digest());
}

const timesGap = (product, gap) => (product * numberOf(gap)) % PRIME;

/** Item 5. With no checkpoint, `product` is that of no gaps. */
function verifyProduct(seat, signed, product) {
  if (!signed) return check(product === 1n, "gaps with no checkpoint");
  check(bigEndian(readUnder(seat, signed, "checkpoint").gaps) === product, "the checkpoint is of other gaps");
}

export const verifyCheckpoint = (seat, signed, gaps) =>
  verifyProduct(seat, signed, gaps.reduce(timesGap, 1n));

/** HIST-VERIFY, for events and gaps that come in order. It keeps none of them. */
export class HistoryVerifier {
  #seat;
  #head;
  #checkpoint;
  #otherSeat;
  #reached = 0;
  #pruned = 0;
  #product = 1n;
  #inGap = false;

  /** `seat` is the holon's present seat. `otherSeat` gives, by its hash, another that an event may name. */
  constructor({ seat, head, checkpoint }, otherSeat) {
    this.#seat = readSeat(seat);
    this.#head = readUnder(this.#seat, head, "head");
    this.#checkpoint = checkpoint;
    this.#otherSeat = otherSeat;
    /** The chain hash so far (HIST-CHAIN). */
    this.hash = sha256(ascii(`holon/1 history ${this.#seat.holon}`));
  }

  event(bytes) {
    const event = readEvent(bytes);
    this.#advance(event.seq, event.seq);
    this.#verifyEnvelope(event);
    this.hash = sha256(this.hash, sha256(bytes));
    this.#inGap = false;
  }

  gap(gap) {
    const { first, last, before, after } = gap;
    this.#advance(first, last);
    check(!this.#inGap, `the gap at ${first} touches another`);
    check(same(before, this.hash), `the chain does not reach the gap at ${first}`);
    this.hash = after;
    this.#inGap = true;
    this.#pruned += last - first + 1;
    this.#product = timesGap(this.#product, gap);
  }

  /** Gives what the history proves, once all of it has been shown. */
  finish() {
    const { seq, hash } = this.#head;
    check(this.#reached === seq && same(this.hash, hash), "the chain does not end in the head");
    check(!this.#inGap, "the head's event is in a gap");
    verifyProduct(this.#seat, this.#checkpoint, this.#product);
    return { holon: this.#seat.holon, seq, hash, pruned: this.#pruned };
  }

  /** Item 2. */
  #advance(first, last) {
    check(first === this.#reached + 1 && last >= first, `the numbers break after ${this.#reached}`);
    this.#reached = last;
  }

  #seatOf(hash) {
    return same(hash, this.#seat.hash) ? this.#seat : this.#otherSeat(hash);
  }

  /** Item 4, and BUNDLE-PROOF. */
  #verifyEnvelope({ seq, signed, body, bundled }) {
    if (bundled) return void verifyBundled(bundled, (hash) => this.#seatOf(hash));
    if (!signed) return check(!body, `event ${seq} has a body and no header`);
    const header = readSoundHeader(signed);
    const seat = this.#seatOf(header.seatHash);
    check(seat, `the seat of event ${seq} is missing`);
    check(isSignedUnder(header, seat), `the header in event ${seq} does not verify`);
    check(!body || same(sha256(body), header.bodyHash), `event ${seq} has another body`);
  }
}
