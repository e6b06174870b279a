// The way of every edit of a configuration: the node checks it, the difference is shown, and only then is it
// applied.

import { toast } from "../actions.js";
import { ask } from "../dialogs.js";
import { draw, h, withCode } from "../dom.js";
import { call } from "../node.js";
import { areSame, differences } from "./difference.js";

const CHECK = "Check and compare";

export const findingText = ({ key, text }) => withCode(key ? `${key}: ${text}` : text);

export function comparison({ before, after, findings }) {
  const warning = (each) => h("p.finding.warn", findingText(each));
  return h(
    ".comparison",
    { tabindex: 0, role: "group", "aria-label": "What changes" },
    findings.map(warning),
    differences(before, after),
  );
}

/** It is refused if anything has changed since `before`, so what is applied is what was compared. */
export async function apply(as, { before, after }) {
  const { warnings } = await call("apply", as, {
    ...after,
    replacing: before.text,
    replacing_files: before.files,
  });
  toast("The configuration is in force.");
  // The comparison has shown those that name the file.
  for (const each of warnings) if (!each.startsWith("holon.toml")) toast(each, "warn");
}

/** `check` resolves to what the node made of the edit, or to nothing if it has shown what is in the way. */
export function askAndReview(as, { title, key, content, check, startAfresh }) {
  const [editing, review] = [h(".editing", content), h(".review")];
  let reviewed = null;

  function show(checked) {
    reviewed = checked;
    editing.hidden = !!checked;
    const verb = dialog.querySelector(".buttons .primary");
    const goBack = () => {
      show(null);
      verb.focus();
    };
    draw(
      review,
      checked && [
        h(
          ".tile-top",
          h("p", "It is valid. This is what changes:"),
          h("button.small", { type: "button", onclick: goBack }, "Back to editing"),
        ),
        comparison(checked),
      ],
    );
    draw(verb, checked ? "Apply" : CHECK);
    // A second Enter must not find the button, which now applies. A second click finds it settling.
    review.querySelector(".comparison")?.focus();
  }

  async function submit() {
    if (reviewed) {
      try {
        return await apply(as, reviewed);
      } catch (error) {
        if (error.isLost) throw error;
        show(null);
        if (!(await check())) return true;
        throw new Error(`${error.message} Nothing was applied, and your edits are still here.`);
      }
    }
    const checked = await check();
    if (checked && areSame(checked.before, checked.after)) throw new Error("Nothing has been changed.");
    show(checked);
    return true;
  }

  const dialog = ask({ title, key, wide: true, content: [editing, review], verb: CHECK, submit });
  dialog.addEventListener("reset", () => {
    show(null);
    queueMicrotask(startAfresh); // once the form has been reset
  });
  return dialog;
}
