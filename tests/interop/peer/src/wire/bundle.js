// Many messages in one frame, and the proof of each (bundles.md).
import { same, sha256 } from "./bytes.js";
import { encode } from "./cbor.js";
import { sign, unwrap, verifies } from "./cose.js";
import { open, readContent, readSoundPayload } from "./envelope.js";
import { demand } from "./errors.js";
import * as schema from "./schema.js";

const PURPOSE = "holon/1 bundle";
const { LIMITS } = schema;

/** BUNDLE-HEADER, encoded. */
function buildHeader({ seatHash, to }, { n, prev, time, expires, body }) {
  const optional = { prev: prev ?? undefined, expires: expires ?? undefined };
  return encode({ v: 1, kind: "message", seat: seatHash, to, n, time, body: sha256(body), ...optional });
}

const join = (a, b) => sha256(Buffer.of(1), ...[a, b].sort(Buffer.compare));

/** BUNDLE-ROOT: the root, and the path of each hash. */
function treeOf(hashes) {
  const levels = [];
  let level = hashes;
  while (level.length > 1) {
    levels.push(level);
    level = level.flatMap((hash, i, all) => (i % 2 ? [] : [all[i + 1] ? join(hash, all[i + 1]) : hash]));
  }
  const pathOf = (i) => Buffer.concat(levels.map((row, up) => row[(i >> up) ^ 1]).filter(Boolean));
  return { root: level[0], paths: hashes.map((_, i) => pathOf(i)) };
}

function verifyRoot(signed, root, seat, rule) {
  const { value } = unwrap(signed, schema.bundle, rule, LIMITS.header);
  demand(same(value.root, root), rule, "another root");
  demand(verifies(signed, PURPOSE, seat.key), rule, "the root has a bad signature");
}

/** How many of these consecutive envelopes, from the first, may go in one bundle: items 1 to 3 of BUNDLE-SEND. */
export function bundleLength(envelopes) {
  let length = 0;
  let bytes = 0;
  for (const envelope of envelopes) {
    if (envelope.kind !== "message" || !envelope.body) break;
    bytes += envelope.body.length;
    if (bytes > LIMITS.bundleBodies) break;
    if (++length === LIMITS.bundleMessages) break;
    if (!same(sha256(buildHeader(envelope, envelope)), envelope.hash)) break; // It can only be the last.
  }
  return length;
}

export function bundleOf(messages, key) {
  const earlier = messages.slice(0, -1);
  const { signed, body, at } = messages.at(-1);
  return {
    t: "bundle",
    earlier: earlier.map(({ body, time, expires, at }) => ({ body, time, expires, at })),
    prev: earlier[0].prev,
    root: sign({ root: treeOf(earlier.map(({ hash }) => hash)).root }, PURPOSE, key),
    signed,
    body,
    at,
  };
}

/** BUNDLE-GATE, but for step 6 of WIRE-GATE. Gives every message. An earlier one has `bundled`, and no `signed`. */
export function openBundle(frame, storedSeat) {
  const check = (condition, message) => demand(condition, "BUNDLE-GATE", message);
  check(frame.t === "bundle", "not a bundle");
  const { earlier: items, root, signed, body, at } = frame;
  const bytes = items.reduce((sum, item) => sum + item.body.length, body.length);
  check(bytes <= LIMITS.bundleBodies, `bodies of ${bytes} bytes`);
  const last = open({ t: "envelope", signed, body, at }, storedSeat);
  check(last.kind === "message" && last.n > items.length, "the last is not a message with a number so high");
  const first = last.n - items.length;
  let prev = frame.prev ?? undefined;
  check(first >= 2 === (prev !== undefined), "prev does not go with n");

  const headers = items.map(({ time, expires, body }, i) => {
    const header = buildHeader(last, { n: first + i, prev, time, expires, body });
    prev = sha256(header);
    return header;
  });
  check(same(prev, last.prev), "the last message follows another");
  const tree = treeOf(headers.map((header) => sha256(header)));
  verifyRoot(root, tree.root, last.seat, "BUNDLE-GATE");

  const earlier = items.map(({ body, at }, i) => ({
    ...readSoundPayload(headers[i]),
    seat: last.seat,
    sender: last.sender,
    at: at ?? undefined,
    body,
    content: readContent(body),
    bundled: { header: headers[i], body, path: tree.paths[i], root },
  }));
  return [...earlier, last];
}

/** BUNDLE-PROOF, for a `bundled` that has its shape. `seatOf` gives a seat by its hash. */
export function verifyBundled({ header: encoded, body, path, root }, seatOf) {
  const check = (condition, message) => demand(condition, "BUNDLE-PROOF", message);
  const header = readSoundPayload(encoded);
  check(header.kind === "message" && header.n !== undefined, "not a numbered message");
  check(same(sha256(body), header.bodyHash), "another body");
  const seat = seatOf(header.seatHash);
  check(seat, "the seat is missing");
  let reached = header.hash;
  for (let i = 0; i < path.length; i += 32) reached = join(reached, path.subarray(i, i + 32));
  verifyRoot(root, reached, seat, "BUNDLE-PROOF");
  return { sender: seat.holon, hash: header.hash };
}
