// Ed25519 keys, with the interface that the COSE library asks of one.
import { createPrivateKey, createPublicKey, randomBytes, sign, verify } from "node:crypto";
import { ed25519 } from "@noble/curves/ed25519";
import { unhex } from "./bytes.js";

const EDDSA = -8;
const PKCS8 = unhex("302e020100300506032b657004220420");
const SPKI = unhex("302a300506032b6570032100");

export class SecretKey {
  alg = EDDSA;
  #key;

  constructor(seed = randomBytes(32)) {
    this.#key = createPrivateKey({ key: Buffer.concat([PKCS8, seed]), format: "der", type: "pkcs8" });
    this.public = createPublicKey(this.#key).export({ format: "der", type: "spki" }).subarray(SPKI.length);
  }

  sign(message) {
    return new Uint8Array(sign(null, message, this.#key));
  }
}

/** Whether the bytes are the canonical encoding of a point that is not of small order. */
function isSoundPoint(encoded) {
  try {
    return !ed25519.Point.fromHex(encoded).isSmallOrder();
  } catch {
    return false;
  }
}

export class PublicKey {
  alg = EDDSA;

  constructor(bytes) {
    this.bytes = bytes;
  }

  /** WIRE-VERIFY. OpenSSL leaves out the cofactor and bounds S, but lets points of small order through. */
  verify(message, signature) {
    if (!isSoundPoint(this.bytes) || !isSoundPoint(signature.subarray(0, 32))) return false;
    const key = createPublicKey({ key: Buffer.concat([SPKI, this.bytes]), format: "der", type: "spki" });
    return verify(null, message, key, signature);
  }
}
