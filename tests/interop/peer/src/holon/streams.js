// Following peers' streams and sensors: when to ask, and over which link. This holon publishes nothing.
import { ageOf } from "../wire/age.js";
import { demand } from "../wire/errors.js";

const WAIT = 60_000;
const FIRST_RETRY = 5000;
const LAST_RETRY = 60_000;

const ASK_OF = { "stream.tell": "stream.ask", "sensors.tell": "sensors.ask" };

/** Keeps one subscription asking (STREAM-RETRY). */
class Follower {
  #holon;
  /** The link and the publisher's seat for which it asks. */
  #link;
  #seat;
  /** How the last ask on this link ended: `following`, `refused` or `silent`. */
  #standing;
  #patience = FIRST_RETRY;
  #askedAt = -Infinity;
  #timer;

  constructor(holon, peer, subscription) {
    this.#holon = holon;
    this.peer = peer;
    this.subscription = subscription;
  }

  /** Starts afresh if the way to the publisher is no longer the same. */
  review() {
    const { state, seat } = this.peer;
    const { held, network } = this.#holon;
    const link = state === "connected" && !held ? network.linkTo(seat.node) : undefined;
    if (link === this.#link && seat === this.#seat) return;
    this.#stop();
    this.#link = link;
    this.#seat = seat;
    this.#standing = undefined;
    this.#patience = FIRST_RETRY;
    if (link?.hello.extensions?.includes("streams")) this.#ask();
    else if (link) this.#report("stream.unsupported", { node: link.node }); // STREAM-SUPPORT
  }

  onAnswer(envelope, delay) {
    const told = this.subscription.take(envelope, delay);
    const { refused } = envelope.content;
    if (refused) {
      this.#standing = "refused";
      this.#report("stream.refused", { reason: refused });
      return this.#after(this.#patience, () => this.#retry());
    }
    if (this.#standing !== "following")
      this.#report("stream.following", { cursor: this.subscription.cursor });
    this.#standing = "following";
    this.#patience = FIRST_RETRY;
    for (const [event, details] of told) this.#report(event, details);
    this.#ask();
  }

  onAllowed() {
    if (this.#standing === "refused") this.#ask();
  }

  end(why) {
    this.#stop();
    this.#report("stream.ended", { why, cursor: this.subscription.cursor });
  }

  #ask() {
    this.#stop();
    const early = this.#askedAt + this.subscription.pause - performance.now();
    if (early > 0) return this.#after(early, () => this.#ask());
    this.#askedAt = performance.now();
    const wait = this.#standing === "following" ? WAIT : 0;
    this.#after(wait + this.#patience, () => {
      this.#standing = "silent";
      this.#report("stream.silent");
      this.#retry();
    });
    this.#holon.sendUnnumbered(this.#link, { ...this.subscription.ask(wait), to: this.peer.id });
  }

  #retry() {
    this.#patience = Math.min(2 * this.#patience, LAST_RETRY);
    this.#ask();
  }

  #after(delay, work) {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(work, delay);
  }

  #stop() {
    clearTimeout(this.#timer);
    this.subscription.giveUp();
  }

  /** Under names of their own and with the publisher's id, so that none passes for ours (STREAM-FOREIGN). */
  #report(event, details) {
    this.#holon.report(event, { peer: this.peer.id, stream: this.subscription.stream, ...details });
  }
}

export class Streams {
  #holon;
  #followers = new Set();

  constructor(holon) {
    this.#holon = holon;
  }

  #of(peer) {
    return [...this.#followers].filter((follower) => follower.peer === peer);
  }

  /** With no `stream`, it is the one subscription to that peer's sensors. */
  #find(peer, stream) {
    return this.#of(peer).find(({ subscription }) => subscription.stream === stream);
  }

  subscribe(peer, subscription) {
    demand(["connected", "requested"].includes(peer.state), "STREAM-PERMIT", "there is no connection");
    demand(!this.#find(peer, subscription.stream), "STREAM-QUESTION", "already subscribed");
    const follower = new Follower(this.#holon, peer, subscription);
    this.#followers.add(follower);
    follower.review();
  }

  unsubscribe(peer, stream) {
    const follower = this.#find(peer, stream);
    if (!follower) throw new Error("no such subscription");
    this.#end(follower, "unsubscribed");
    return follower.subscription;
  }

  #end(follower, why) {
    this.#followers.delete(follower);
    follower.end(why);
  }

  /** To be called when a link, a known seat, a connection's state or the hold may have changed. */
  review() {
    for (const follower of this.#followers) {
      const { state } = follower.peer;
      if (state === "disconnected" || state === "blocked") this.#end(follower, state);
      else follower.review();
    }
  }

  onAllowed(peer) {
    for (const follower of this.#of(peer)) follower.onAllowed();
  }

  /** The inbox has seen to STREAM-DIRECT. */
  receive(link, peer, envelope) {
    const { kind, fields, at } = envelope;
    demand(ASK_OF[kind], "STREAM-SUPPORT", "this node answers no asks");
    const follower = this.#of(peer).find(
      ({ subscription }) => subscription.kind === ASK_OF[kind] && subscription.awaits(fields.question),
    );
    demand(follower, "STREAM-QUESTION", "no open ask has that question");
    follower.onAnswer(envelope, ageOf(at, link.clock(), link.lead));
  }
}
