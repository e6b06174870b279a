// The node: it listens, dials, and keeps one link to each other node.
import "./polyfill.js";
import { randomBytes } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { noise } from "@chainsafe/libp2p-noise";
import { yamux } from "@chainsafe/libp2p-yamux";
import { tcp } from "@libp2p/tcp";
import { multiaddr } from "@multiformats/multiaddr";
import { createLibp2p } from "libp2p";
import { same } from "../wire/bytes.js";
import { demand } from "../wire/errors.js";
import { LIMITS } from "../wire/schema.js";
import { dialable } from "./addresses.js";
import { Link } from "./link.js";

const PROTOCOL = "/holon/1.0.0";
const DIAL_WITHIN = 10_000;

export class Network {
  instance = randomBytes(8);
  /** The one holon that lives here. */
  holon;

  #libp2p;
  /** Each node's greeted links, oldest first. The first is in use. */
  #links = new Map();
  #addressBook = new Map();
  #dialling = new Set();

  static async start(port, bundles, report) {
    const libp2p = await createLibp2p({
      addresses: { listen: [`/ip4/127.0.0.1/tcp/${port}`] },
      transports: [tcp()],
      connectionEncrypters: [noise()],
      streamMuxers: [yamux()],
      // It would depend on libp2p's ping (LINK-STACK).
      connectionMonitor: { enabled: false },
      // The limits on one host's connections suit the internet. Here every node is on one host.
      connectionManager: { inboundConnectionThreshold: 1000, maxIncomingPendingConnections: 100 },
    });
    const network = new Network(libp2p, bundles, report);
    await libp2p.handle(PROTOCOL, (incoming) => network.#onStream(incoming), { maxInboundStreams: 1 });
    return network;
  }

  constructor(libp2p, bundles, report) {
    this.#libp2p = libp2p;
    /** Whether this node `sends` bundles, and whether it `takes` them. */
    this.bundles = bundles;
    this.extensions = bundles.takes ? ["fragments", "bundles"] : ["fragments"];
    this.report = report;
    this.id = libp2p.peerId.toString();
    this.addresses = dialable(libp2p.getMultiaddrs().map(String));
  }

  linkTo(node) {
    return this.#links.get(node)?.[0];
  }

  addressesOf(node) {
    return this.#addressBook.get(node) ?? [];
  }

  learn(node, addresses) {
    this.#addressBook.set(
      node,
      [...new Set([...dialable(addresses), ...this.addressesOf(node)])].slice(0, 8),
    );
  }

  frameLimit(node) {
    return this.holon.dealsWith(node) ? LIMITS.frame : LIMITS.strangerFrame;
  }

  /** Dials for as long as the holon needs a link to the node and has none (LINK-REDIAL). */
  async reach(node, { atOnce = true } = {}) {
    if (this.#dialling.has(node)) return;
    this.#dialling.add(node);
    const wanted = () => !this.linkTo(node) && this.holon.needs(node);
    const jittered = (delay) => sleep(delay * (0.75 + Math.random() / 2));
    if (!atOnce) await jittered(250);
    for (let delay = 250; wanted(); delay = Math.min(2 * delay, 30_000)) {
      for (const address of this.addressesOf(node)) {
        if (wanted()) await this.#dial(node, address);
      }
      if (wanted()) await jittered(delay);
    }
    this.#dialling.delete(node);
  }

  async #dial(node, address) {
    const signal = AbortSignal.timeout(DIAL_WITHIN);
    let connection;
    try {
      connection = await this.#libp2p.dial(multiaddr(`${address}/p2p/${node}`), { signal, force: true });
      demand(connection.remotePeer.toString() === node, "ADDR-SOURCE", "another node answered");
      await new Link(this, connection, await connection.newStream(PROTOCOL, { signal })).settled;
    } catch (error) {
      connection?.abort(error);
      this.report("unreachable", { node, address, why: error.message });
    }
  }

  #onStream({ connection, stream }) {
    if (connection.direction === "inbound") new Link(this, connection, stream);
    else stream.abort(new Error("LINK-STACK: only the dialler opens a stream"));
  }

  /** LINK-ONE: the link to close, if it is ours to choose. */
  #loser(old, link) {
    if (!same(old.hello.instance, link.hello.instance) || old.clock() > 10_000) return old;
    const weAreLower = this.id < link.node;
    if (old.dialled !== link.dialled) return link.dialled === weAreLower ? old : link;
    return link.dialled ? link : undefined;
  }

  onGreeted(link) {
    this.learn(link.node, link.hello.addresses ?? []);
    const others = this.#links.get(link.node) ?? [];
    const losers = others.map((old) => this.#loser(old, link));
    if (losers.includes(link)) return link.close("LINK-ONE: the other link is kept");
    this.#setLinks(link.node, [...others.filter((old) => !losers.includes(old)), link]);
    for (const old of losers) old?.close("LINK-ONE: the other link is kept");
  }

  onClosed(link, why) {
    this.report("link.closed", { node: link.node, why });
    const rest = (this.#links.get(link.node) ?? []).filter((other) => other !== link);
    this.#setLinks(link.node, rest);
    if (rest.length === 0) this.reach(link.node, { atOnce: false });
  }

  #setLinks(node, links) {
    const before = this.linkTo(node);
    if (links.length > 0) this.#links.set(node, links);
    else this.#links.delete(node);
    if (links.length > 0 && links[0] !== before) {
      this.report("link.up", { node });
      this.holon.onLink(links[0]);
    }
    if (links[0] !== before) this.holon.streams.review();
  }

  onFrame(link, frame) {
    // This peer publishes no card and sends no `find`: its answer is empty, and no `found` is awaited.
    if (frame.t === "find") link.send({ t: "found", query: frame.query });
    if (frame.t === "bundle") this.holon.inbox.receiveBundle(link, frame);
    if (frame.t === "envelope") this.holon.inbox.receive(link, frame);
  }
}
