// One stream to another node: its frames, greeting, heartbeat and clock.
import { pushable } from "it-pushable";
import { encode } from "../wire/cbor.js";
import { Breach, demand } from "../wire/errors.js";
import { Gatherer, isKnown, readFrame, Splitter, withLength } from "../wire/frames.js";

const GREET_WITHIN = 10_000;
const PING_EVERY = 10_000;
const PATIENCE = 30_000;
const MAX_QUEUED = 16 * 2 ** 20;

export class Link {
  closed = false;
  /** The other end's first `hello`. */
  hello;
  /** AGE-LEAD. It comes with the first `pong`. */
  skew;

  #opened = performance.now();
  #outgoing = pushable();
  #settling = Promise.withResolvers();
  #limit = () => this.#network.frameLimit(this.node);
  #gatherer = new Gatherer(this.#limit);
  /** The lead, and the whole seconds on our link clock when it was kept. */
  #bound;
  #connection;
  #network;
  #greeting;
  #beat;
  #silence;

  constructor(network, connection, stream) {
    this.#network = network;
    this.#connection = connection;
    this.node = connection.remotePeer.toString();
    this.dialled = connection.direction === "outbound";
    this.#greeting = setTimeout(() => this.close("LINK-GREET: not greeted in time"), GREET_WITHIN);
    this.#silence = setTimeout(() => this.close("LINK-BEAT: silent"), PATIENCE);
    this.#beat = setInterval(() => this.send({ t: "ping", clock: this.clock() }), PING_EVERY);
    const { instance, addresses, extensions } = network;
    this.send({ t: "hello", instance, addresses, clock: this.clock(), extensions });
    stream.sink(this.#outgoing).catch((error) => this.close(error.message));
    this.#read(stream);
  }

  get greeted() {
    return this.#bound !== undefined;
  }

  /** AGE-LEAD, once greeted. */
  get lead() {
    return this.#bound.lead;
  }

  /** BUNDLE-SUPPORT, once greeted. */
  get carriesOurBundles() {
    return this.#network.bundles.sends && (this.hello.extensions ?? []).includes("bundles");
  }

  /** Resolves once the link is greeted or closed. */
  get settled() {
    return this.#settling.promise;
  }

  /** The link clock at a moment of the steady clock (AGE-CLOCK). */
  clock(moment = performance.now()) {
    return Math.floor(moment - this.#opened);
  }

  send(frame) {
    this.sendBytes(encode(frame));
  }

  sendBytes(bytes) {
    if (this.closed) return;
    this.#outgoing.push(withLength(bytes));
    if (this.#outgoing.readableLength > MAX_QUEUED) this.close("LINK-BOUND: the other end does not read");
  }

  close(why) {
    if (this.closed) return;
    this.closed = true;
    for (const timer of [this.#greeting, this.#silence, this.#beat]) clearTimeout(timer);
    this.#outgoing.end();
    this.#settling.resolve();
    this.#connection.abort(new Error(why)); // LINK-STACK
    this.#network.onClosed(this, why);
  }

  async *#frames(stream) {
    const splitter = new Splitter(this.#limit);
    try {
      for await (const chunk of stream.source) {
        this.#silence.refresh();
        yield* splitter.feed(chunk);
      }
      this.close("the other end closed it");
    } catch (error) {
      this.close(error.message);
    }
  }

  async #read(stream) {
    for await (const bytes of this.#frames(stream)) {
      if (this.closed) return;
      try {
        this.#handle(readFrame(bytes));
      } catch (error) {
        // A breach only drops its frame (LINK-FRAME). Anything else is a bug here, and ends the process.
        if (!(error instanceof Breach)) throw error;
        this.#network.report("dropped", { node: this.node, rule: error.rule, why: error.message });
      }
    }
  }

  #handle(frame) {
    const known = isKnown(frame) && (frame.t !== "bundle" || this.#network.bundles.takes);
    demand(known, "VER-UNKNOWN", "an unknown type of frame");
    if (frame.t === "hello" || frame.t === "ping") {
      if (frame.t === "hello") this.hello ??= frame;
      this.send({ t: "pong", echo: frame.clock, clock: this.clock(), time: Date.now() }); // LINK-HELLO
    } else if (frame.t === "pong") {
      this.#onPong(frame);
    } else {
      demand(this.greeted, "LINK-GREET", "not greeted yet");
      if (frame.t === "fragment") this.#onFragment(frame);
      else this.#network.onFrame(this, frame);
    }
  }

  #onFragment(fragment) {
    const frame = this.#gatherer.take(fragment);
    if (frame) this.#handle(frame);
  }

  #onPong({ echo, clock, time }) {
    const now = this.clock();
    const roundTrip = now - echo;
    demand(this.hello && roundTrip >= 0, "LINK-GREET", "a pong before the hello, or from the future");
    const first = !this.greeted;
    const second = Math.floor(now / 1000);
    const drifted = first ? Infinity : this.#bound.lead + second - this.#bound.second;
    this.#bound = { lead: Math.min(clock - echo, drifted), second };
    this.skew = time - Date.now() + Math.floor(roundTrip / 2);
    if (first) {
      clearTimeout(this.#greeting);
      this.#settling.resolve();
      this.#network.onGreeted(this);
    }
  }
}
