// Opening what was sealed to a signing key, from the formula in MAIL-SEAL.
import { hsalsa, secretbox } from "@noble/ciphers/salsa";
import { ed25519, x25519 } from "@noble/curves/ed25519";
import { blake2b } from "@noble/hashes/blake2";
import { ascii } from "../wire/bytes.js";
import { Breach } from "../wire/errors.js";

const wordsOf = (bytes) => new Uint32Array(Uint8Array.from(bytes).buffer);

/** The key that NaCl's crypto_box gives its secretbox. The library refuses a point of small order. */
function boxKey(secret, theirs) {
  const shared = x25519.getSharedSecret(secret, theirs);
  const key = new Uint32Array(8);
  hsalsa(wordsOf(ascii("expand 32-byte k")), wordsOf(shared), new Uint32Array(4), key);
  return new Uint8Array(key.buffer);
}

export function unseal(sealed, seed) {
  const secret = ed25519.utils.toMontgomerySecret(seed);
  const ephemeral = sealed.subarray(0, 32);
  const nonce = blake2b(Buffer.concat([ephemeral, x25519.getPublicKey(secret)]), { dkLen: 24 });
  try {
    return secretbox(boxKey(secret, ephemeral), nonce).open(sealed.subarray(32));
  } catch {
    throw new Breach("MAIL-SEAL", "it does not open");
  }
}
