const LOOPBACK = /^\/(?:ip4\/|ip6\/::ffff:)127\.0\.0\.1\/tcp\/([1-9][0-9]{0,4})(?:\/p2p\/[^/]+)?$/;

/**
 * The addresses that this peer will dial: those on 127.0.0.1. Every link comes from loopback, so whatever
 * their source they are among those that ADDR-SOURCE and ADDR-FILTER allow.
 */
export function dialable(addresses) {
  return addresses
    .map((address) => Number(LOOPBACK.exec(address)?.[1]))
    .filter((port) => port <= 65535)
    .map((port) => `/ip4/127.0.0.1/tcp/${port}`);
}
