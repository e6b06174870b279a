// What surrounds every page: the way between pages, the account, stop-all, and the banner.

import { ask, choice } from "./dialogs.js";
import { h } from "./dom.js";
import { icon } from "./icons.js";
import { logOut, may, session } from "./node.js";
import { stopAll } from "./pages/stopping.js";
import { to } from "./route.js";
import { avatar, button, withCode } from "./widgets.js";
import { age, capital } from "./words.js";

const PAGES = ["overview", "charts", "controls", "inbox", "network", "arrangement", "history"];
const PAGES_IN_BAR = 4; // on a phone, with the first surface. The others are under More
const ROLES = { view: "can look", operate: "can operate", own: "owner" };

export function applyTheme(theme = localStorage.theme ?? "auto") {
  document.documentElement.dataset.theme = localStorage.theme = theme;
}

export const waitingCount = () => session.me.holons.reduce((sum, each) => sum + each.waiting, 0);

function account() {
  const themes = [
    ["auto", "Like this device"],
    ["light", "Light"],
    ["dark", "Dark"],
  ];
  ask({
    title: `${session.me.name} · ${ROLES[session.me.role]}`,
    content: [
      h(
        "div",
        { onchange: (event) => applyTheme(event.target.value) },
        choice("theme", "Appearance", themes, localStorage.theme),
      ),
      h(
        "p.soft",
        withCode("To let somebody else in, run `holon-node web --as NAME --role view` on the node."),
      ),
      h("p", button("Log out", logOut)),
    ],
  });
}

function destinations(where) {
  const pages = PAGES.map((page, place) => ({
    label: capital(page),
    target: { page },
    isHere: where.page === page,
    isInBar: place < PAGES_IN_BAR,
  }));
  const surfaces = session.me.surfaces.map(({ title, holon, name }, place) => ({
    label: title,
    target: { page: "surface", as: holon, name },
    isHere: where.page === "surface" && where.as === holon && where.name === name,
    isInBar: place === 0,
  }));
  return [...pages, ...surfaces];
}

function more(rest) {
  const row = ({ label, target }) =>
    h("li", h("a.row", { href: to(target), onclick: () => dialog.close() }, icon(target.page), label));
  const dialog = ask({ title: "More pages", content: h("ul.rows", rest.map(row)) });
}

function navigation(where) {
  const all = destinations(where);
  const rest = all.filter((each) => !each.isInBar);
  const link = ({ label, target, isHere, isInBar }) => {
    const badge = target.page === "inbox" && waitingCount();
    return h(
      "a",
      { href: to(target), "aria-current": isHere && "page", class: !isInBar && "under-more" },
      icon(target.page),
      h("span.label", label),
      badge > 0 && h("span.badge", { "aria-label": `${badge} waiting` }, badge > 99 ? "99+" : badge),
    );
  };
  return h(
    "nav.pages",
    { "aria-label": "Pages" },
    all.map(link),
    h(
      "button.more-pages",
      { onclick: () => more(rest), "aria-current": rest.some((each) => each.isHere) && "true" },
      icon("more"),
      h("span.label", "More"),
    ),
  );
}

export function shell(where, lostForS, content) {
  const { name, role } = session.me;
  const isLost = lostForS !== null;
  return [
    h("button.skip", { onclick: () => document.querySelector("main").focus() }, "Skip to the page"),
    h(
      "header.rail",
      h("a.brand", { href: "#/overview" }, h("img", { src: "/icon.svg", alt: "" }), "holon"),
      navigation(where),
      may("operate") && h("button.danger.stop", { onclick: stopAll }, icon("stop"), "Stop all"),
      h(
        "button.account",
        { onclick: account },
        h("span.unseen", `Account of ${name} ${ROLES[role]}`),
        avatar(name),
        h("span.who", { "aria-hidden": "true" }, h("strong", name), " ", h("small", ROLES[role])),
      ),
    ),
    h(
      ".stage",
      isLost &&
        h(
          ".lost",
          { role: "alert" },
          h("strong", "This page has lost the node."),
          " What you see may no longer be true. Trying again… ",
          h("span", { "aria-hidden": "true" }, `Last heard ${age(lostForS)}.`),
        ),
      h("main", { tabindex: -1, "data-key": where.page, class: isLost && "stale" }, content),
    ),
  ];
}

export function welcome(title, ...advice) {
  return h(
    "main.welcome",
    h("img", { src: "/icon.svg", alt: "" }),
    h("h1", title),
    advice.map((each) => h("p.soft", withCode(each))),
  );
}
