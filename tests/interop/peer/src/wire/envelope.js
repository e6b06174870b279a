// Sealing and opening envelopes.
import { randomBytes } from "node:crypto";
import { broken } from "../faults.js";
import { same, sha256 } from "./bytes.js";
import { encode } from "./cbor.js";
import { sign, unwrap, verifies } from "./cose.js";
import { demand } from "./errors.js";
import { readSeat } from "./identity.js";
import * as schema from "./schema.js";
import { read } from "./shapes.js";

const PURPOSE = "holon/1 envelope";

/** A header in which null has become absent (VER-ABSENT). */
function headerOf({ value, hash }) {
  return {
    hash,
    kind: value.kind,
    seatHash: value.seat,
    bodyHash: value.body,
    to: value.to,
    time: value.time,
    n: value.n ?? undefined,
    prev: value.prev ?? undefined,
    expires: value.expires ?? undefined,
    lifetime: value.expires == null ? undefined : value.expires - value.time, // AGE-LIFETIME
    fields: value.fields ?? {},
  };
}

/** A signed header, not yet verified. */
export function readHeader(signed) {
  return { signed, ...headerOf(unwrap(signed, schema.header, "WIRE-GATE", schema.LIMITS.header)) };
}

/** Step 3 of WIRE-GATE. */
function sound(header) {
  const needsPrev = (header.n ?? 0) >= 2;
  demand(needsPrev === (header.prev !== undefined), "WIRE-GATE", "prev does not go with n");
  return header;
}

/** Steps 2 and 3 of WIRE-GATE. */
export const readSoundHeader = (signed) => sound(readHeader(signed));

/** The same for a header with no signature of its own. */
export function readSoundPayload(payload) {
  const value = read(payload, schema.header, "WIRE-GATE", schema.LIMITS.header);
  return sound(headerOf({ value, hash: sha256(payload) }));
}

export function isSignedUnder(header, seat) {
  return same(header.seatHash, seat.hash) && verifies(header.signed, PURPOSE, seat.key);
}

export const readContent = (body) => read(body, schema.body, "WIRE-GATE", schema.LIMITS.body).content;

/** Signs an envelope and reads it back, since one that a receiver drops would block its channel for good. */
export function seal({ kind, to, fields, content = {}, n, prev, lifetime }, seat, key) {
  const body = encode({ salt: randomBytes(16), content });
  const time = Date.now();
  const expires = lifetime === undefined ? undefined : time + lifetime;
  const header = { v: 1, kind, seat: seat.hash, to, time, body: sha256(body), n, prev, expires, fields };
  return { ...readHeader(sign(header, PURPOSE, key)), seat, body, content: readContent(body) };
}

/** An envelope's frame. It always has the seat, which WIRE-SEAT allows. */
export function frameOf({ signed, body, seat }) {
  return { t: "envelope", signed, body, seat: seat.signed };
}

/** WIRE-GATE, but for step 6, which needs to know who lives here. */
export function open(frame, storedSeat) {
  demand(frame.t === "envelope", "WIRE-GATE", "not an envelope");
  const carried = frame.seat ? readSeat(frame.seat) : undefined;
  const header = readSoundHeader(frame.signed);
  const seat = same(carried?.hash, header.seatHash) ? carried : storedSeat(header.seatHash);
  demand(seat, "WIRE-GATE", "an unknown seat");
  demand(isSignedUnder(header, seat) || broken("takes-bad-signature"), "WIRE-GATE", "a bad signature");
  const envelope = { ...header, seat, sender: seat.holon, at: frame.at ?? undefined };
  if (!frame.body) {
    demand(header.n !== undefined && header.expires !== undefined, "WIRE-GATE", "no body");
    return envelope;
  }
  demand(same(sha256(frame.body), header.bodyHash), "WIRE-BODY", "another body");
  return { ...envelope, body: frame.body, content: readContent(frame.body) };
}
