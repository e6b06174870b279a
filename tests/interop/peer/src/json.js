// JSON for the lines on stdout.
import { hex } from "./wire/bytes.js";
import { Float } from "./wire/cbor.js";

/** Only printable ASCII goes out, so that a peer's text cannot drive a terminal (MSG-INERT). */
function quote(text) {
  const escape = (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return JSON.stringify(text).replace(/[^ -~]/g, escape);
}

/** Unlike JSON.stringify, it keeps large integers exact and 1.0 a float. Bytes become hexadecimal. */
export function toJson(value) {
  if (typeof value === "string") return quote(value);
  if (value === null || typeof value !== "object") return String(value);
  if (value instanceof Uint8Array) return quote(hex(value));
  if (value instanceof Float) {
    return Object.is(value.value, -0) ? "-0.0" : String(value.value).replace(/^-?\d+$/, "$&.0");
  }
  if (Array.isArray(value)) return `[${value.map(toJson).join(",")}]`;
  const present = Object.entries(value).filter(([, item]) => item !== undefined);
  return `{${present.map(([key, item]) => `${quote(key)}:${toJson(item)}`).join(",")}}`;
}

export function print(value) {
  process.stdout.write(`${toJson(value)}\n`);
}
