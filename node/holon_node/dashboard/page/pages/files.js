// Attached files. They are only ever saved, as plain bytes, and never opened as part of the dashboard.

import { h } from "../dom.js";
import { call, maySpeakAs, read } from "../node.js";
import { redraw } from "../route.js";
import { button, save } from "../widgets.js";
import { percent, size } from "../words.js";

const PART_BYTES = 512 * 1024;

const saving = new Map(); // by hash: the share that the browser has

async function download(as, file) {
  const parts = [];
  try {
    for (let offset = 0; offset < file.size; offset += PART_BYTES) {
      if (offset) saving.set(file.hash, offset / file.size);
      redraw();
      const wanted = { file: file.hash, base64: true, offset, length: PART_BYTES };
      const encoded = await read("attachment.read", as, wanted);
      parts.push(Uint8Array.from(atob(encoded), (each) => each.charCodeAt(0)));
    }
  } finally {
    saving.delete(file.hash);
  }
  save(file.name, ...parts);
}

function attached(as, file, { state = "here", received, problem, can_be_fetched } = {}) {
  const label = `${file.name} · ${size(file.size)}`;
  if (state === "here") {
    const progress = saving.has(file.hash) ? ` · ${percent(saving.get(file.hash))}` : "";
    return maySpeakAs(as) ? button(label + progress, () => download(as, file), "small") : h("span", label);
  }
  const why =
    state === "coming"
      ? `Has not arrived yet: ${percent(received / (file.size || 1))}`
      : `Not here: ${problem}.`;
  const again = () => call("attachment.fetch", as, { file: file.hash });
  return h(
    ".absent",
    h(".grow", label, h("small", why)),
    state === "missing" && can_be_fetched && maySpeakAs(as) && button("Ask for it again", again, "small"),
  );
}

/** `states` says, by hash, whether each is here. */
export function files(as, named = [], states = {}) {
  const shown = named.map((each) => attached(as, each, states[each.hash]));
  return named.length > 0 && h(".tools.files", shown);
}
