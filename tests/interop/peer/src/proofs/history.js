// Checking a history that another implementation wrote.
import { createHash } from "node:crypto";
import { ascii, hex, same, sha256, unhex } from "../wire/bytes.js";
import { decodeLoosely } from "../wire/cbor.js";
import { unwrap, verifies } from "../wire/cose.js";
import { isSignedUnder, readHeader } from "../wire/envelope.js";
import { demand } from "../wire/errors.js";
import { readSeat } from "../wire/identity.js";
import * as schema from "../wire/schema.js";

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

/** Item 5. */
export function verifyCheckpoint(seat, signed, gaps) {
  if (!signed) return check(gaps.length === 0, "gaps with no checkpoint");
  const product = gaps.reduce((sofar, gap) => (sofar * numberOf(gap)) % PRIME, 1n);
  check(bigEndian(readUnder(seat, signed, "checkpoint").gaps) === product, "the checkpoint is of other gaps");
}

/** Item 4. */
function verifyEnvelope({ seq, signed, body }, seats) {
  if (!signed) return check(!body, `event ${seq} has a body and no header`);
  const header = readHeader(signed);
  check(
    seats.some((seat) => isSignedUnder(header, seat)),
    `the header in event ${seq} does not verify`,
  );
  check(!body || same(sha256(body), header.bodyHash), `event ${seq} has another body`);
}

/**
 * HIST-VERIFY. `seat` is the holon's present seat, and `seats` are the others that the events name.
 * Gives the chain hash at the start, and after each event or gap.
 */
export function verifyHistory({ seat, seats = [], events, head, gaps = [], checkpoint }) {
  const present = readSeat(seat);
  const known = [present, ...seats.map(readSeat)];
  const { seq, hash } = readUnder(present, head, "head");
  const kept = events.map((bytes) => {
    const event = decodeLoosely(bytes);
    check(schema.event(event), "a malformed event");
    verifyEnvelope(event, known);
    return { first: event.seq, last: event.seq, bytes };
  });

  const chain = [sha256(ascii(`holon/1 history ${present.holon}`))]; // HIST-CHAIN
  let reached = 0;
  for (const { first, last, bytes, before, after } of [...kept, ...gaps].sort((a, b) => a.first - b.first)) {
    check(first === reached + 1 && last >= first, `the numbers break after ${reached}`);
    check(bytes || same(before, chain.at(-1)), `the chain does not reach the gap at ${first}`);
    chain.push(bytes ? sha256(chain.at(-1), sha256(bytes)) : after);
    reached = last;
  }
  check(reached === seq && same(chain.at(-1), hash), "the chain does not end in the head");
  verifyCheckpoint(present, checkpoint, gaps);
  return { holon: present.holon, seq, chain };
}

/** A gap as JSON has it, with its hashes in hexadecimal. */
export function gapFromJson({ first, last, before, after }) {
  const gap = { first, last, before: unhex(before), after: unhex(after) };
  const hashes = schema.hash(gap.before) && schema.hash(gap.after);
  check(schema.ordinal(first) && schema.ordinal(last) && hashes, "a malformed gap");
  return gap;
}
