// What a verifier reads of an event (HIST-BYTES). The other values are its holon's own affair.
import { decodeLoosely } from "../wire/cbor.js";
import { demand } from "../wire/errors.js";
import * as schema from "../wire/schema.js";
import { bytes, text } from "../wire/shapes.js";

const MAX_LEVELS = 400;

const check = (condition, message) => demand(condition, "HIST-BYTES", message);

function readBundled(value) {
  const bundled = value instanceof Map && [...value.keys()].every(text) && Object.fromEntries(value);
  demand(schema.bundled(bundled), "BUNDLE-PROOF", "malformed");
  return bundled;
}

export function readEvent(encoded) {
  const event = decodeLoosely(encoded, MAX_LEVELS, "HIST-BYTES");
  check(event instanceof Map && [...event.keys()].every(text), "not a map with text keys");
  const [seq, signed, body] = ["seq", "signed", "body"].map((key) => event.get(key));
  check(typeof seq === "bigint" && schema.ordinal(Number(seq)), "a malformed seq");
  check(!event.has("signed") || bytes(signed), `the header in event ${seq} is not bytes`);
  check(!event.has("body") || bytes(body), `the body in event ${seq} is not bytes`);
  const bundled = event.has("bundled") ? readBundled(event.get("bundled")) : undefined;
  demand(!bundled || !(signed || body), "BUNDLE-PROOF", `event ${seq} also has signed or body`);
  return { seq: Number(seq), signed, body, bundled };
}
