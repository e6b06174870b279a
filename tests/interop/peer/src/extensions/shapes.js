// The extensions' shapes that are neither a frame nor part of a kind, by their names in holon.cddl.
import * as s from "../wire/schema.js";
import {
  bool,
  bytes,
  list,
  map,
  nullable,
  oneOf,
  pattern,
  range,
  sized,
  table,
  text,
} from "../wire/shapes.js";

const summary = pattern(/^.{0,200}$/su);
const share = map(
  { role: s.name, goal: summary, state: s.word },
  {
    level: range(0, 7),
    task: nullable(s.taskId),
    holder: nullable(pattern(/^.{0,100}$/su)),
    name: nullable(s.name),
    kind: nullable(s.word),
    note: summary,
  },
);

const rowKey = (value) => bytes(value) && value.length <= 511;
// CARGO-PATH
const pathName = (value) => bytes(value) && /^(?!\.\.?$)[^/\0]+$/.test(Buffer.from(value).toString("latin1"));
const path = (value) => list(pathName, 64)(value) && value.length > 0;
const cargo = (type, required, optional) => map({ t: oneOf(type), ...required }, optional);

export const SHAPES = new Map(
  Object.entries({
    look: map({}, { port: nullable(range(1, 65535)) }),
    seen: map(
      { address: s.address, time: s.time },
      { allowed: bool, relay: bool, dht: bool, addresses: s.addresses, reached: nullable(bool) },
    ),
    "team-invitation": map(
      { team: s.name, role: s.name, domain: s.domain },
      { purpose: s.paragraph, accountabilities: list(s.note, 32), price: s.count },
    ),
    "team-admission": map({ ticket: pattern(/^.{0,4096}$/su) }),
    "team-holders": map({ holders: list(share, 200) }),
    "move-ticket": map({ node: s.nodeId, addresses: s.addresses, secret: s.secret }),
    "cargo-begin": cargo("begin", { layout: s.word, time: s.time }),
    "cargo-rows": cargo("rows", { table: s.word, keys: list(rowKey), values: list(bytes) }),
    "cargo-key": cargo("key", { seed: sized(32) }, { of_node: bool }),
    "cargo-secrets": cargo("secrets", { holon: s.holonId, secrets: table(text, text) }),
    "cargo-file": cargo("file", { path, data: bytes }, { offset: s.count }),
    "cargo-seats": cargo("seats", { seats: list(s.signedSeat) }),
    "cargo-addresses": cargo("addresses", { node: s.nodeId, addresses: s.addresses }),
    "backup-ticket": map({ node: s.nodeId, addresses: s.addresses, secret: s.secret }),
  }),
);
