// The tickets that this holon has issued (CONN-TICKET).
import { randomBytes } from "node:crypto";
import { broken } from "../faults.js";
import { hex } from "../wire/bytes.js";
import { writeTicket } from "../wire/ticket.js";

export class Tickets {
  #holon;
  #issued = new Map();

  constructor(holon) {
    this.#holon = holon;
  }

  issue(allow, lifetime) {
    const { network, publicKey } = this.#holon;
    const secret = randomBytes(16);
    this.#issued.set(hex(secret), { allow, until: performance.now() + lifetime, used: false });
    return writeTicket({ key: publicKey, node: network.id, addresses: network.addresses, secret });
  }

  /** Uses up a good ticket and gives what it allows, or else gives the reason to decline. */
  redeem(secret) {
    const ticket = this.#issued.get(hex(secret));
    if (!ticket) return { reason: "ticket-unknown" };
    if (ticket.used && !broken("reuses-ticket")) return { reason: "ticket-used" };
    if (performance.now() >= ticket.until) return { reason: "ticket-expired" };
    ticket.used = true;
    return { allow: ticket.allow };
  }
}
