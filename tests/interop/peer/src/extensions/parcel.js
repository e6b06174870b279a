// A parcel from a mailbox.
import { unwrap, verifies } from "../wire/cose.js";
import { demand } from "../wire/errors.js";
import { readCard } from "../wire/identity.js";
import * as schema from "../wire/schema.js";
import { unseal } from "./sealed.js";

const MAX_BYTES = 2162688;

/**
 * MAIL-OPEN, as far as the seed of the recipient's signing key is enough. Whether `to` is the recipient, the
 * rank of the card's seat and each envelope are left to a holon, which knows its id and its peers' seats.
 */
export function openParcel(sealed, seed) {
  demand(sealed.length <= MAX_BYTES, "MAIL-SEAL", `more than ${MAX_BYTES} bytes`);
  const signed = unseal(sealed, seed);
  const { value } = unwrap(signed, schema.parcel, "MAIL-OPEN");
  const card = readCard(value.card);
  demand(verifies(signed, "holon/1 parcel", card.seat.key), "MAIL-OPEN", "a bad signature");
  return { signed, card, to: value.to, envelopes: value.envelopes };
}
