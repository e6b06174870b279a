// Prints what this implementation makes of each case in the files of vectors that are named, one line a case.
// It reads only what a case gives, never what it expects: the caller compares.
import { readFileSync } from "node:fs";
import { basename } from "node:path";
import { openParcel } from "./extensions/parcel.js";
import { readRecord } from "./extensions/record.js";
import { SHAPES } from "./extensions/shapes.js";
import { fits, meaningOf } from "./holon/position.js";
import { fingerprintOf, summaryOf } from "./holon/recall.js";
import { StreamSubscription } from "./holon/subscription.js";
import { moveOf, Task } from "./holon/task.js";
import { print } from "./json.js";
import { readEvent } from "./proofs/event.js";
import { HistoryVerifier, verifyCheckpoint } from "./proofs/history.js";
import { receiptFromText, verifyReceipt } from "./proofs/receipt.js";
import { verifyTranscript } from "./proofs/transcript.js";
import { ageOf, hasExpired } from "./wire/age.js";
import { openBundle, verifyBundled } from "./wire/bundle.js";
import { same, unhex } from "./wire/bytes.js";
import { decode } from "./wire/cbor.js";
import { sign } from "./wire/cose.js";
import { open } from "./wire/envelope.js";
import { attempt, demand } from "./wire/errors.js";
import { isKnown, readFrame, withLength } from "./wire/frames.js";
import { readCard, readSeat } from "./wire/identity.js";
import { holonIdOf, nodeIdOf } from "./wire/ids.js";
import { SecretKey } from "./wire/keys.js";
import { hasItsShape, KINDS } from "./wire/kinds.js";
import { read } from "./wire/shapes.js";
import { readMachineTicket, readTicket } from "./wire/ticket.js";

const bytesOf = (text) => (text ? unhex(text) : undefined);
const position = ({ n, hash }) => ({ n, hash: bytesOf(hash) });
const gap = (given) => ({ ...given, before: unhex(given.before), after: unhex(given.after) });

function onlySeat(text) {
  const seat = readSeat(unhex(text));
  return (hash) => (same(hash, seat.hash) ? seat : undefined);
}

/** For cases that are valid if `work` finds no breach. */
function validity(work) {
  return (given) => attempt(() => ({ valid: true, ...work(given) })) ?? { valid: false };
}

function step(task, { by, move: kind, hash, reason, offer, acceptance, cancel }) {
  let taken = true;
  if (kind === "lapse") task.lapse();
  else if (kind === "refusal") task.refuse(reason);
  else {
    const fields = { offer: bytesOf(offer), acceptance: bytesOf(acceptance), cancel: bytesOf(cancel) };
    const allowed = by !== task.side || kind === "task.verdict" || task.mayMake(moveOf(kind));
    taken = allowed && task.apply(by, { kind, hash: unhex(hash), fields });
  }
  return { state: task.shown, refused: !taken };
}

const FILES = {
  ages({ echo, clock, now, at, lifetime }) {
    const age = ageOf(at ?? undefined, now, clock - echo);
    return {
      age: age ?? null,
      expired: hasExpired({ lifetime: lifetime ?? undefined, body: Buffer.of() }, age),
    };
  },

  bundled: validity(({ hex, seat }) => {
    const { bundled } = readEvent(unhex(hex));
    demand(bundled, "BUNDLE-PROOF", "no proof");
    return verifyBundled(bundled, onlySeat(seat));
  }),

  bundles: validity(({ hex, seat }) => {
    const messages = openBundle(readFrame(unhex(hex)), onlySeat(seat));
    const paths = messages.slice(0, -1).map(({ bundled }) => bundled.path);
    return { sender: messages[0].sender, hashes: messages.map(({ hash }) => hash), paths };
  }),

  cards: validity(({ hex }) => {
    const { seat, revision } = readCard(unhex(hex));
    return { holon: seat.holon, revision };
  }),

  cbor: validity(({ hex }) => void decode(unhex(hex))),

  channels({ cursor, envelope, acknowledged, ack, sent }) {
    if (cursor) return { taken: fits(position(cursor), { n: envelope.n, prev: bytesOf(envelope.prev) }) };
    return { meaning: meaningOf(position(ack), position(acknowledged), bytesOf(sent)) };
  },

  checkpoints: validity(({ seat, hex, gaps }) => {
    verifyCheckpoint(readSeat(unhex(seat)), unhex(hex), gaps.map(gap));
  }),

  envelopes: validity(({ hex }) => {
    const { sender, hash } = open(readFrame(unhex(hex)), () => undefined);
    return { sender, hash };
  }),

  fingerprints({ state, offer, acceptance, cancel, verdicts }) {
    const move = (hash) => hash && { hash: unhex(hash) };
    const [requester, worker] = verdicts.map((fields) => fields && { fields });
    const moves = { offer: move(offer), acceptance: move(acceptance), cancel: move(cancel) };
    const task = { state, ...moves, verdicts: { requester, worker } };
    return { array: summaryOf(task), fingerprint: fingerprintOf(task) };
  },

  frames({ hex }) {
    const frame = attempt(() => readFrame(unhex(hex)));
    if (!frame) return { valid: false };
    return isKnown(frame) ? { valid: true, framed: withLength(unhex(hex)) } : { unknown: true };
  },

  history: validity(({ seat, events, hex }) => {
    const verifier = new HistoryVerifier({ seat: unhex(seat), head: unhex(hex) }, () => undefined);
    const chain = [verifier.hash];
    for (const event of events) {
      verifier.event(unhex(event));
      chain.push(verifier.hash);
    }
    verifier.finish();
    return { chain };
  }),

  keys({ seed, purpose, payload }) {
    const key = new SecretKey(unhex(seed));
    let toBeSigned;
    const watched = { alg: key.alg, sign: (message) => key.sign((toBeSigned = message)) };
    const [, , , signature] = decode(sign(decode(unhex(payload)), purpose, watched));
    const ids = { id: holonIdOf(key.public), node: nodeIdOf(key.public) };
    return { public: key.public, ...ids, to_be_signed: toBeSigned, signature };
  },

  kinds({ kind, part, hex }) {
    if (!KINDS.has(kind)) return { unknown: true };
    return { valid: attempt(() => read(unhex(hex), KINDS.get(kind)[part], "CHAN-REFUSE")) !== undefined };
  },

  "machine-tickets": validity(({ text }) => {
    const { encoded, tickets } = readMachineTicket(text);
    return { hex: encoded, holons: tickets.map(({ holon }) => holon) };
  }),

  parcels: validity(({ sealed, seed }) => {
    const { signed, card, to, envelopes } = openParcel(unhex(sealed), unhex(seed));
    return { hex: signed, sender: card.seat.holon, to, envelopes: envelopes.length };
  }),

  receipts: validity(({ text }) => {
    const encoded = receiptFromText(text);
    const { requester, worker, witness, agreement, outcome, verdict, revision } = verifyReceipt(encoded);
    return { hex: encoded, requester, worker, witness, agreement, outcome, verdict, revision };
  }),

  records: validity(({ hex }) => {
    const { seat, keys, current } = readRecord(unhex(hex));
    return { holon: seat.holon, keys, current };
  }),

  seats: validity(({ hex }) => {
    const { holon, epoch, hash } = readSeat(unhex(hex));
    return { holon, epoch, hash };
  }),

  shapes: validity(({ cddl, hex, rule }) => void read(unhex(hex), SHAPES.get(cddl), rule)),

  streams({ answers }) {
    const subscription = new StreamSubscription({ stream: "vectors" });
    const asks = [{ fields: { question: Buffer.alloc(16) } }, subscription.ask(0)];
    const told = answers.flatMap(({ to, hex }) => {
      const answer = { kind: "stream.tell", fields: asks[to].fields, content: decode(unhex(hex)) };
      const taken = hasItsShape(answer) && attempt(() => subscription.take(answer));
      if (taken) asks.push(subscription.ask(0));
      return taken || [];
    });
    const all = (key) => told.flatMap(([, details]) => details[key] ?? []);
    return { seqs: all("seq"), gaps: all("gap"), cursor: asks.at(-1).content.cursor ?? null };
  },

  tasks({ side, offer, steps }) {
    const task = new Task(side, { hash: unhex(offer) });
    return { steps: steps.map((given) => step(task, given)) };
  },

  tickets: validity(({ text }) => {
    const { encoded, holon } = readTicket(text);
    return { hex: encoded, holon };
  }),

  transcripts: validity(({ hex }) => {
    const file = unhex(hex);
    let offset = 0;
    return verifyTranscript((length) => file.subarray(offset, (offset += length)));
  }),
};

for (const path of process.argv.slice(2)) {
  for (const given of JSON.parse(readFileSync(path, "utf8"))) print(FILES[basename(path, ".json")](given));
}
