// Seats and cards.
import { same } from "./bytes.js";
import { sign, unwrap, verifies } from "./cose.js";
import { demand } from "./errors.js";
import { holonIdOf, keyOf } from "./ids.js";
import * as schema from "./schema.js";

/** ID-SEAT, ID-SEAT-HASH */
export function readSeat(signed) {
  const { value, hash } = unwrap(signed, schema.seat, "ID-SEAT", schema.LIMITS.seat);
  demand(verifies(signed, "holon/1 seat", keyOf(value.holon)), "ID-SEAT", "a bad signature");
  const { holon, epoch, key, node } = value;
  return { holon, epoch, key, node, stolen: value.stolen ?? 0, hash, signed };
}

export function makeSeat(identityKey, signingKey, node, epoch, stolen) {
  const seat = { holon: holonIdOf(identityKey.public), epoch, key: signingKey.public, node, stolen };
  return readSeat(sign(seat, "holon/1 seat", identityKey));
}

/** ID-RANK */
export function isHigher(seat, other) {
  return seat.epoch === other.epoch ? Buffer.compare(seat.hash, other.hash) > 0 : seat.epoch > other.epoch;
}

/** ID-CARD */
export function readCard(signed) {
  const { value } = unwrap(signed, schema.card, "ID-CARD", schema.LIMITS.card);
  const seat = readSeat(value.seat);
  demand(verifies(signed, "holon/1 card", seat.key), "ID-CARD", "a bad signature");
  return {
    name: value.name,
    kind: value.kind,
    charter: value.charter,
    published: value.published ?? false,
    revision: value.revision,
    seat,
    signed,
  };
}

export function makeCard({ name, charter, revision }, seat, signingKey) {
  const card = { name, kind: "software", charter, revision, seat: seat.signed };
  return readCard(sign(card, "holon/1 card", signingKey));
}

/** ID-NEWER: the card to keep. */
export function newerCard(kept, offered) {
  if (!kept || isHigher(offered.seat, kept.seat)) return offered;
  return same(offered.seat.hash, kept.seat.hash) && offered.revision > kept.revision ? offered : kept;
}
