// Frames and their lengths (LINK-FRAME), and frames that come in parts (LINK-FRAGMENT).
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

/** Joins fragments into frames. `limit` is asked anew for each fragment. */
export class Gatherer {
  // One buffer, since a list of views would keep each fragment's whole frame alive, however little its data.
  #buffer = Buffer.alloc(0);
  #length = 0;

  constructor(limit) {
    this.limit = limit;
  }

  /** The frame that this fragment completes, if any. Throws a Breach to drop it. */
  take({ offset = 0, data, more = false }) {
    if (offset !== this.#length) this.#clear();
    demand(offset === this.#length, "LINK-FRAGMENT", "a fragment out of place");
    const length = offset + data.length;
    const fits = length <= this.limit();
    if (!fits) this.#clear();
    demand(fits, "LINK-FRAGMENT", `a frame of at least ${length} bytes`);

    if (length > this.#buffer.length) this.#buffer = Buffer.concat([this.#buffer], 2 * length);
    this.#buffer.set(data, offset);
    this.#length = length;
    if (more) return undefined;

    const bytes = this.#buffer.subarray(0, length);
    this.#clear();
    const frame = readFrame(bytes);
    demand(frame.t !== "fragment", "LINK-FRAGMENT", "a fragment in fragments");
    return frame;
  }

  #clear() {
    this.#buffer = Buffer.alloc(0);
    this.#length = 0;
  }
}
