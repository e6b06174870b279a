// Messages between the composer and the node. They go one at a time, so that they keep their order, and each
// has a key that the node stores, so that no retry makes a second one. They outlast a reload.

import { toast } from "../actions.js";
import { draftOf, hasDraft, setDraft } from "../drafts.js";
import { call, newKey } from "../node.js";
import { redraw, reload, route } from "../route.js";
import { discard, uploaded } from "./uploads.js";

export const MOST_UNSENT = 100; // to one peer

// Each is { key, as, peer, name, text, data, files, ids, problem, isInDoubt, isStored }.
let messages = draftOf("unsent").messages ?? [];
const busy = new Set();
const confirmations = new Map(); // by key: what ends the wait for its answer

const store = () => setDraft("unsent", messages.length ? { messages } : {});

export const unsent = (as, peer) =>
  messages.filter((each) => each.as === as && (!peer || each.peer === peer));

async function work(as, peer) {
  const next = () => unsent(as, peer).find((each) => !each.isStored);
  if (busy.has(`${as} ${peer}`) || !next() || next().problem) return;
  busy.add(`${as} ${peer}`);
  for (let message = next(); message && !message.problem; message = next()) {
    const { key, text, data, files = [], ids = [], name } = message;
    try {
      const given = { peer, text, data, files: [...files, ...(await uploaded(ids))], key };
      // The chat may show that the node has it long before a slow answer does.
      await new Promise((resolve, reject) => {
        confirmations.set(key, resolve);
        call("send", as, given).then(resolve, reject);
      });
      message.isStored = true;
    } catch (error) {
      message.problem = error.isLost ? error.message : `${error.message} ${error.fix ?? ""}`.trim();
      message.isInDoubt = Boolean(error.isLost);
      if (route().chat !== peer) toast(`Your message to ${name} waits in the Inbox: ${error.message}`, "bad");
    }
    confirmations.delete(key);
    store();
    redraw();
  }
  busy.delete(`${as} ${peer}`);
  reload();
}

/** Also for the messages that wait behind one that failed. */
export function sendAgain(as, peer) {
  for (const each of unsent(as, peer)) each.problem = null;
  store();
  redraw();
  work(as, peer);
}

export function send(as, { id, name }, content) {
  messages.push({ key: newKey(), as, peer: id, name, ...content });
  sendAgain(as, id);
}

/** Leaves its files alone, which the composer may take back. */
export function withdraw(message) {
  messages = messages.filter((each) => each !== message);
  store();
  work(message.as, message.peer);
}

/** The node has these, and they are among the chat's own lines now. */
export function forgetStored(keys) {
  const stored = messages.filter((each) => keys.includes(each.key));
  for (const each of stored) {
    confirmations.get(each.key)?.();
    discard(each.ids ?? []);
    withdraw(each);
  }
}

// They are only in this tab. Once the login has ended, staying would not send them.
addEventListener("beforeunload", (event) => {
  if (localStorage.login && hasDraft("unsent") && messages.some((each) => !each.isStored))
    event.preventDefault();
});

/** Goes on with what a reload interrupted. */
export function resume() {
  for (const { as, peer } of messages) work(as, peer);
}
