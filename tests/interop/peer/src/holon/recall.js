// One side's record of a task, as it is compared and shown after a restore.
import { hex, same, sha256 } from "../wire/bytes.js";
import { encode } from "../wire/cbor.js";
import { isSignedUnder, readContent, readHeader } from "../wire/envelope.js";
import { demand } from "../wire/errors.js";
import { readSeat } from "../wire/identity.js";
import { KINDS } from "../wire/kinds.js";
import { LIMITS } from "../wire/schema.js";
import { moveOf, NEGOTIATION_ENDS, Task } from "./task.js";

/** What a recall has for its moves' bodies, beside seven headers, seven seats and its own keys. */
const ROOM = LIMITS.body - 7 * (LIMITS.header + LIMITS.seat) - 1024;

const check = (condition, message) => demand(condition, "TASK-RECALL", message);

/** TASK-FINGERPRINT: the encoded array. */
export function summaryOf({ state, offer, acceptance, cancel, verdicts }) {
  const hashes = [offer, acceptance, cancel].map((move) => move?.hash ?? Buffer.of());
  const opinions = [verdicts.requester, verdicts.worker].map((move) =>
    move ? `${move.fields.verdict} ${move.fields.revision}` : "",
  );
  return encode([state, ...hashes, ...opinions]);
}

export const fingerprintOf = (task) => sha256(summaryOf(task)).subarray(0, 16);

/** TASK-RECALL: the `state`, `moves` and `seats` of a task. */
export function writeRecall({ state, offer, counter, acceptance, cancel, outcome, verdicts }) {
  const standing = state === "countered" ? counter : undefined;
  const held = [offer, standing, acceptance, cancel, outcome, verdicts.requester, verdicts.worker].filter(
    Boolean,
  );
  let room = ROOM;
  const moves = held.map(({ signed, body }) => {
    if (!body || body.length > room) return { signed };
    room -= body.length;
    return { signed, body };
  });
  const seats = new Map(held.map(({ seat }) => [hex(seat.hash), seat.signed]));
  return { state, moves, seats: [...seats.values()] };
}

function readMove({ signed, body }, seats) {
  const header = readHeader(signed);
  const seat = seats.find((candidate) => isSignedUnder(header, candidate));
  check(seat, "a move verifies under none of the seats");
  const shape = KINDS.get(header.kind);
  check(header.kind.startsWith("task.") && header.n && shape?.fields(header.fields), "not a move");
  const move = { ...header, seat, sender: seat.holon };
  if (!body) return move;
  check(same(sha256(body), header.bodyHash), "a move has another body");
  const content = readContent(body);
  check(shape.content(content), "a move's content is malformed");
  return { ...move, body, content };
}

/** TASK-RECALL: a recall's moves, each with its side in `by`. Throws a Breach if it is malformed. */
export function readRecall({ sender, to, fields, content }) {
  const seats = (content.seats ?? []).map(readSeat);
  const signed = (content.moves ?? []).map((move) => readMove(move, seats));
  if (signed.length === 0) {
    check(content.state == null, "a state with no moves");
    return [];
  }
  const moves = signed.map((move) => {
    const between = (from, other) => move.sender === from && move.to === other;
    check(between(sender, to) || between(to, sender), "a move between other holons");
    check(move.fields.task === fields.task, "a move of another task");
    return { ...move, by: move.sender === signed[0].sender ? "requester" : "worker" };
  });

  const [offer, ...rest] = moves;
  check(offer.kind === "task.offer", "the first move is not an offer");
  const task = new Task(offer.sender === sender ? "requester" : "worker", offer);
  for (const move of rest) {
    const open = !task.ended || moveOf(move.kind) === "verdict";
    check(open && task.apply(move.by, move), "the moves do not follow the table");
  }
  const endedSince = task.negotiating && NEGOTIATION_ENDS.includes(content.state);
  check(content.state === task.state || endedSince, "the moves lead to another state");
  return moves;
}
