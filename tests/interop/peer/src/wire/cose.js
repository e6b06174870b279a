// Signed things (WIRE-COSE, WIRE-PURPOSE).
import { Header } from "@ldclabs/cose-ts/header";
import { HeaderParameterAlg } from "@ldclabs/cose-ts/iana";
import { Sign1Message } from "@ldclabs/cose-ts/sign1";
import { ascii, sha256 } from "./bytes.js";
import { decode, encode } from "./cbor.js";
import { PublicKey } from "./keys.js";
import { sign1 } from "./schema.js";
import { read } from "./shapes.js";

export function sign(value, purpose, key) {
  const algorithm = new Header().setParam(HeaderParameterAlg, key.alg);
  return new Sign1Message(encode(value), algorithm, new Header()).toBytes(key, ascii(purpose));
}

/** Reads a signed thing without verifying it, since the payload says whose key to use. */
export function unwrap(signed, shape, rule, limit) {
  const [, , payload] = read(signed, sign1(shape), rule, limit);
  return { value: decode(payload), hash: sha256(payload) };
}

/** The library takes forms that WIRE-COSE forbids, so `signed` must have passed `unwrap`. */
export function verifies(signed, purpose, key) {
  try {
    Sign1Message.fromBytes(new PublicKey(key), signed, ascii(purpose));
    return true;
  } catch {
    return false;
  }
}
