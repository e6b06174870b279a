// What the owner can ask for on stdin. README.md lists the arguments.
import { writeFileSync } from "node:fs";
import { after } from "./holon/position.js";
import { SensorSubscription, StreamSubscription } from "./holon/subscription.js";
import { receiptFromText, verifyReceipt, writeReceipt } from "./proofs/receipt.js";
import { verifyTranscriptFile } from "./proofs/transcript.js";
import { unhex } from "./wire/bytes.js";
import { encode, isMap } from "./wire/cbor.js";
import { frameOf } from "./wire/envelope.js";
import { demand } from "./wire/errors.js";
import * as schema from "./wire/schema.js";
import { list, map, oneOf, pattern } from "./wire/shapes.js";
import { readTicket } from "./wire/ticket.js";

const DAY = 24 * 3600 * 1000;

const MAX_AT_ONCE = 10_000;

const several = (value) => list(map({}, { lifetime: schema.count }), MAX_AT_ONCE)(value) && value.length > 0;
const choice = oneOf("accept", "ask", "decline");
// These are stored before they are sent, so a mistake in one must be caught here.
const ARGUMENTS = {
  allow: schema.permissions,
  back: schema.count,
  cursor: pattern(/^([0-9a-f]{2}){1,128}$/),
  envelopes: several,
  introduced: choice,
  lifetime: schema.count,
  messages: several,
  node: schema.nodeId,
  note: schema.note,
  peer: schema.holonId,
  sensors: schema.sensorNames,
  strangers: choice,
  stream: schema.label,
};

function known(holon, id) {
  if (!holon.peers.has(id)) throw new Error(`no such peer: ${id}`);
  return holon.peers.get(id);
}

function required(value, name) {
  if (value === undefined) throw new Error(`${name} is missing`);
  return value;
}

function proposal({ domain, deadline, price, stake, goal, input, result_schema, follows, text }) {
  return {
    fields: { domain, deadline, price, stake },
    content: { goal, input, result_schema, follows, text },
  };
}

/** Turns each {"$hex": "..."} into bytes. */
function withBytes(value) {
  if (Array.isArray(value)) return value.map(withBytes);
  if (!isMap(value)) return value;
  if (typeof value.$hex === "string") return unhex(value.$hex);
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, withBytes(item)]));
}

function unchecked({ peer, kind, fields, content, lifetime }) {
  return { to: peer, kind, fields: withBytes(fields), content: withBytes(content), lifetime };
}

const sent = ({ n, hash, fields }) => ({ n, hash, task: fields.task });

const message = ({ text, data, lifetime }) => ({ kind: "message", content: { text, data }, lifetime });

/** Signs an envelope for each item, and then queues all of them at once. On an error it queues none. */
function sendTogether({ outbox }, items, sign) {
  const envelopes = [];
  for (const item of items) {
    envelopes.push(sign(item, envelopes.length > 0 ? after(envelopes.at(-1)) : outbox.next));
  }
  outbox.push(...envelopes);
  return { first: envelopes[0].n, n: envelopes.at(-1).n, hashes: envelopes.map(({ hash }) => hash) };
}

const COMMANDS = {
  status(holon) {
    const peers = [...holon.peers.values()].map(({ id, state, card, granted, allowed, outbox }) => {
      return { id, state, name: card?.name, granted, allowed, undelivered: outbox.undelivered };
    });
    return {
      held: holon.held,
      epoch: holon.seat.epoch,
      seat: holon.seat.signed,
      card: holon.card.signed,
      peers,
    };
  },

  bundles: (holon) => holon.bundles,

  policy({ policy }, { strangers = policy.strangers, introduced = policy.introduced, allow = policy.allow }) {
    return Object.assign(policy, { strangers, introduced, allow });
  },

  invite(holon, { allow = ["message"], lifetime = DAY }) {
    return { ticket: holon.tickets.issue(allow, lifetime) };
  },

  join(holon, { ticket, allow = ["message"] }) {
    const { holon: peer, node, addresses, secret } = readTicket(required(ticket, "ticket"));
    holon.network.learn(node, addresses);
    holon.connections.ask(peer, node, { allow, secret });
    return { peer };
  },

  connect(
    holon,
    { peer, node = holon.peers.get(peer)?.seat?.node, addresses = [], allow = ["message"], note },
  ) {
    holon.network.learn(required(node, "node"), addresses);
    holon.connections.ask(required(peer, "peer"), node, { allow, note });
  },

  approve(holon, { peer, allow = holon.policy.allow }) {
    holon.introductions.goAhead(peer, allow);
  },

  disconnect(holon, { peer }) {
    holon.introductions.forget(peer);
    holon.connections.part(holon.peer(required(peer, "peer")), "disconnected");
  },

  block(holon, { peer }) {
    holon.introductions.forget(peer);
    holon.connections.part(holon.peer(required(peer, "peer")), "blocked");
  },

  allow(holon, { peer, allow }) {
    holon.connections.grant(known(holon, peer), allow);
  },

  introduce(holon, { peer, other, note }) {
    holon.introductions.introduce(known(holon, peer), known(holon, other), note);
  },

  card(holon, { name, charter }) {
    holon.changeCard({ name, charter });
  },

  recover(holon) {
    holon.recover();
    return { epoch: holon.seat.epoch };
  },

  send(holon, args) {
    return sent(holon.send(known(holon, args.peer), message(args)));
  },

  "send-many"(holon, { peer: id, messages }) {
    const peer = known(holon, id);
    const sign = (item, next) => holon.draft(peer, message(item), next);
    return sendTogether(peer, required(messages, "messages"), sign);
  },

  offer(holon, args) {
    return sent(holon.tasks.offer(known(holon, args.peer), { ...proposal(args), lifetime: args.lifetime }));
  },

  move(holon, args) {
    const { task, move, verdict, text, data, lifetime } = args;
    demand(lifetime === undefined || move === "offer", "AGE-LIFETIME", "of the moves, only an offer expires");
    const remark = { fields: move === "verdict" ? { verdict } : {}, content: { text, data } };
    const parts = move === "offer" || move === "counter" ? proposal(args) : remark;
    return sent(holon.tasks.make(holon.tasks.get(task), move, { ...parts, lifetime }));
  },

  subscribe(holon, { peer, stream, cursor, back }) {
    const start = { stream: required(stream, "stream"), cursor: cursor && unhex(cursor), back };
    holon.streams.subscribe(known(holon, peer), new StreamSubscription(start));
  },

  unsubscribe(holon, { peer, stream }) {
    return { cursor: holon.streams.unsubscribe(known(holon, peer), required(stream, "stream")).cursor };
  },

  "subscribe-sensors"(holon, { peer, sensors }) {
    const subscription = new SensorSubscription({ sensors: required(sensors, "sensors") });
    holon.streams.subscribe(known(holon, peer), subscription);
  },

  "unsubscribe-sensors"(holon, { peer }) {
    holon.streams.unsubscribe(known(holon, peer));
  },

  receipt(holon, { task: id, by }) {
    const task = holon.tasks.get(id);
    return { receipt: writeReceipt(task, by ?? task.side) };
  },

  "verify-receipt"(holon, { receipt }) {
    return verifyReceipt(receiptFromText(required(receipt, "receipt")));
  },

  transcript(holon, { file }) {
    writeFileSync(required(file, "file"), holon.transcript());
    return holon.history.head;
  },

  "verify-transcript"(holon, { file }) {
    return verifyTranscriptFile(required(file, "file"));
  },

  // The rest step outside the rules, to see what the other end does.

  "send-unchecked"(holon, args) {
    const { outbox, seat } = known(holon, args.peer);
    demand(seat, "CHAN-STRANGER", "no channel to that holon");
    const envelope = holon.seal({ ...unchecked(args), ...outbox.next });
    outbox.push(envelope);
    return sent(envelope);
  },

  "send-many-unchecked"(holon, { peer: id, envelopes }) {
    const peer = known(holon, id);
    demand(peer.seat, "CHAN-STRANGER", "no channel to that holon");
    const sign = (item, next) => holon.seal({ ...unchecked({ ...item, peer: id }), ...next });
    return sendTogether(peer, required(envelopes, "envelopes"), sign);
  },

  sign(holon, args) {
    const envelope = holon.seal({ ...unchecked(args), n: args.n, prev: args.prev && unhex(args.prev) });
    return { hash: envelope.hash, signed: envelope.signed, frame: encode(frameOf(envelope)) };
  },

  "send-frame"(holon, { node, frame }) {
    required(holon.network.linkTo(node), "a link to that node").sendBytes(unhex(required(frame, "frame")));
  },

  "close-link"(holon, { node }) {
    required(holon.network.linkTo(node), "a link to that node").close("the owner closed it");
  },
};

export function runCommand(holon, command) {
  if (!Object.hasOwn(COMMANDS, command.do)) throw new Error(`no such command: ${command.do}`);
  for (const [name, shape] of Object.entries(ARGUMENTS)) {
    if (!map({}, { [name]: shape })(command)) throw new Error(`${name} is malformed`);
  }
  return COMMANDS[command.do](holon, command) ?? {};
}
