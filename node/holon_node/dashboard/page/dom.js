// Elements from values, and redrawing in place. Text only ever becomes a text node.

const SVG = new Set(["svg", "path", "circle", "line", "rect"]);
const EVENTS = ["click", "submit", "change", "input", "keydown", "pointermove", "pointerleave", "toggle"];
const NOT_DRAWN = new Set(["open", "aria-busy"]); // these follow what the person does
// These bidirectional controls in somebody's text would reverse the words that follow it.
const OVERRIDES = /[\u202a-\u202e\u2066-\u2069]/g;

/** h("a.button.quiet", { href, onclick }, children...). The attributes may be left out. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const element = SVG.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag || "div");
  const { class: more, style = {}, ...attributes } = rest[0]?.constructor === Object ? rest.shift() : {};
  if (more) classes.push(more);
  if (classes.length) element.setAttribute("class", classes.join(" "));
  for (const [name, value] of Object.entries(style)) element.style.setProperty(name, value);
  element.handlers = {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.handlers[name.slice(2)] = value;
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...nodes(rest));
  return element;
}

/** The node writes commands and names between backticks. */
export const withCode = (text) => text.split("`").map((part, place) => (place % 2 ? h("code", part) : part));

function nodes(children) {
  return children
    .flat(Infinity)
    .filter((child) => child != null && child !== false && child !== "")
    .map((child) => (child instanceof Node ? child : new Text(String(child).replace(OVERRIDES, "\ufffd"))));
}

for (const type of EVENTS) {
  const dispatch = (event) => {
    if (type === "submit") event.preventDefault();
    for (let at = event.target; at; at = event.bubbles ? at.parentNode : null) {
      at.handlers?.[type]?.(event, at);
    }
  };
  document.addEventListener(type, dispatch, true);
}

/** Changes only what differs, so that focus, selection, scrolling and half-typed text all stay. */
export function draw(parent, ...children) {
  const focused = document.activeElement;
  reconcile(parent, nodes(children));
  // Moving an element among its siblings takes the focus from it.
  if (focused !== document.activeElement && focused?.isConnected) focused.focus({ preventScroll: true });
}

function identity(node) {
  const key = node.dataset?.key ?? node.dataset?.draft ?? node.getAttribute?.("name");
  return `${node.nodeName} ${key ?? node.getAttribute?.("class") ?? ""}`;
}

function reconcile(parent, wanted) {
  const spare = new Map();
  for (const old of parent.childNodes) spare.set(identity(old), [...(spare.get(identity(old)) ?? []), old]);
  const kept = wanted.map((fresh) => {
    const old = spare.get(identity(fresh))?.shift();
    return old ? update(old, fresh) : fresh;
  });
  for (const unused of [...spare.values()].flat()) unused.remove();
  kept.forEach((node, place) => {
    if (parent.childNodes[place] !== node) parent.insertBefore(node, parent.childNodes[place] ?? null);
  });
}

function update(old, fresh) {
  if (old instanceof Text) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return old;
  }
  if (old.hasAttribute("data-own")) return old; // this element updates its own content
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (NOT_DRAWN.has(name) || value === old.getAttribute(name)) continue;
    if (name === "style") old.style.cssText = fresh.style.cssText;
    else if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  old.handlers = fresh.handlers;
  reconcile(old, [...fresh.childNodes]);
  return old;
}
