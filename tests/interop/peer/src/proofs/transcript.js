// A history as one file, read a record at a time (HIST-TRANSCRIPT).
import { closeSync, openSync, readSync } from "node:fs";
import { ascii, same } from "../wire/bytes.js";
import { demand } from "../wire/errors.js";
import { readSeat } from "../wire/identity.js";
import * as schema from "../wire/schema.js";
import { read } from "../wire/shapes.js";
import { HistoryVerifier } from "./history.js";

export const MAGIC = ascii("holonhis\x01");
const MAX_RECORD = 16 * 2 ** 20;
const SEAT_WINDOW = 1024;

const check = (condition, message) => demand(condition, "HIST-TRANSCRIPT", message);

function* recordsOf(take) {
  check(same(take(MAGIC.length), MAGIC), "not a transcript of version 1");
  for (let prefix = take(4); prefix.length > 0; prefix = take(4)) {
    check(prefix.length === 4, "a length is cut short");
    const length = prefix.readUInt32BE();
    check(length <= MAX_RECORD, `a record of ${length} bytes`);
    const encoded = take(length);
    check(encoded.length === length, "a record is cut short");
    yield read(encoded, schema.transcriptRecord, "HIST-TRANSCRIPT");
  }
}

/** Item 3. A seat that is repeated takes another place, but is verified only once. */
class RecentSeats {
  #seats = [];

  add(signed) {
    // The copy lets go of the record, which an unknown key can make large.
    const seat = this.#seats.findLast((kept) => same(kept.signed, signed)) ?? readSeat(Buffer.from(signed));
    if (this.#seats.push(seat) > SEAT_WINDOW) this.#seats.shift();
  }

  find(hash) {
    return this.#seats.findLast((seat) => same(seat.hash, hash));
  }
}

/** `take(length)` gives the file's next bytes, and fewer than that only at its end. */
export function verifyTranscript(take) {
  const records = recordsOf(take);
  const begin = records.next().value;
  check(begin?.t === "begin", "it does not start with begin");
  const seats = new RecentSeats();
  const verifier = new HistoryVerifier(begin, (hash) => seats.find(hash));
  for (const record of records) {
    check(record.t !== "begin", "a second begin");
    if (record.t === "event") verifier.event(record.event);
    else if (record.t === "gap") verifier.gap(record);
    else seats.add(record.seat);
  }
  return verifier.finish();
}

export function verifyTranscriptFile(path) {
  const file = openSync(path, "r");
  try {
    return verifyTranscript((length) => {
      const buffer = Buffer.alloc(length);
      let filled = 0;
      while (filled < length) {
        const count = readSync(file, buffer, filled, length - filled, null);
        if (count === 0) break;
        filled += count;
      }
      return buffer.subarray(0, filled);
    });
  } finally {
    closeSync(file);
  }
}
