// A plugin's own page, in a frame that has no origin and no network. All that it can do is ask us to
// call its own plugin, and the node judges each such call.

import { h } from "../dom.js";
import { call, session, view } from "../node.js";
import { heading, pill } from "../widgets.js";

const CALLS_AT_ONCE = 4; // a browser has six connections to the node, and stop-all must find one free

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

function attach(frame, surface) {
  const { port1: port, port2 } = new MessageChannel();
  const lanes = Array.from({ length: CALLS_AT_ONCE }, () => Promise.resolve());
  let turn = 0;
  const answer = async ({ id, name, given }) => {
    if (!frame.isConnected) return;
    try {
      port.postMessage({
        id,
        value: await call("view.surface_call", surface.holon, {
          name: surface.name,
          function: name,
          arguments: given,
        }),
      });
    } catch (error) {
      port.postMessage({ id, error: error.message });
    }
  };
  port.onmessage = ({ data }) => {
    const lane = turn++ % CALLS_AT_ONCE;
    lanes[lane] = lanes[lane].then(() => answer(data ?? {}));
  };
  link?.port.close();
  link = { port, theme: theme() };
  const person = { name: session.me.name, mayAct: surface.may_act };
  frame.contentWindow.postMessage({ page: surface.page, person, theme: theme() }, "*", [port2]);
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
