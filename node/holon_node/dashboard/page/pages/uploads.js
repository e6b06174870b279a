// Choosing files to send. Each goes to the node as soon as it is chosen, and the node keeps it for a day.
// So a form holds only the ids of its files, and those outlast a redraw, an error and a reload.

import { draw, h } from "../dom.js";
import { draftOf, setDraft } from "../drafts.js";
import { icon } from "../icons.js";
import { newKey, read, view } from "../node.js";
import { redraw } from "../route.js";
import { meter } from "../widgets.js";
import { percent, size } from "../words.js";
import { sha256 } from "./sha256.js";

const MOST_FILES = 32;
const PART_BYTES = 512 * 1024;
const HASHING_SHARE = 0.1; // of the progress bar

const uploads = draftOf("uploads"); // by id: { as, name, size, hash, isKept, share, problem }
const sources = new Map(); // by id: the browser's File, which a reload loses
const running = new Map();
const complaints = new Map(); // by form
let queue = Promise.resolve();

for (const each of Object.values(uploads)) if (!each.isKept) each.problem = "Remove it, and choose it again.";

export const chosen = (form) => draftOf(`files ${form}`).ids ?? [];

export function setChosen(form, ids) {
  setDraft(`files ${form}`, ids.length ? { ids } : {});
  complaints.delete(form);
}

function changed() {
  setDraft("uploads", uploads);
  for (const list of document.querySelectorAll("dialog [data-files]")) draw(list, rowsOf(list.dataset.files));
  redraw();
}

export function discard(ids) {
  for (const id of ids) {
    delete uploads[id];
    sources.delete(id);
  }
  setDraft("uploads", uploads);
}

async function partAt(file, offset) {
  try {
    return new Uint8Array(await file.slice(offset, offset + PART_BYTES).arrayBuffer());
  } catch {
    throw new Error("It cannot be read, or has changed. Remove it, and choose it again.");
  }
}

function inBase64(bytes) {
  const pieces = [];
  for (let at = 0; at < bytes.length; at += 8192)
    pieces.push(String.fromCharCode(...bytes.subarray(at, at + 8192)));
  return btoa(pieces.join(""));
}

async function transfer(id) {
  const [upload, source] = [uploads[id], sources.get(id)];
  const progress = (share) => {
    if (!uploads[id]) throw new Error("It was removed.");
    upload.share = share;
    changed();
  };
  async function* parts() {
    for (let offset = 0; offset < source.size; offset += PART_BYTES) {
      if (offset % (8 * PART_BYTES) === 0) progress((HASHING_SHARE * offset) / source.size);
      yield await partAt(source, offset);
    }
  }
  if (!upload.hash) {
    const problem = await view("room", upload.as, { size: upload.size });
    if (problem) throw new Error(`It cannot be sent: ${problem}.`);
    upload.hash = await sha256(parts());
  }
  // The node says how much it has, so a part may be repeated, and a broken upload goes on where it was.
  const put = (given) => read("attachment.upload", upload.as, { file: reference(upload), ...given });
  for (let offset = await put({}); offset < upload.size;) {
    progress(HASHING_SHARE + ((1 - HASHING_SHARE) * offset) / upload.size);
    offset = await put({ offset, base64: inBase64(await partAt(source, offset)) });
  }
  upload.isKept = true;
}

const reference = ({ name, size, hash }) => ({ name, size, hash });

/** One at a time, so that the page's other requests get their turn. */
function start(id) {
  if (running.has(id) || !sources.has(id) || uploads[id].isKept) return running.get(id);
  const upload = Object.assign(uploads[id], { problem: null });
  queue = queue
    .then(() => uploads[id] && transfer(id))
    .catch((error) => (upload.problem = `${error.message} ${error.isLost ? "" : (error.fix ?? "")}`.trim()))
    .finally(() => {
      running.delete(id);
      changed();
    });
  running.set(id, queue);
  changed();
  return queue;
}

/** The files as an operation takes them, once the node has them all. It tries a failed one again. */
export async function uploaded(ids) {
  const known = ids.filter((id) => uploads[id]);
  await Promise.all(known.map(start));
  const files = known.map((id) => uploads[id]).filter(Boolean);
  const failed = files.find((each) => !each.isKept);
  if (failed) throw new Error(`${failed.name} is not attached. ${failed.problem}`);
  return files.map(reference);
}

/** Calls `send` with a form's files, and forgets them if that succeeds. */
export async function withFiles(form, send) {
  const ids = chosen(form);
  const answer = await send(await uploaded(ids));
  discard(ids);
  setChosen(
    form,
    chosen(form).filter((id) => !ids.includes(id)),
  );
  return answer;
}

function choose(as, form, files) {
  const room = MOST_FILES - chosen(form).length;
  const ids = files.slice(0, room).map((file) => {
    const id = newKey();
    uploads[id] = { as, name: file.name, size: file.size, share: 0 };
    sources.set(id, file);
    return id;
  });
  setChosen(form, [...chosen(form), ...ids]);
  if (files.length > room)
    complaints.set(form, `At most ${MOST_FILES} files go together, so ${files.length - room} were left out.`);
  ids.forEach(start);
  changed();
}

/** One chosen file, with how far it has come. */
export function uploadRow(id, remove) {
  if (!uploads[id]) return null;
  const { name, size: bytes, isKept, share, problem } = uploads[id];
  const state = problem
    ? h("small.bad-text", { role: "alert" }, problem)
    : h("small", size(bytes), !isKept && ` · ${percent(share)}`);
  const tool = (label, onclick) =>
    h("button.small", { type: "button", "aria-label": `${label}: ${name}`, onclick }, label);
  return h(
    "li.upload",
    { "data-key": id },
    h(".grow", h("span", name), state, !isKept && !problem && meter(share, `${name}: ${percent(share)}`)),
    remove && problem && sources.has(id) && tool("Retry", () => start(id)),
    remove && tool("Remove", remove),
  );
}

function rowsOf(form) {
  const remove = (id) => () => {
    discard([id]);
    setChosen(
      form,
      chosen(form).filter((each) => each !== id),
    );
    changed();
  };
  return [
    chosen(form).map((id) => uploadRow(id, remove(id))),
    complaints.has(form) && h("li.bad-text", complaints.get(form)),
  ];
}

export const chosenList = (form) => h("ul.uploads", { "data-files": form }, rowsOf(form));

export function attachButton(as, form, { isCompact } = {}) {
  const onchange = (_, input) => {
    choose(as, form, [...input.files]);
    input.value = ""; // so that the same file can be chosen again
  };
  return h(
    "label.button.attach",
    icon("file"),
    h("span", { class: isCompact && "unseen" }, "Attach files"),
    h("input.unseen", { type: "file", multiple: true, onchange }),
  );
}

export const fileField = (as, form) => h(".file-field", chosenList(form), attachButton(as, form));
