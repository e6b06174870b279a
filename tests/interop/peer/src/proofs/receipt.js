// Receipts: a verdict with the agreement behind it.
import { base64urlnopad } from "@scure/base";
import { hex, same } from "../wire/bytes.js";
import { encode } from "../wire/cbor.js";
import { isSignedUnder, readSoundHeader } from "../wire/envelope.js";
import { Breach, demand } from "../wire/errors.js";
import { readSeat } from "../wire/identity.js";
import { KINDS } from "../wire/kinds.js";
import * as schema from "../wire/schema.js";
import { read } from "../wire/shapes.js";

const PREFIX = "holonreceipt1";
const MAX_BYTES = 26624;
const MAX_CHARACTERS = 106496;
const ADDED_IN_TRANSIT = /[\p{White_Space}\ufeff"'>]/gu;
const STATES = { "task.complete": "completed", "task.fail": "failed", "task.cancelled": "cancelled" };

const check = (condition, message) => demand(condition, "RCPT-VERIFY", message);

/** RCPT-TEXT. The library refuses padding, the other alphabet and spare bits. */
export function receiptFromText(pasted) {
  demand(pasted.length <= MAX_CHARACTERS, "RCPT-TEXT", "too long");
  const text = pasted.replace(ADDED_IN_TRANSIT, "");
  demand(text.startsWith(PREFIX), "RCPT-TEXT", "not a receipt");
  try {
    return base64urlnopad.decode(text.slice(PREFIX.length));
  } catch {
    throw new Breach("RCPT-TEXT", "not base64url");
  }
}

/** RCPT-VERIFY. Gives what the receipt proves. */
export function verifyReceipt(encoded) {
  const receipt = read(encoded, schema.receipt, "RCPT-VERIFY", MAX_BYTES);
  const seats = receipt.seats.map(readSeat);
  const part = (name, ...kinds) => {
    if (!receipt[name]) return undefined;
    const header = readSoundHeader(receipt[name]);
    const seat = seats.find((candidate) => isSignedUnder(header, candidate));
    check(seat, `the ${name} verifies under none of the seats`);
    check(kinds.includes(header.kind), `the ${name} is of another kind`);
    check(KINDS.get(header.kind).fields(header.fields), `the ${name} is malformed`);
    return { ...header, from: seat.holon };
  };
  const offer = part("offer", "task.offer");
  const acceptance = part("acceptance", "task.accept");
  const verdict = part("verdict", "task.verdict");
  const outcome = part("outcome", ...Object.keys(STATES));
  const cancel = part("cancel", "task.cancel");

  const { from: requester, to: worker } = offer;
  const { task, domain, price = 0, stake = 0 } = offer.fields;
  const byRequester = ({ from, to }) => from === requester && to === worker;
  const byWorker = ({ from, to }) => from === worker && to === requester;
  const agreed = ({ fields }) => same(fields.acceptance, acceptance.hash);
  const others = [acceptance, verdict, outcome, cancel].filter(Boolean);
  check(
    others.every(({ fields }) => fields.task === task),
    "the headers are of different tasks",
  );
  check(requester !== worker, "one holon is on both sides");
  check(byWorker(acceptance) && same(acceptance.fields.offer, offer.hash), "the offer was not accepted");
  check(
    (byRequester(verdict) || byWorker(verdict)) && agreed(verdict),
    "the verdict is not on this agreement",
  );
  check(!outcome || (byWorker(outcome) && agreed(outcome)), "the outcome is not of this agreement");
  check(Boolean(cancel) === (outcome?.kind === "task.cancelled"), "a cancel goes with task.cancelled only");
  check(!cancel || (byRequester(cancel) && same(outcome.fields.cancel, cancel.hash)), "another cancel");

  return {
    task,
    domain,
    price,
    stake,
    requester,
    worker,
    agreement: acceptance.hash,
    witness: verdict.from,
    subject: verdict.to,
    verdict: verdict.fields.verdict,
    revision: verdict.fields.revision,
    outcome: outcome ? STATES[outcome.kind] : null,
  };
}

/** The receipt of one side's verdict. It holds no body (RCPT-PRIVATE). */
export function writeReceipt(task, by) {
  const parts = { offer: task.offer, acceptance: task.acceptance, verdict: task.verdicts[by] };
  check(parts.verdict, `the ${by} has given no verdict`);
  if (task.state === "cancelled") parts.cancel = task.cancel;
  // A `cancelled` that names no cancel (TASK-STAKE) would make the receipt invalid.
  if (task.outcome && (parts.cancel || task.outcome.kind !== "task.cancelled")) parts.outcome = task.outcome;
  const seats = new Map(Object.values(parts).map(({ seat }) => [hex(seat.hash), seat.signed]));
  const headers = Object.entries(parts).map(([name, { signed }]) => [name, signed]);
  return (
    PREFIX + base64urlnopad.encode(encode({ ...Object.fromEntries(headers), seats: [...seats.values()] }))
  );
}
