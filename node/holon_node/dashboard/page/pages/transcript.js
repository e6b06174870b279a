// All that a run's models were sent, answered and ran. Only an owner can load it.

import { ask } from "../dialogs.js";
import { h } from "../dom.js";
import { read } from "../node.js";
import { pill } from "../widgets.js";
import { capital, clock, plain } from "../words.js";

const PAGES = 8; // of about a million characters each
const SPEAKERS = { user: "Told", assistant: "It said", tool: "Result" };
const PURPOSES = { summary: ", for a summary", code: ", by code" };

const words = (label, text) => text && [h("small", label), h("p.said.verbatim", text)];
const folded = (label, text) => text && h("details.soft", h("summary", label), h("p.said.verbatim", text));

/** A program is shown on its own lines, and not as a string in JSON. */
function called({ name, arguments: written }) {
  try {
    const { code, ...rest } = JSON.parse(written);
    if (typeof code === "string" && !Object.keys(rest).length) return words(`Calls ${name}`, code);
  } catch {
    // A model may write arguments that are not JSON.
  }
  return words(`Calls ${name}`, written);
}

function step({ time, kind, track, purpose, model, system, tools, messages, reasoning, text, calls, note }) {
  const title = {
    request: `Request to ${model}`,
    reply: `Reply from ${model}`,
    failure: `No reply from ${model}`,
    result: `Result of ${calls[0]?.name}`,
  }[kind];
  const message = (each) => [
    words(SPEAKERS[each.role] ?? each.role, each.text),
    each.calls.map(called),
    each.images.map((hash) => h("small", `Image ${hash.slice(0, 12)}`)),
  ];
  return h(
    "li",
    h("strong", title + (PURPOSES[purpose] ?? "")),
    note && pill(capital(note), "warn"),
    h("small", `${clock(time, true)}, ${plain(track)}`),
    folded("System prompt", system),
    tools?.length > 0 && folded("Tools", JSON.stringify(tools, null, 2)),
    messages.map(message),
    folded("Reasoning", reasoning),
    text && h("p.said.verbatim", text),
    kind === "reply" && calls.map(called),
  );
}

export async function showTranscript(as, id, first) {
  const pages = [first];
  while (pages.at(-1).more && pages.length < PAGES)
    pages.push(await read("run.transcript", as, { id, after: pages.at(-1).cursor }));
  const { more, unreadable } = pages.at(-1);
  ask({
    title: `Transcript of run ${id}`,
    wide: true,
    content: [
      h("p.soft", "Each request shows only what is new in it."),
      h("ol.trail.transcript", pages.flatMap((page) => page.steps).map(step)),
      unreadable > 0 && h("p.bad-text", `${unreadable} of its entries are being pruned, or are damaged.`),
      more &&
        h(
          "p.soft",
          "The rest is too long for a page. In a terminal on the node, run ",
          h("code", `holon-node runs show ${id} --transcript`),
        ),
    ],
  });
}
