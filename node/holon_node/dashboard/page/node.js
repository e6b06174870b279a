// Talking to the node. The login is not kept in a cookie, which would go to every port of the machine.

const ROLES = ["view", "operate", "own"];
const PATIENCE_MS = { view: 10_000, act: 120_000 };

export const session = { me: null, sentences: null, skewMs: 0 };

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
export const maySpeakAs = (holon) => may("own") || (may("operate") && holon === session.me.id);

async function post(path, body, token, patienceMs) {
  let response, answer;
  try {
    response = await fetch(path, {
      method: "POST",
      headers: { authorization: `Bearer ${token}` },
      body: JSON.stringify(body),
      signal: AbortSignal.timeout(patienceMs),
    });
    answer = await response.json();
  } catch {
    throw new Refusal(0, {
      problem: "The node did not answer.",
      fix: "Look at how things stand before you try again.",
    });
  }
  if (!response.ok) throw new Refusal(response.status, answer.error ?? { problem: response.statusText });
  return answer;
}

export function call(operation, holon, given = {}, patienceMs = PATIENCE_MS.act) {
  const path = `/v1/${operation.replaceAll(".", "/")}${holon ? `?as=${encodeURIComponent(holon)}` : ""}`;
  return post(path, given, localStorage.login ?? "none", patienceMs);
}

export const view = (name, holon, given) => call(`view.${name}`, holon, given, PATIENCE_MS.view);

export async function logIn(linkToken) {
  localStorage.login = (
    await post("/login", undefined, linkToken.replace(/[^\w-]/g, ""), PATIENCE_MS.act)
  ).token;
}

export async function logOut() {
  await view("logout").catch((error) => {
    if (error.status !== 401) throw error; // ending the login also ends this request
  });
  localStorage.clear();
  location.reload();
}
