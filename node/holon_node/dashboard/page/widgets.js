// The pieces that pages share.

import { act } from "./actions.js";
import { h, withCode } from "./dom.js";
import { icon } from "./icons.js";
import { to } from "./route.js";
import { capital, count, plain } from "./words.js";

export const pill = (text, tone) => h("span.pill", { class: tone }, text);
export const avatar = (name) => h("span.avatar", { "aria-hidden": "true" }, [...name][0]?.toUpperCase());
export const empty = (title, advice) => h(".empty", h("h3", title), h("p", withCode(advice)));
export const section = (title, ...content) =>
  h("section.block", { "data-key": title }, h("h2", title), content);
export const back = (where, label) => h("a.back", { href: to(where) }, icon("back"), label);

export { withCode };

export function heading(title, subtitle, ...tools) {
  return h("header.heading", h("div", h("h1", title), subtitle && h("p.soft", subtitle)), h(".tools", tools));
}

/** Runs `work`, and says so if it fails. */
export function button(label, work, style = "") {
  return h("button", { type: "button", class: style, onclick: (_, element) => act(element, work) }, label);
}

export function chips(label, options) {
  const chip = ({ text, where, isChosen, badge }) =>
    h(
      "a.chip",
      { href: to(where), "aria-current": isChosen && "true" },
      text,
      badge > 0 && h("span.badge", badge),
    );
  return options.length > 1 && h("nav.chips", { "aria-label": label }, options.map(chip));
}

export function holonChips(page, holons, chosen, badge = () => 0) {
  return chips(
    "Holon",
    holons.map((each) => ({
      text: each.name,
      where: { page, as: each.id },
      isChosen: each.id === chosen,
      badge: badge(each),
    })),
  );
}

export function meter(share, label, tone) {
  const width = `${100 * Math.min(1, Math.max(0, share))}%`;
  return h(".meter", { role: "img", "aria-label": label, class: tone }, h("span", { style: { width } }));
}

/** Pairs of a label and a value. Those with no value are left out. */
export function facts(pairs) {
  const given = pairs.filter(([, value]) => value != null && value !== "" && value !== false);
  return (
    given.length > 0 &&
    h(
      "dl.facts",
      given.map(([label, value]) => [h("dt", label), h("dd", value)]),
    )
  );
}

export function save(name, ...parts) {
  const href = URL.createObjectURL(new Blob(parts, { type: "application/octet-stream" }));
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

const SHOWN = { characters: 20_000, entries: 100, depth: 5 };

function cutNotice(more, value) {
  const whole = () =>
    typeof value === "string" ? save("text.txt", value) : save("data.json", JSON.stringify(value, null, 2));
  return h("span.cut", h("small", `… and ${more}. `), button("Save it all", whole, "small"));
}

/** Any JSON, without its punctuation. What is too long to show is marked as cut, and can be saved. */
export function data(value, depth = 0) {
  if (value == null) return null;
  if (typeof value === "boolean") return value ? "yes" : "no";
  if (typeof value !== "object" || depth > SHOWN.depth) {
    const text = typeof value === "string" ? value : JSON.stringify(value);
    const more = text.length - SHOWN.characters;
    return [
      h("span.said", text.slice(0, SHOWN.characters).toWellFormed()),
      more > 0 && cutNotice(count(more, "more character"), value),
    ];
  }
  const all = Object.entries(value);
  const entries = all.slice(0, SHOWN.entries);
  const cut = all.length > entries.length && cutNotice(count(all.length - entries.length, "more item"), value);
  if (!entries.length) return null;
  const items = () => entries.map(([, each]) => h("li", data(each, depth + 1)));
  const pairs = () => entries.map(([key, each]) => [capital(plain(key)), data(each, depth + 1)]);
  return [Array.isArray(value) ? h("ul.values", items()) : facts(pairs()), cut];
}

export function charter({ purpose, domains, accountabilities }) {
  return [
    h("p.purpose", purpose || "No purpose is given."),
    domains.length > 0 &&
      h(
        "p.pills",
        domains.map((each) => pill(each)),
      ),
    accountabilities.length > 0 &&
      h(
        "ul.duties",
        accountabilities.map((each) => h("li", each)),
      ),
  ];
}
