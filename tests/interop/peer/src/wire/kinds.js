// The shape of each kind's fields and content. A signed thing in the content is only bytes here:
// the rule that uses it checks it.
import * as s from "./schema.js";
import { bool, bytes, list, map, nullable, oneOf, table, text } from "./shapes.js";

const nothing = map();
const files = nullable(s.files);
const remark = map({}, { text, data: s.data, files });
const round = map({ round: s.ordinal });
const position = { n: s.count, hash: nullable(s.hash) };
const about = map({ task: s.taskId });
const outcome = map({ task: s.taskId }, { acceptance: nullable(s.hash), cancel: nullable(s.hash) });
const terms = map(
  { task: s.taskId, domain: s.domain },
  { deadline: nullable(s.time), price: s.count, stake: s.count },
);
const work = map(
  { goal: text },
  { input: s.data, result_schema: s.data, follows: nullable(s.taskId), files, text },
);
const fingerprints = table(s.taskId, bytes, 256);
const state = oneOf(
  "offered",
  "countered",
  "accepted",
  "rejected",
  "withdrawn",
  "expired",
  "completed",
  "failed",
  "cancelled",
);
const recalled = map({ signed: bytes }, { body: nullable(bytes) });
const question = map({ question: s.question });
const refused = nullable(s.word);
const told = map(
  {},
  {
    refused,
    cursor: nullable(s.opaque),
    events: nullable(list(s.sharedEvent, 256)),
    more: nullable(bool),
    gap: nullable(s.word),
  },
);
const rising = (events) => events.every(({ seq }, index) => index === 0 || seq > events[index - 1].seq);
// STREAM-TELL. The rest of a refusal is ignored (STREAM-PERMIT).
const tell = (value) =>
  told(value) && (value.refused != null || (value.cursor != null && rising(value.events ?? [])));

const numbered = (fields, content) => ({ numbered: true, fields, content });
const unnumbered = (fields, content) => ({ numbered: false, fields, content });

export const KINDS = new Map(
  Object.entries({
    "channel.resume": unnumbered(map({ channel: s.hash }, position), map({}, { seat: nullable(bytes) })),
    "channel.ack": unnumbered(
      map({ channel: s.hash }, { ...position, resumed: bool, singly: nullable(bool) }),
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
    "task.compare": numbered(nothing, map({ after: s.taskBound, through: s.taskBound, tasks: fingerprints })),
    "task.compared": numbered(nothing, map({ through: s.taskBound })),
    "task.recall": numbered(
      about,
      map({}, { state: nullable(state), answer: bool, moves: list(recalled, 7), seats: list(bytes, 7) }),
    ),
    "stream.ask": unnumbered(
      question,
      map({ stream: s.label }, { cursor: nullable(s.opaque), back: s.count, wait: s.count }),
    ),
    "stream.tell": unnumbered(question, tell),
    "sensors.ask": unnumbered(
      question,
      map({ sensors: s.sensorNames }, { seen: nullable(s.opaque), wait: s.count }),
    ),
    "sensors.tell": unnumbered(
      question,
      map({}, { refused, version: nullable(s.opaque), sensors: nullable(list(s.sensorState, 128)) }),
    ),
  }),
);

export function hasItsShape({ kind, fields, content }) {
  const shape = KINDS.get(kind);
  return shape !== undefined && shape.fields(fields) && shape.content(content);
}
