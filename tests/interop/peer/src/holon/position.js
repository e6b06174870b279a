// Positions on a channel: a number, and the hash of the envelope that has it.
import { same } from "../wire/bytes.js";

export const START = Object.freeze({ n: 0 });

export const positionIn = (fields) => ({ n: fields.n ?? 0, hash: fields.hash ?? undefined });

/** The `n` and `prev` of the envelope after this position (CHAN-NUMBER). */
export const after = ({ n, hash }) => ({ n: n + 1, prev: hash });

/** CHAN-FIT. WIRE-GATE has seen to it that the first envelope has no `prev`. */
export function fits(cursor, { n, prev }) {
  return n === cursor.n + 1 && (n === 1 || same(prev, cursor.hash));
}

/** CHAN-READ. `sent` is the hash of our envelope with the acknowledgement's number, if there is one. */
export function meaningOf(ack, acknowledged, sent) {
  if (ack.n < acknowledged.n) return "stale";
  return ack.n === 0 || same(ack.hash, sent) ? "delivered" : "foreign";
}
