// The CBOR profile (WIRE-CBOR, WIRE-NUMBER, WIRE-DEPTH).
import * as cbor2 from "cbor2";
import { writeFloat } from "cbor2/encoder";
import { hex, same } from "./bytes.js";
import { Breach, demand } from "./errors.js";

const MAX_DEPTH = 40;

/** A decoded float. JavaScript has one number type, and 1.0 must not pass for 1 (WIRE-NUMBER). */
export class Float {
  constructor(value) {
    this.value = value;
  }

  toCBOR(writer, options) {
    writeFloat(this.value, writer, options);
  }
}

export function isMap(value) {
  if (typeof value !== "object" || value === null) return false;
  const prototype = Object.getPrototypeOf(value);
  return prototype === null || prototype === Object.prototype;
}

function toLibrary(value) {
  // The library would encode a Buffer through its toJSON.
  if (value instanceof Uint8Array) return new Uint8Array(value.buffer, value.byteOffset, value.length);
  if (Array.isArray(value)) return value.map(toLibrary);
  if (!isMap(value)) return value;
  const present = Object.entries(value).filter(([, item]) => item !== undefined); // VER-ABSENT
  return new Map(present.map(([key, item]) => [key, toLibrary(item)]));
}

function fromLibrary(value, depth) {
  demand(depth <= MAX_DEPTH, "WIRE-DEPTH", "nested too deeply");
  if (value === null || typeof value === "boolean" || typeof value === "string") return value;
  if (value instanceof Uint8Array) return value;
  if (typeof value === "bigint") return Number.isSafeInteger(Number(value)) ? Number(value) : value;
  if (typeof value === "number") {
    demand(Number.isFinite(value), "WIRE-CBOR", "a float that is not finite");
    return new Float(value);
  }
  if (Array.isArray(value)) return value.map((item) => fromLibrary(item, depth + 1));
  demand(value instanceof Map, "WIRE-CBOR", "a tag or a simple value");
  const map = Object.create(null); // With no prototype, `__proto__` is a key like any other.
  for (const [key, item] of value) {
    demand(typeof key === "string", "WIRE-CBOR", "a key that is not text");
    map[key] = fromLibrary(item, depth + 1);
  }
  return map;
}

export function encode(value) {
  return cbor2.encode(toLibrary(value), { cde: true });
}

/** The library's own check compares keys as they were encoded, and so misses one that is spelled in two ways. */
function mapOf(entries) {
  const spell = (key) => (typeof key === "string" ? key : hex(cbor2.encode(key, { cde: true })));
  const keys = new Set(entries.map(([key]) => `${typeof key} ${spell(key)}`));
  if (keys.size < entries.length) throw new Error("a key twice");
  return new Map(entries);
}

/** Decodes an item in any encoding, into the library's own types. An integer is a bigint, and a map a Map. */
export function decodeLoosely(bytes, levels, rule) {
  try {
    return cbor2.decode(toLibrary(bytes), {
      createObject: mapOf,
      ignoreGlobalTags: true,
      maxDepth: 2 * levels, // This only guards the stack: the library counts an array twice, and a map once.
      preferBigInt: true, // Whatever is still a number was then a float.
    });
  } catch (error) {
    throw new Breach(rule, error.message);
  }
}

/** Decodes an item in the profile. Floats stay floats, so only such an item encodes back to its bytes. */
export function decode(bytes) {
  const value = fromLibrary(decodeLoosely(bytes, MAX_DEPTH, "WIRE-CBOR"), 0);
  demand(same(encode(value), bytes), "WIRE-CBOR", "not the deterministic encoding");
  return value;
}
