// Attached files. They are only ever saved, as plain bytes, and never opened as part of the dashboard.

import { h } from "../dom.js";
import { call, maySpeakAs } from "../node.js";
import { button } from "../widgets.js";
import { size } from "../words.js";

const PART_BYTES = 512 * 1024;

async function save(as, file) {
  const parts = [];
  for (let offset = 0; offset < file.size; offset += PART_BYTES) {
    const encoded = await call("attachment.read", as, {
      file: file.hash,
      base64: true,
      offset,
      length: PART_BYTES,
    });
    parts.push(Uint8Array.from(atob(encoded), (each) => each.charCodeAt(0)));
  }
  const href = URL.createObjectURL(new Blob(parts, { type: "application/octet-stream" }));
  h("a", { href, download: file.name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

export function files(as, named) {
  const label = (file) => `${file.name} · ${size(file.size)}`;
  return (
    named.length > 0 &&
    h(
      ".tools",
      named.map((each) =>
        maySpeakAs(as) ? button(label(each), () => save(as, each), "small") : label(each),
      ),
    )
  );
}
