// The shape of each kind's fields and content. A signed thing in the content is only bytes here:
// the rule that uses it checks it.
import * as s from "./schema.js";
import { bool, bytes, map, nullable, oneOf, text } from "./shapes.js";

const nothing = map();
const remark = map({}, { text, data: s.data });
const round = map({ round: s.ordinal });
const position = { n: s.count, hash: nullable(s.hash) };
const about = map({ task: s.taskId });
const outcome = map({ task: s.taskId }, { acceptance: nullable(s.hash), cancel: nullable(s.hash) });
const terms = map(
  { task: s.taskId, domain: s.domain },
  { deadline: nullable(s.time), price: s.count, stake: s.count },
);
const work = map({ goal: text }, { input: s.data, result_schema: s.data, follows: nullable(s.taskId), text });

const numbered = (fields, content) => ({ numbered: true, fields, content });
const unnumbered = (fields, content) => ({ numbered: false, fields, content });

export const KINDS = new Map(
  Object.entries({
    "channel.resume": unnumbered(map({ channel: s.hash }, position), nothing),
    "channel.ack": unnumbered(
      map({ channel: s.hash }, { ...position, resumed: bool }),
      map({}, { last: nullable(bytes) }),
    ),
    "channel.superseded": unnumbered(nothing, map({ seat: bytes })),
    "channel.refusal": numbered(map({ reason: s.word }), map({ refused: bytes }, { detail: s.note })),
    "connection.request": unnumbered(
      round,
      map({ card: bytes }, { allowed: s.permissions, secret: nullable(s.secret), note: s.note }),
    ),
    "connection.answer": unnumbered(
      map({ round: s.ordinal, outcome: s.word }, { reason: nullable(s.word), latest: nullable(s.ordinal) }),
      map({}, { card: nullable(bytes), allowed: s.permissions }),
    ),
    "connection.closed": numbered(round, nothing),
    "connection.card": numbered(nothing, map({ card: bytes })),
    "connection.allowed": numbered(nothing, map({ allowed: s.permissions })),
    "connection.introduction": numbered(
      nothing,
      map({ card: bytes }, { addresses: s.addresses, note: s.note }),
    ),
    message: numbered(nothing, remark),
    "task.offer": numbered(terms, work),
    "task.counter": numbered(terms, work),
    "task.accept": numbered(map({ task: s.taskId, offer: s.hash }), remark),
    "task.cancel": numbered(about, remark),
    "task.input": numbered(about, remark),
    "task.progress": numbered(about, remark),
    "task.ask": numbered(about, remark),
    "task.reject": numbered(outcome, remark),
    "task.withdrawn": numbered(outcome, remark),
    "task.expired": numbered(outcome, remark),
    "task.complete": numbered(outcome, remark),
    "task.fail": numbered(outcome, remark),
    "task.cancelled": numbered(outcome, remark),
    "task.verdict": numbered(
      map({ task: s.taskId, acceptance: s.hash, verdict: oneOf("good", "bad"), revision: s.ordinal }),
      remark,
    ),
  }),
);

export function hasItsShape({ kind, fields, content }) {
  const shape = KINDS.get(kind);
  return shape !== undefined && shape.fields(fields) && shape.content(content);
}
