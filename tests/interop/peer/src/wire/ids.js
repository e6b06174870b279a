// Ids of holons and nodes (ID-DID, ID-NODE).
import { base58 } from "@scure/base";
import { same, unhex } from "./bytes.js";

const DID = "did:key:z";
const ED25519 = unhex("ed01");
const PEER_ID = unhex("002408011220");

export const holonIdOf = (key) => DID + base58.encode(Buffer.concat([ED25519, key]));
export const nodeIdOf = (key) => base58.encode(Buffer.concat([PEER_ID, key]));

/** The key that an id spells, or undefined if it is not an id. */
export function keyOf(id) {
  if (!/^did:key:z6Mk[1-9A-HJ-NP-Za-km-z]{44}$/.test(id)) return undefined;
  const spelled = base58.decode(id.slice(DID.length));
  // The pattern also fits a few strings with a neighbouring prefix.
  return spelled.length === 34 && same(spelled.subarray(0, 2), ED25519) ? spelled.subarray(2) : undefined;
}
