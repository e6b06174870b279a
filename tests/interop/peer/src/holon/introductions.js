// Passing two peers each other's cards, and being passed one.
import { attempt, demand } from "../wire/errors.js";
import { isHigher, readCard } from "../wire/identity.js";
import { Refusal } from "./outcomes.js";

const MAX_WAITING = 100;

export class Introductions {
  #holon;
  /** Those left to the owner, by subject. */
  #waiting = new Map();

  constructor(holon) {
    this.#holon = holon;
  }

  /** CONN-INTRODUCE */
  introduce(first, second, note) {
    const connected = first.state === "connected" && second.state === "connected";
    demand(connected && first !== second, "CONN-INTRODUCE", "it takes two connected peers");
    this.#present(first, second, note);
    this.#present(second, first, note);
  }

  #present(subject, to, note) {
    const { network } = this.#holon;
    const content = { card: subject.card.signed, addresses: network.addressesOf(subject.seat.node), note };
    this.#holon.send(to, { kind: "connection.introduction", content });
  }

  /** CONN-INTRODUCED */
  take(introducer, { content }) {
    const holon = this.#holon;
    holon.connections.permit(introducer, "introduce");
    const card = attempt(() => readCard(content.card));
    if (!card) throw new Refusal("malformed", "the card is not valid");
    const id = card.seat.holon;
    if (id === holon.id) return holon.noteOwnSeat(card.seat);
    const subject = holon.peers.get(id);
    if (["connected", "requested", "blocked"].includes(subject?.state)) return;
    if (holon.policy.introduced === "decline") throw new Refusal("policy", "introductions are not taken");
    if (this.#waiting.size >= MAX_WAITING) throw new Refusal("busy", "too many introductions wait");
    this.#waiting.set(id, { seat: card.seat, addresses: content.addresses ?? [] });
    holon.report("introduction", {
      peer: introducer.id,
      subject: id,
      name: card.name,
      note: content.note ?? "",
    });
    if (holon.policy.introduced === "accept" && !subject?.turnedAway) this.goAhead(id, holon.policy.allow);
  }

  /** Takes up an introduction or a pending request. */
  goAhead(id, allow) {
    const { connections, network, peers } = this.#holon;
    const introduction = this.#waiting.get(id);
    const subject = peers.get(id);
    this.forget(id);
    if (subject?.state === "pending") return connections.approve(subject, allow);
    demand(introduction, "CONN-OWNER", "no request or introduction waits");
    const { seat, addresses } = introduction;
    network.learn(seat.node, addresses); // Only now, by ADDR-SOURCE.
    connections.ask(id, subject?.seat && isHigher(subject.seat, seat) ? subject.seat.node : seat.node, {
      allow,
    });
  }

  forget(id) {
    this.#waiting.delete(id);
  }
}
