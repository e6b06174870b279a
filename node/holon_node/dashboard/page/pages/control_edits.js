// The changes to a holon's controls that a person has typed and not yet saved.
//
// Each keeps the value that was on the screen when the typing began. The node saves it only over that value.

import { draftOf, setDraft } from "../drafts.js";
import { call, view } from "../node.js";
import { redraw, reload } from "../route.js";

const PAUSE_MS = 600; // in typing, after which the node is asked how it reads the value

export const isSame = (one, other) => JSON.stringify(one) === JSON.stringify(other);
export const writtenOf = (control) => (control.steps.length ? control.steps : control.value);

const known = new Map();

export function editsOf(holon) {
  if (!known.has(holon)) known.set(holon, new Edits(holon));
  return known.get(holon);
}

class Edits {
  #holon;
  #key;
  #remarks = new Map(); // by control: { typed, and its problem or its clean value }
  #versions = new Map();
  #timer = null;
  #saving = {}; // what is on its way to the node, by control

  constructor(holon) {
    this.#holon = holon;
    this.#key = `controls ${holon}`;
  }

  get #all() {
    return new Map(Object.entries(draftOf(this.#key)));
  }

  #put(name, edit) {
    const all = this.#all;
    if (edit) all.set(name, edit);
    else all.delete(name);
    setDraft(this.#key, Object.fromEntries(all));
    // A fault that saving found may have been between this value and another.
    for (const [other, { isOfSave }] of this.#remarks) if (isOfSave) this.#remarks.delete(other);
  }

  get names() {
    return [...this.#all.keys()];
  }

  /** { typed, seen }, or nothing. */
  of(name) {
    return this.#all.get(name);
  }

  /** What the node said about exactly what is typed now. */
  remark(name) {
    const remark = this.#remarks.get(name);
    return remark && isSame(remark.typed, this.of(name)?.typed) ? remark : {};
  }

  /** A field that was typed in no longer follows a redraw, so it is made anew whenever this changes. */
  drawingKey(control) {
    const { seen } = this.of(control.name) ?? { seen: writtenOf(control) };
    return JSON.stringify([this.#holon, control.name, this.#versions.get(control.name), seen]);
  }

  drawAnew(name) {
    this.#versions.set(name, (this.#versions.get(name) ?? 0) + 1);
    redraw();
  }

  type(control, typed, isAsWritten = isSame(typed, writtenOf(control))) {
    const { seen } = this.of(control.name) ?? { seen: writtenOf(control) };
    // The old value is a change too, once a new one is on its way.
    const isChange = !isAsWritten || Object.hasOwn(this.#saving, control.name);
    this.#put(control.name, isChange && { typed, seen });
    clearTimeout(this.#timer);
    // Saving checks again, and says so if the node does not answer.
    this.#timer = setTimeout(() => this.check().catch(() => null), PAUSE_MS);
    redraw();
  }

  drop(name) {
    this.#put(name, null);
    this.drawAnew(name);
  }

  keepOver(control) {
    this.#put(control.name, { ...this.of(control.name), seen: writtenOf(control) });
    this.#remarks.delete(control.name);
    redraw();
  }

  /** One field of each edit, by control. */
  each(field) {
    return Object.fromEntries([...this.#all].map(([name, edit]) => [name, edit[field]]));
  }

  /** Whether all of them can be read. */
  async check() {
    const changes = this.each("typed");
    if (!this.names.length) return false;
    const { values, problems } = await view("check_controls", this.#holon, { changes });
    for (const [name, value] of Object.entries(values)) {
      // Saving may have found a fault that reading alone does not.
      if (!this.remark(name).problem) this.#remarks.set(name, { typed: changes[name], value });
    }
    this.#note(changes, problems);
    return !Object.keys(problems).length;
  }

  #note(changes, problems, isOfSave = false) {
    for (const [name, problem] of Object.entries(problems))
      this.#remarks.set(name, { typed: changes[name], problem, isOfSave });
    redraw();
  }

  /** Resolves to the node's answer. What is typed meanwhile stays. */
  async save() {
    const changes = (this.#saving = this.each("typed"));
    try {
      const answer = await call("view.save_controls", this.#holon, { changes, seen: this.each("seen") });
      await reload(); // first, or a saved field would show its old value for a moment
      const typingIn = document.activeElement.id;
      for (const [name, value] of Object.entries(answer.saved)) {
        const edit = this.of(name);
        if (isSame(edit?.typed, changes[name])) this.drop(name);
        else if (edit) this.#put(name, { ...edit, seen: value });
      }
      this.#note(changes, answer.problems, true);
      document.getElementById(typingIn)?.focus({ preventScroll: true });
      return answer;
    } finally {
      this.#saving = {};
    }
  }
}
