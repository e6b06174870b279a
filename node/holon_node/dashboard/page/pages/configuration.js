// Editing a holon.toml: the node checks it, the difference is shown, and only then is it applied.

import { toast } from "../actions.js";
import { ask, field } from "../dialogs.js";
import { draw, h } from "../dom.js";
import { call } from "../node.js";
import { difference } from "./difference.js";

export async function editConfiguration(as) {
  const { text: before, files } = await call("config", as);
  const editor = field("text", "holon.toml", {
    lines: 20,
    value: before,
    spellcheck: "false",
    autocapitalize: "off",
    wrap: "off",
    class: "source",
  });
  const review = h(".review");
  let reviewed = null;

  const show = (form, text) => {
    reviewed = text;
    editor.hidden = text !== null;
    const goBack = h("button.small", { type: "button", onclick: () => show(form, null) }, "Back to editing");
    draw(
      review,
      text !== null && [
        h(".tile-top", h("p", "It is valid. This is what changes:"), goBack),
        difference(before, text),
      ],
    );
    draw(form.querySelector(".buttons .primary"), text === null ? "Check and compare" : "Apply");
  };

  ask({
    title: "Configuration",
    wide: true,
    content: [editor, review],
    verb: "Check and compare",
    async submit(_, __, form) {
      const text = form.elements.text.value;
      if (text === before.replaceAll("\r\n", "\n")) throw new Error("Nothing has been changed.");
      if (text !== reviewed) {
        await call("check", as, { text, files });
        show(form, text);
        return true;
      }
      await call("apply", as, { text, replacing: before });
      toast("The configuration is in force.");
    },
  });
}
