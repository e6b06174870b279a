// A holon's record in the DHT.
import { hex, same, sha256 } from "../wire/bytes.js";
import { unwrap, verifies } from "../wire/cose.js";
import { demand } from "../wire/errors.js";
import { readCard, readSeat } from "../wire/identity.js";
import * as schema from "../wire/schema.js";

const MAX_BYTES = 20480;
const MINUTE = 60 * 1000;
const MAX_LIFETIME = 120 * MINUTE;
const EARLY = 10 * MINUTE;

const check = (condition, message) => demand(condition, "DHT-RECORD", message);

/** DHT-KEY */
function keysOf(seat, card) {
  const domains = [...new Set(card?.charter.domains)];
  return [`/holon/${seat.holon}`, ...domains.map((domain) => `/domain/${hex(sha256(Buffer.from(domain)))}`)];
}

/** DHT-RECORD. `current` is the first and the last instant at which it counts (DHT-CURRENT). */
export function readRecord(signed) {
  const { value } = unwrap(signed, schema.record, "DHT-RECORD", MAX_BYTES);
  const { time, expires } = value;
  const seat = readSeat(value.seat);
  check(verifies(signed, "holon/1 record", seat.key), "a bad signature");
  check(expires > time && expires - time <= MAX_LIFETIME, "a lifetime that is not up to 2 hours");
  const card = value.card ? readCard(value.card) : undefined;
  check(!card || card.published, "the card is not published");
  check(!card || same(card.seat.hash, seat.hash), "the card has another seat");
  return { seat, keys: keysOf(seat, card), current: [time - EARLY, expires - 1] };
}
