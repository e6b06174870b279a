// The parts of CDDL that holon.cddl uses, each as a predicate on a decoded value.
import { decode, isMap } from "./cbor.js";
import { attempt, demand } from "./errors.js";

export const bool = (value) => typeof value === "boolean";
export const text = (value) => typeof value === "string";
export const bytes = (value) => value instanceof Uint8Array;

export const oneOf =
  (...choices) =>
  (value) =>
    choices.includes(value);
export const sized = (length) => (value) => bytes(value) && value.length === length;
export const pattern = (regexp) => (value) => text(value) && regexp.test(value);
export const range = (least, most) => (value) => Number.isInteger(value) && value >= least && value <= most;
export const nullable = (shape) => (value) => value === null || shape(value);

export function list(shape, most = Infinity) {
  return (value) => Array.isArray(value) && value.length <= most && value.every((item) => shape(item));
}

/** A map with these keys. Any others are passed over (VER-KEYS). */
export function map(required = {}, optional = {}) {
  return (value) =>
    isMap(value) &&
    Object.entries(required).every(([key, shape]) => value[key] !== undefined && shape(value[key])) &&
    Object.entries(optional).every(([key, shape]) => value[key] === undefined || shape(value[key]));
}

/** `{0*most key => item}` */
export function table(key, item, most = Infinity) {
  const entries = list(([name, value]) => key(name) && item(value), most);
  return (value) => isMap(value) && entries(Object.entries(value));
}

/** `bstr .cbor shape` */
export function embedded(shape) {
  return (value) => bytes(value) && attempt(() => shape(decode(value))) === true;
}

/** Decodes `encoded`, which breaks `rule` unless it has the shape and is at most `limit` bytes long. */
export function read(encoded, shape, rule, limit = Infinity) {
  demand(encoded.length <= limit, "WIRE-LIMITS", `more than ${limit} bytes`);
  const value = decode(encoded);
  demand(shape(value), rule, "malformed");
  return value;
}
