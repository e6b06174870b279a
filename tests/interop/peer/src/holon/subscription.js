// What a subscriber remembers, and what an answer does to that. When to ask is in streams.js.
import { randomBytes } from "node:crypto";
import { same } from "../wire/bytes.js";
import { Float } from "../wire/cbor.js";
import { demand } from "../wire/errors.js";

const capped = (count) => Math.min(count, Number.MAX_SAFE_INTEGER);
const millisecondsIn = (time) => Math.round(1000 * (time instanceof Float ? time.value : Number(time)));

class Subscription {
  /** That of the open ask. */
  #question;

  /** STREAM-QUESTION: the parts of a new ask, which takes the place of the open one. */
  ask(wait) {
    this.#question = randomBytes(16);
    return { kind: this.kind, fields: { question: this.#question }, content: { ...this.wanted, wait } };
  }

  giveUp() {
    this.#question = undefined;
  }

  awaits(question) {
    return same(question, this.#question);
  }

  /** What to report of a well-formed answer that took `delay` ms to come, as [event, details] pairs. */
  take({ fields, content }, delay = 0) {
    demand(this.awaits(fields.question), "STREAM-QUESTION", "no open ask has that question");
    this.giveUp();
    return content.refused ? [] : this.store(content, delay); // STREAM-PERMIT
  }
}

export class StreamSubscription extends Subscription {
  kind = "stream.ask";
  pause = 0;
  #began = performance.now();
  #back;

  constructor({ stream, cursor, back = 0 }) {
    super();
    this.stream = stream;
    this.cursor = cursor;
    this.#back = back;
  }

  /** STREAM-START. Until there is a cursor, each ask reaches back to the same moment. */
  get wanted() {
    const { stream, cursor } = this;
    if (cursor) return { stream, cursor };
    return { stream, back: capped(this.#back + Math.floor(performance.now() - this.#began)) };
  }

  /** Nothing here awaits, which makes it one step (STREAM-TAKE). */
  store({ cursor, events, gap }) {
    this.cursor = cursor;
    const told = (events ?? []).map(({ seq, type, age = 0, data = {}, omitted, chain, depth }) => {
      const cause = { chain: chain ?? undefined, depth: depth ?? undefined };
      return ["stream.event", { seq, type, age, data, omitted: omitted ?? false, ...cause }];
    });
    return gap ? [["stream.gap", { gap }], ...told] : told; // STREAM-GAP
  }
}

export class SensorSubscription extends Subscription {
  kind = "sensors.ask";
  /** The least time between two asks (STREAM-SENSORS). */
  pause = 1000;
  #seen;
  /** By sensor: the `state` and the `reading` that were last reported. */
  #reported;

  constructor({ sensors }) {
    super();
    this.#reported = new Map(sensors.map((name) => [name, {}]));
  }

  get wanted() {
    return { sensors: [...this.#reported.keys()], seen: this.#seen };
  }

  /** STREAM-SENSED */
  store({ version, sensors }, delay) {
    this.#seen = version ?? undefined;
    const told = [];
    for (const { status, reading } of sensors ?? []) {
      const { name: sensor, state, value, unit = "", age_s: seconds, fault } = status;
      const last = this.#reported.get(sensor);
      if (!last) continue;
      if (state !== last.state) told.push(["sensor.state", { sensor, state, fault: fault ?? undefined }]);
      last.state = state;
      if (state !== "ok" || value == null || reading == null || reading === last.reading) continue;
      last.reading = reading;
      const age = seconds == null ? null : capped(millisecondsIn(seconds) + delay);
      told.push(["sensor.reading", { sensor, reading, value, unit, age }]);
    }
    return told;
  }
}
