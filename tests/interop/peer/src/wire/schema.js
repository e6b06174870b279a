// holon.cddl, with the narrowing that the prose adds. The kinds are in kinds.js.
import { same, unhex } from "./bytes.js";
import { Float, isMap } from "./cbor.js";
import { keyOf } from "./ids.js";
import { bool, bytes, embedded, list, map, nullable, oneOf, pattern, range, sized, text } from "./shapes.js";

// WIRE-LIMITS, in bytes.
export const LIMITS = {
  seat: 1024,
  header: 4096,
  card: 16384,
  body: 2097152,
  frame: 2113536,
  strangerFrame: 65536,
  bundleMessages: 128, // BUNDLE-SEND: a count
  bundleBodies: 65536,
};

export const hash = sized(32);
export const secret = sized(16);
export const count = range(0, Number.MAX_SAFE_INTEGER);
export const ordinal = range(1, Number.MAX_SAFE_INTEGER);
export const time = range(0, 253370764800000);
export const word = pattern(/^[a-z][a-z0-9._-]{0,63}$/);
export const holonId = (value) => text(value) && keyOf(value) !== undefined;
export const nodeId = pattern(/^[1-9A-HJ-NP-Za-km-z]{32,128}$/);
export const address = pattern(/^\/[!-~]{1,255}$/);
export const addresses = list(address, 8);
export const note = pattern(/^.{0,500}$/su);
export const paragraph = pattern(/^.{0,2000}$/su);
export const permissions = list(pattern(/^.{1,128}$/su), 64);
export const taskBound = pattern(/^[a-z0-9~-]{0,64}$/);
export const taskId = pattern(/^[a-z0-9][a-z0-9-]{15,63}$/);
export const name = pattern(/^(?!did:|[ /-])\P{Cc}{1,64}(?<! )$/u); // ID-NAME
export const domain = (value) => name(value) && !/[A-Z,]/.test(value); // ID-DOMAIN

function isData(value, levels) {
  if (Array.isArray(value) || isMap(value)) {
    return levels > 0 && Object.values(value).every((item) => isData(item, levels - 1));
  }
  return value === null || typeof value !== "object" || value instanceof Float;
}
export const data = (value) => isData(value, 32); // MSG-DATA

export const question = sized(16);
export const label = pattern(/^.{1,64}$/su);
export const opaque = (value) => bytes(value) && value.length >= 1 && value.length <= 128;
export const sharedEvent = map(
  { seq: ordinal, type: label },
  {
    age: count,
    data: (value) => isMap(value) && data(value),
    omitted: nullable(bool),
    chain: nullable(sized(8)),
    depth: nullable(ordinal),
  },
);

const number = (value) => Number.isInteger(value) || typeof value === "bigint" || value instanceof Float;
const seconds = (value) => number(value) && (value instanceof Float ? value.value : value) >= 0;
const deviceName = pattern(/^[a-z][a-z0-9_]{0,39}$/);
export const sensorNames = list(deviceName, 128);
const sensorStatus = map(
  { name: deviceName, state: word },
  {
    value: nullable(number),
    unit: pattern(/^.{0,16}$/su),
    age_s: nullable(seconds),
    fault: nullable(pattern(/^.{0,300}$/su)),
  },
);
export const sensorState = map({ status: sensorStatus }, { reading: nullable(count) });

// FILE-NAME
const fileName = (value) =>
  pattern(/^(?!\.\.?$)[^/\\\x00-\x1f\x7f]+$/)(value) && Buffer.byteLength(value) <= 255;
export const files = list(map({ name: fileName, size: count, hash }), 32);

const EDDSA = unhex("a10127");

/** WIRE-COSE */
export function sign1(payload) {
  return (value) =>
    Array.isArray(value) &&
    value.length === 4 &&
    bytes(value[0]) &&
    same(value[0], EDDSA) &&
    isMap(value[1]) &&
    Object.keys(value[1]).length === 0 &&
    embedded(payload)(value[2]) &&
    sized(64)(value[3]);
}

const seatKeys = map(
  { holon: holonId, epoch: ordinal, key: sized(32), node: nodeId },
  { stolen: nullable(ordinal) },
);
export const seat = (value) => seatKeys(value) && (value.stolen ?? 0) < value.epoch; // ID-STOLEN
export const signedSeat = embedded(sign1(seat));

const charter = map({}, { purpose: paragraph, domains: list(domain, 32), accountabilities: list(note, 32) });
export const card = map(
  { name, kind: word, charter, revision: ordinal, seat: signedSeat },
  { published: bool, mailbox: nullable(map({ node: nodeId, addresses })) },
);
const signedCard = embedded(sign1(card));

export const header = map(
  { v: oneOf(1), kind: word, seat: hash, to: holonId, time, body: hash },
  { n: nullable(ordinal), prev: nullable(hash), expires: nullable(time), fields: nullable(isMap) },
);
const signedHeader = embedded(sign1(header));
export const body = map(
  { salt: sized(16), content: isMap },
  { cause: nullable(ordinal), chain: nullable(sized(8)), depth: nullable(ordinal) },
);

const at = range(-Number.MAX_SAFE_INTEGER, Number.MAX_SAFE_INTEGER);
// WIRE-GATE looks inside these byte strings.
const carried = map({ signed: bytes }, { body: nullable(bytes), seat: nullable(bytes), at: nullable(at) });
const earlier = list(
  map({ body: bytes, time }, { expires: nullable(time), at: nullable(at) }),
  LIMITS.bundleMessages - 1,
);
const bundleFrame = map(
  { earlier: (value) => earlier(value) && value.length > 0, root: bytes, signed: bytes, body: bytes },
  { prev: nullable(hash), at: nullable(at) },
);
export const bundle = map({ root: hash });
const path = (value) => bytes(value) && value.length % 32 === 0 && value.length <= 7 * 32;
export const bundled = map({ header: bytes, body: bytes, path, root: bytes });

export const FRAMES = new Map([
  ["hello", map({ instance: sized(8), clock: count }, { addresses, extensions: nullable(list(word, 32)) })],
  ["ping", map({ clock: count })],
  ["pong", map({ echo: count, clock: count, time })],
  ["fragment", map({ data: bytes }, { offset: count, more: bool })],
  ["find", map({ query: count }, { domain: nullable(domain) })],
  ["found", map({ query: count }, { card: nullable(signedCard) })],
  ["envelope", carried],
  ["bundle", bundleFrame],
]);
/** Of a type that is not known here, nothing more can be checked. */
export const frame = (value) => map({ t: text })(value) && (FRAMES.get(value.t)?.(value) ?? true);

export const ticket = map(
  { key: sized(32), node: nodeId, addresses, secret },
  { mailbox: nullable(map({ node: nodeId, addresses, key: sized(32) })) },
);

const part = map({ key: sized(32), name, domains: list(domain, 33), partners: list(domain, 32) });
export const machineTicket = map({ node: nodeId, addresses, secret, parts: list(part, 16) });

export const record = map(
  { seat: signedSeat, addresses, time, expires: time },
  { card: nullable(signedCard) },
);
export const parcel = map(
  { to: holonId, card: signedCard, time, envelopes: list(carried, 1024) },
  { synchronised: bool },
);

export const receipt = map(
  { offer: signedHeader, acceptance: signedHeader, verdict: signedHeader, seats: list(signedSeat, 5) },
  { cancel: signedHeader, outcome: signedHeader },
);

export const head = map({ seat: hash, seq: ordinal, hash });
export const checkpoint = map({ seat: hash, gaps: sized(384) });

// The verifier looks inside these byte strings.
const TRANSCRIPT_RECORDS = [
  map({ t: oneOf("begin"), seat: bytes, head: bytes }, { checkpoint: nullable(bytes) }),
  map({ t: oneOf("seat"), seat: bytes }),
  map({ t: oneOf("event"), event: bytes }),
  map({ t: oneOf("gap"), first: ordinal, last: ordinal, before: hash, after: hash }),
];
export const transcriptRecord = (value) => TRANSCRIPT_RECORDS.some((shape) => shape(value));
