// A ticket as text (CONN-TICKET-TEXT, CONN-TICKET-PASTE).
import { base32nopad } from "@scure/base";
import { sha256 } from "./bytes.js";
import { encode } from "./cbor.js";
import { Breach, demand } from "./errors.js";
import { holonIdOf } from "./ids.js";
import * as schema from "./schema.js";
import { read } from "./shapes.js";

const PREFIX = "holon1";
const ADDED_IN_TRANSIT = /[\p{White_Space}\u00ad\u200b-\u200d\u2060\ufeff\u2018\u2019\u201c\u201d"'`<>.-]/gu;

function spell(encoded) {
  return PREFIX + base32nopad.encode(Buffer.concat([encoded, sha256(encoded).subarray(0, 4)])).toLowerCase();
}

export const writeTicket = (ticket) => spell(encode(ticket));

export function readTicket(pasted) {
  demand(pasted.length <= 8192, "CONN-TICKET-PASTE", "too long");
  const text = pasted.toLowerCase().replace(ADDED_IN_TRANSIT, "");
  let encoded;
  try {
    encoded = base32nopad.decode(text.slice(PREFIX.length).toUpperCase()).subarray(0, -4);
  } catch {
    throw new Breach("CONN-TICKET-TEXT", "not base32");
  }
  demand(spell(encoded) === text, "CONN-TICKET-TEXT", "a wrong prefix or checksum");
  const { key, node, addresses, secret } = read(encoded, schema.ticket, "CONN-TICKET");
  return { holon: holonIdOf(key), node, addresses, secret, encoded };
}
