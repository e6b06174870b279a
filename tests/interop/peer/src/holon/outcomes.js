// How a kind's handler turns down a numbered envelope. It throws these before it changes anything.

/** CHAN-REFUSE */
export class Refusal extends Error {
  constructor(reason, detail) {
    super(detail);
    this.reason = reason;
  }
}

/** CHAN-POSTPONE */
export class Postponement extends Error {}
