import { createHash } from "node:crypto";

export const hex = (bytes) => Buffer.from(bytes).toString("hex");
export const unhex = (text) => Buffer.from(text, "hex");
export const ascii = (text) => Buffer.from(text, "ascii");

export function sha256(...parts) {
  return createHash("sha256").update(Buffer.concat(parts)).digest();
}

/** Whether two byte strings are equal. An absent one equals nothing, not even another that is absent. */
export function same(a, b) {
  return a != null && b != null && Buffer.compare(a, b) === 0;
}
