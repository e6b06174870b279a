// A plugin's own page, in a frame that has no origin and no network. All that it can do is ask us to
// call its own plugin, and to keep what was typed into it. The node judges each call.

import { h } from "../dom.js";
import { draftOf, setDraft } from "../drafts.js";
import { call, read, session, view } from "../node.js";
import { heading, pill } from "../widgets.js";

const CALLS_AT_ONCE = 4; // a browser has six connections to the node, and stop-all must find one free
const DRAFTS = { keys: 100, characters: 100_000 }; // for each surface

let shown = null;
let link = null; // to the frame that is on the page: { port, theme }

export async function load({ as, name }) {
  const listed = session.me.surfaces.find((each) => each.holon === as && each.name === name);
  if (!listed || ["holon", "name", "version", "may_act"].some((key) => listed[key] !== shown?.[key])) {
    shown = await view("surface", as, { name });
  }
  link?.port.postMessage({ changed: true });
  return shown;
}

const theme = () => getComputedStyle(document.documentElement).colorScheme;

/** Beyond the limits, those that were changed longest ago go first. */
function keepDraft(slot, { key, text }) {
  if (typeof key !== "string" || typeof text !== "string") return;
  const sizeOf = (pairs) => pairs.flat().reduce((sum, each) => sum + each.length, 0);
  const pairs = (draftOf(slot).pairs ?? []).filter(([other]) => other !== key);
  if (text && sizeOf([[key, text]]) <= DRAFTS.characters) pairs.push([key, text]);
  while (pairs.length > DRAFTS.keys || sizeOf(pairs) > DRAFTS.characters) pairs.shift();
  setDraft(slot, pairs.length ? { pairs } : {});
}

function attach(frame, surface) {
  const { port1: port, port2 } = new MessageChannel();
  const lanes = Array.from({ length: CALLS_AT_ONCE }, () => Promise.resolve());
  const slot = `surface ${surface.holon} ${surface.name}`;
  let turn = 0;
  const answer = async ({ id, name, given }) => {
    if (!frame.isConnected) return;
    const send = surface.reading.includes(name) ? read : call;
    try {
      const asked = { name: surface.name, function: name, arguments: given };
      port.postMessage({ id, value: await send("view.surface_call", surface.holon, asked) });
    } catch (error) {
      port.postMessage({ id, error: `${error.message} ${error.fix ?? ""}`.trim() });
    }
  };
  port.onmessage = ({ data }) => {
    if (data?.draft) return keepDraft(slot, data.draft);
    const lane = turn++ % CALLS_AT_ONCE;
    lanes[lane] = lanes[lane].then(() => answer(data ?? {}));
  };
  link?.port.close();
  link = { port, theme: theme() };
  const person = { name: session.me.name, mayAct: surface.may_act };
  const { page, title } = surface;
  const drafts = draftOf(slot).pairs;
  frame.contentWindow.postMessage({ page, title, person, drafts, theme: theme() }, "*", [port2]);
}

export function render(surface) {
  const key = [surface.holon, surface.name, surface.version, surface.may_act].join();
  const frame = h("iframe.card.surface", {
    "data-key": key,
    "data-own": true,
    title: surface.title,
    src: "/frame.html",
    sandbox: "allow-scripts allow-forms",
  });
  // Only on the first load: whatever the frame loads after that is not the plugin's page.
  frame.addEventListener("load", () => attach(frame, surface), { once: true });
  if (link && link.theme !== theme()) link.port.postMessage({ theme: (link.theme = theme()) });
  const maker = `A page from the plugin ${surface.name} of ${surface.holon_name}.`;
  return [heading(surface.title, maker, !surface.may_act && pill("You can look, not act")), frame];
}
