// Where a message or a task stands, in words that claim no more than the node knows.

import { h } from "../dom.js";
import { capital } from "../words.js";

// By the code with which a node refuses: about a peer that refused us, and about our own refusal.
const REFUSALS = {
  "not-allowed": ["you do not have its permission for this", "it does not have your permission for this"],
  "not-connected": ["it is not connected with you", "you are not connected with it"],
  trust: ["it does not trust you enough for this", "you do not trust it enough for this"],
  credit: ["the terms go beyond the credit that it gives you", "the terms go beyond its credit with you"],
  busy: ["you have too many tasks open with it", "it has too many tasks open with you"],
};
const MOVES = {
  "task.offered": "Offer",
  "task.countered": "Counter",
  "task.accepted": "Acceptance",
  "task.rejected": "Answer",
  "task.asked": "Question",
  "task.input": "Reply",
  "task.completed": "Result",
  "task.cancel_requested": "Cancel",
  "task.rated": "Verdict",
};
const STATES = {
  accepted: ["Under way", "water"],
  completed: ["Completed", "good"],
  failed: ["Failed", "bad"],
  rejected: ["Turned down"],
};
const WAITS = { approval: "Your move", offer: "Your move", counter: "Your move", question: "Your move" };

export const whyRefused = (reason, detail, isOurs = false) =>
  Object.hasOwn(REFUSALS, reason) ? REFUSALS[reason][Number(isOurs)] : detail || reason;

export const isFailure = (delivery) => ["refused", "expired"].includes(delivery?.state);

export function deliveryWords({ state, reason, detail, is_late }) {
  const late = is_late ? ". Its time has run out" : "";
  return {
    delivered: "Delivered",
    sending: `Not delivered yet: on its way${late}`,
    waiting: `Not delivered yet: it waits for their node${late}`,
    mailbox: `Not delivered yet: left in their mailbox${late}`,
    refused: `Refused by their node: ${whyRefused(reason, detail)}`,
    expired: "Not delivered: it expired before it arrived",
    unknown: "Whether it was delivered is not known",
  }[state];
}

export function deliveryNote(delivery) {
  if (!delivery) return null;
  const tone = isFailure(delivery) ? "bad" : delivery.state === "delivered" ? "" : "warn";
  return h("span.delivery", { class: tone }, deliveryWords(delivery));
}

/** The words and the tone of a task's pill. */
export function standing({ state, waits, overdue, cancelling, refusal, undelivered }) {
  if (undelivered) return [`${MOVES[undelivered.type] ?? "Update"} not delivered`, "warn"];
  if (WAITS[waits]) return [WAITS[waits], "warn"];
  if (cancelling) return ["Being cancelled"];
  if (refusal) return ["Refused", "bad"];
  if (overdue) return ["Overdue", "bad"];
  return STATES[state] ?? [capital(state)];
}
