// A ticket as text (CONN-TICKET-TEXT, CONN-TICKET-PASTE).
import { base32nopad } from "@scure/base";
import { sha256 } from "./bytes.js";
import { encode } from "./cbor.js";
import { Breach, demand } from "./errors.js";
import { holonIdOf } from "./ids.js";
import * as schema from "./schema.js";
import { read } from "./shapes.js";

const PREFIX = "holon1";
const MACHINE_PREFIX = "parts1";
const ADDED_IN_TRANSIT = /[\p{White_Space}\u00ad\u200b-\u200d\u2060\ufeff\u2018\u2019\u201c\u201d"'`<>.-]/gu;

function spell(prefix, encoded) {
  return prefix + base32nopad.encode(Buffer.concat([encoded, sha256(encoded).subarray(0, 4)])).toLowerCase();
}

export const writeTicket = (ticket) => spell(PREFIX, encode(ticket));

function unspell(prefix, pasted) {
  demand(pasted.length <= 8192, "CONN-TICKET-PASTE", "too long");
  const text = pasted.toLowerCase().replace(ADDED_IN_TRANSIT, "");
  let encoded;
  try {
    encoded = base32nopad.decode(text.slice(prefix.length).toUpperCase()).subarray(0, -4);
  } catch {
    throw new Breach("CONN-TICKET-TEXT", "not base32");
  }
  demand(spell(prefix, encoded) === text, "CONN-TICKET-TEXT", "a wrong prefix or checksum");
  return encoded;
}

export function readTicket(pasted) {
  const encoded = unspell(PREFIX, pasted);
  const { key, node, addresses, secret } = read(encoded, schema.ticket, "CONN-TICKET");
  return { holon: holonIdOf(key), node, addresses, secret, encoded };
}

/** CONN-TICKET-MACHINE: the ticket that each part stands for. */
export function readMachineTicket(pasted) {
  const encoded = unspell(MACHINE_PREFIX, pasted);
  const { node, addresses, secret, parts } = read(encoded, schema.machineTicket, "CONN-TICKET-MACHINE");
  return { tickets: parts.map(({ key }) => ({ holon: holonIdOf(key), node, addresses, secret })), encoded };
}
