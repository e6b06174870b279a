// The holon's own history: its creation, and each message that it takes.
import { ascii, same, sha256 } from "../wire/bytes.js";
import { encode } from "../wire/cbor.js";
import { withLength } from "../wire/frames.js";
import { MAGIC } from "../proofs/transcript.js";

export class History {
  /** The `seat` and `event` records of a transcript. */
  #records = [];
  #lastSeat;
  #seq = 0;
  #hash;

  constructor(id) {
    this.#hash = sha256(ascii(`holon/1 history ${id}`));
    this.#add({ type: "holon.created", source: "owner", data: {} });
  }

  /** The payload of a head, but for its `seat`. */
  get head() {
    return { seq: this.#seq, hash: this.#hash };
  }

  /** HIST-ENVELOPE */
  recordMessage({ seat, sender, n, signed, body, bundled }) {
    if (!same(seat.hash, this.#lastSeat)) this.#records.push({ t: "seat", seat: seat.signed });
    this.#lastSeat = seat.hash;
    const proof = bundled ? { bundled } : { signed, body };
    this.#add({ type: "message.received", source: sender, data: { n }, ...proof });
  }

  /** HIST-TRANSCRIPT */
  transcript(seat, signedHead) {
    const records = [{ t: "begin", seat: seat.signed, head: signedHead }, ...this.#records];
    return Buffer.concat([MAGIC, ...records.map((record) => withLength(encode(record)))]);
  }

  /** HIST-CHAIN */
  #add(details) {
    const event = encode({ seq: ++this.#seq, time: Date.now(), streams: [], ...details });
    this.#hash = sha256(this.#hash, sha256(event));
    this.#records.push({ t: "event", event });
  }
}
