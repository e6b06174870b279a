// Answering a peer that was restored, and so asks what became of its tasks. This holon opens no inquiry.
import { same } from "../wire/bytes.js";
import { Breach } from "../wire/errors.js";
import { Postponement, Refusal } from "./outcomes.js";
import { fingerprintOf, readRecall, writeRecall } from "./recall.js";

/** The recalls in one answer, and the undelivered envelopes at which a `compare` has to wait. */
const MAX_RECALLS = 64;

export class Inquiries {
  #holon;

  constructor(holon) {
    this.#holon = holon;
  }

  /** TASK-COMPARE. Ids and bounds are ASCII, so they compare as text just as they do as bytes. */
  onCompare(peer, { content: { after, through, tasks: theirs } }) {
    if (peer.outbox.undelivered >= MAX_RECALLS) throw new Postponement();
    const ours = new Map(this.#holon.tasks.with(peer).map((task) => [task.id, task]));
    const differing = [...new Set([...Object.keys(theirs), ...ours.keys()])]
      .filter((id) => id > after && id <= through)
      .filter((id) => !ours.has(id) || !same(theirs[id], fingerprintOf(ours.get(id))))
      .sort();
    const recalled = differing.slice(0, MAX_RECALLS);
    for (const id of recalled) {
      const content = { answer: true, ...(ours.has(id) && writeRecall(ours.get(id))) };
      this.#holon.send(peer, { kind: "task.recall", fields: { task: id }, content });
    }
    const reached = recalled.length < differing.length ? recalled.at(-1) : through;
    this.#holon.send(peer, { kind: "task.compared", content: { through: reached } });
    this.#holon.report("compared", { peer: peer.id, through: reached, recalled });
  }

  /** TASK-RECALL. An answer counts only during an inquiry of our own (TASK-YIELD), and so never. */
  onRecall(peer, envelope) {
    const { fields, content } = envelope;
    let moves;
    try {
      moves = readRecall(envelope);
    } catch (error) {
      throw error instanceof Breach ? new Refusal("malformed", error.rule) : error;
    }
    if (!content.answer) this.#holon.tasks.catchUp(peer, fields.task, moves, content.state);
  }
}
