// Talking to the node. The login is not kept in a cookie, which would go to every port of the machine.

import { endDrafts } from "./drafts.js";

const ROLES = ["view", "operate", "own"];
const PATIENCE_MS = { view: 10_000, act: 120_000 };
const RETRY_WITHIN_MS = 3_600_000; // as long as the node remembers a key

export const session = { me: null, skewMs: 0 };

export class Refusal extends Error {
  constructor(status, { problem, fix }) {
    super(problem);
    Object.assign(this, { status, fix });
  }

  get isLost() {
    return this.status === 0;
  }
}

/** By the node's clock, which stamps the events, and which may be far from this device's. */
export const now = () => Date.now() + session.skewMs;
export const may = (role) => ROLES.indexOf(session.me.role) >= ROLES.indexOf(role);
export const busiestHolon = () => session.me.holons.toSorted((a, b) => b.groups - a.groups)[0].id;
export const maySpeakAs = (holon) => may("own") || (may("operate") && holon === session.me.id);

async function post(path, body, headers, patienceMs, abandon) {
  let response, answer;
  const timeout = AbortSignal.timeout(patienceMs);
  try {
    response = await fetch(path, {
      method: "POST",
      headers: { authorization: `Bearer ${localStorage.login ?? "none"}`, ...headers },
      body: JSON.stringify(body),
      signal: abandon ? AbortSignal.any([timeout, abandon]) : timeout,
    });
    answer = await response.json();
  } catch {
    throw new Refusal(0, { problem: "The node did not answer.", fix: "Try again." });
  }
  if (!response.ok) throw new Refusal(response.status, answer.error ?? { problem: response.statusText });
  return { answer, isRepeated: response.headers.has("idempotent-replayed") };
}

const pathOf = (operation, holon) =>
  `/v1/${operation.replaceAll(".", "/")}${holon ? `?as=${encodeURIComponent(holon)}` : ""}`;

/** For an operation that changes nothing. The signal `abandon` ends the request, and so the node's work. */
export async function read(operation, holon, given = {}, patienceMs = PATIENCE_MS.act, abandon) {
  return (await post(pathOf(operation, holon), given, {}, patienceMs, abandon)).answer;
}

export const view = (name, holon, given, patienceMs = PATIENCE_MS.view) =>
  read(`view.${name}`, holon, given, patienceMs);

export const newKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

/** Short, so that a request of any size can be remembered. `crypto.subtle` is missing on plain HTTP. */
function fingerprint(text) {
  let hash = 0;
  for (let at = 0; at < text.length; at++) hash = (Math.imul(hash, 31) + text.charCodeAt(at)) | 0;
  return `${text.length} ${hash}`;
}

/**
 * For an operation that acts. A request that got no answer keeps its key, also across a reload, and the node
 * does one key once. `given.key` is for a caller that knows better which requests are the same.
 */
export async function call(operation, holon, given = {}, patienceMs = PATIENCE_MS.act) {
  const path = pathOf(operation, holon);
  const slot = `unanswered ${path} ${fingerprint(JSON.stringify(given))}`;
  const earlier = JSON.parse(sessionStorage.getItem(slot));
  const key = given.key ?? (Date.now() - earlier?.at < RETRY_WITHIN_MS ? earlier.key : newKey());
  sessionStorage.setItem(slot, JSON.stringify({ key, at: Date.now() }));
  try {
    const { answer, isRepeated } = await post(path, given, { "idempotency-key": key }, patienceMs);
    sessionStorage.removeItem(slot);
    if (isRepeated && !given.key) dispatchEvent(new Event("repeated"));
    return answer;
  } catch (error) {
    if (!error.isLost) sessionStorage.removeItem(slot);
    else error.fix = "It may have been done. Trying again does not repeat it, unless the node has restarted.";
    throw error;
  }
}

export async function logIn(linkToken) {
  const authorization = `Bearer ${linkToken.replace(/[^\w-]/g, "")}`;
  localStorage.login = (await post("/login", undefined, { authorization }, PATIENCE_MS.act)).answer.token;
}

export async function logOut() {
  await view("logout").catch((error) => {
    if (error.status !== 401) throw error; // ending the login also ends this request
  });
  localStorage.clear();
  endDrafts();
  location.reload();
}
