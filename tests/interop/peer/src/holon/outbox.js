// The sending end of the channel from our present seat to one peer.
import { bundleLength } from "../wire/bundle.js";
import { same } from "../wire/bytes.js";
import { frameOf, isSignedUnder, readHeader } from "../wire/envelope.js";
import { attempt, demand } from "../wire/errors.js";
import { LIMITS } from "../wire/schema.js";
import { after, meaningOf, positionIn, START } from "./position.js";

const FIRST_RETRY = 2000;
const LAST_RETRY = 60_000;
const WINDOW = { envelopes: 2048, bytes: 2 * 2 ** 20 };

export class Outbox {
  #holon;
  #peer;
  #acknowledged = START;
  /** Every envelope after the acknowledged position (CHAN-KEEP). The first `#inFlight` have been sent. */
  #queue = [];
  #inFlight = 0;
  /** The link on which a resume was answered. Nothing numbered goes on any other (CHAN-RESUME). */
  #resumedOn;
  /** By link, the highest number sent on it (BUNDLE-SEND). */
  #highestSent = new WeakMap();
  #bundledSinceResume = false;
  #retry;
  #patience = FIRST_RETRY;

  constructor(holon, peer) {
    this.#holon = holon;
    this.#peer = peer;
  }

  get undelivered() {
    return this.#queue.length;
  }

  /** The `n` and `prev` of the next envelope (CHAN-NUMBER). */
  get next() {
    return after(this.#queue.at(-1) ?? this.#acknowledged);
  }

  get #link() {
    return this.#holon.held ? undefined : this.#holon.network.linkTo(this.#peer.seat?.node);
  }

  /** Envelopes that are pushed together can share a bundle. */
  push(...envelopes) {
    this.#queue.push(...envelopes);
    this.#holon.network.reach(this.#peer.seat.node);
    this.#pump();
  }

  resume() {
    this.stop();
    const link = this.#link;
    if (!link) return;
    const fields = { channel: this.#holon.seat.hash, ...this.#acknowledged };
    this.#holon.sendUnnumbered(link, { kind: "channel.resume", to: this.#peer.id, fields });
    this.#awaitProgress();
  }

  stop() {
    this.#resumedOn = undefined;
    this.#bundledSinceResume = false;
    this.#inFlight = 0;
    this.#stopWaiting();
  }

  /** CHAN-READ */
  onAck(link, { fields, content }) {
    demand(same(fields.channel, this.#holon.seat.hash), "CHAN-READ", "not our channel");
    const ack = positionIn(fields);
    const covered = ack.n - this.#acknowledged.n;
    const ours = covered === 0 ? this.#acknowledged : this.#queue[covered - 1];
    const meaning = meaningOf(ack, this.#acknowledged, ours?.hash);
    if (meaning === "foreign" && this.#provesCopy(ack, content.last)) return this.#holon.hold(this.#peer.id);
    demand(meaning === "delivered", "CHAN-READ", `a ${meaning} acknowledgement`);

    const resumes = fields.resumed === true && link === this.#link && link !== this.#resumedOn;
    if (resumes) {
      this.#resumedOn = link;
      this.#inFlight = 0;
    }
    if (covered > 0) {
      this.#acknowledged = ack;
      this.#queue.splice(0, covered);
      this.#inFlight = Math.max(0, this.#inFlight - covered);
      this.#holon.report("acknowledged", { peer: this.#peer.id, n: ack.n });
    }
    if (covered > 0 || this.#queue.length === 0) this.#patience = FIRST_RETRY;
    if (this.#resumedOn && (resumes || covered > 0)) this.#stopWaiting();
    if (fields.singly === true && this.#bundledSinceResume) {
      this.#holon.bundles.singly_read++;
      return this.resume(); // BUNDLE-SINGLY
    }
    this.#pump();
  }

  /** CHAN-PROOF, the first proof. */
  #provesCopy(ack, last) {
    const header = last && attempt(() => readHeader(last));
    if (!header || !isSignedUnder(header, this.#holon.seat)) return false;
    return header.to === this.#peer.id && header.n === ack.n && same(header.hash, ack.hash);
  }

  #pump() {
    const link = this.#link;
    if (!link || link !== this.#resumedOn) return;
    let bytes = this.#queue.slice(0, this.#inFlight).reduce((sum, { body }) => sum + body.length, 0);
    const ready = [];
    // CHAN-WINDOW
    while (this.#inFlight < Math.min(this.#queue.length, WINDOW.envelopes) && bytes < WINDOW.bytes) {
      const envelope = this.#queue[this.#inFlight++];
      const stale = performance.now() - envelope.born >= (envelope.lifetime ?? Infinity); // AGE-WITHHOLD
      const at = link.clock(envelope.born); // AGE-AT
      ready.push({ ...envelope, at, body: stale ? undefined : envelope.body });
      bytes += envelope.body.length;
    }
    for (let i = 0; i < ready.length; ) i += this.#sendFrame(link, ready.slice(i, i + LIMITS.bundleMessages));
    if (this.#inFlight > 0) this.#awaitProgress();
  }

  /** Sends the first of these, with as many others as BUNDLE-SEND lets go with it. Gives how many went. */
  #sendFrame(link, envelopes) {
    const [first] = envelopes;
    const highest = this.#highestSent.get(link) ?? 0;
    const length = link.carriesOurBundles && first.n > highest ? Math.max(1, bundleLength(envelopes)) : 1;
    this.#highestSent.set(link, Math.max(highest, first.n + length - 1));
    if (length === 1) {
      link.send({ ...frameOf(first), at: first.at });
    } else {
      link.send(this.#holon.bundle(envelopes.slice(0, length)));
      this.#bundledSinceResume = true;
      this.#holon.bundles.sent++;
      this.#holon.bundles.sent_messages += length;
    }
    return length;
  }

  /** CHAN-RETRY */
  #awaitProgress() {
    this.#retry ??= setTimeout(() => {
      this.#patience = Math.min(2 * this.#patience, LAST_RETRY);
      this.resume();
    }, this.#patience);
  }

  #stopWaiting() {
    clearTimeout(this.#retry);
    this.#retry = undefined;
  }
}
