// Frames and their lengths (LINK-FRAME).
import { Uint8ArrayList } from "uint8arraylist";
import { demand } from "./errors.js";
import * as schema from "./schema.js";
import { read } from "./shapes.js";

export const readFrame = (bytes) => read(bytes, schema.frame, "LINK-FRAME");
export const isKnown = (frame) => schema.FRAMES.has(frame.t);

export function withLength(bytes) {
  const length = Buffer.alloc(4);
  length.writeUInt32BE(bytes.length);
  return Buffer.concat([length, bytes]);
}

/** Cuts a stream into frames. `limit` is asked anew for each, since a frame can make a stranger a peer. */
export class Splitter {
  #buffer = new Uint8ArrayList();

  constructor(limit) {
    this.limit = limit;
  }

  *feed(chunk) {
    this.#buffer.append(chunk);
    while (this.#buffer.length >= 4) {
      const length = this.#buffer.getUint32(0, false);
      demand(length <= this.limit(), "LINK-FRAME", `a frame of ${length} bytes`);
      if (this.#buffer.length < 4 + length) return;
      const bytes = this.#buffer.slice(4, 4 + length);
      this.#buffer.consume(4 + length);
      yield bytes;
    }
  }
}
