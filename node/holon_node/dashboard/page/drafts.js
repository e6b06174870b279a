// Keeps what a person has typed until it is sent, through redraws, changes of page and reloads.
//
// A form takes part by having `data-draft`, with a key that says what it is about. Each of its named fields is
// saved as it changes, and filled in again whenever it enters the page. Drafts end with the tab or the login.

const NOT_KEPT = ["password", "file", "hidden"];

const drafts = new Map(Object.entries(JSON.parse(sessionStorage.drafts ?? "{}")));
let isRestoring = false;
let hasEnded = false;

/** For when the login ends. What is still under way must not store them again, for the tab's next person. */
export function endDrafts() {
  hasEnded = true;
  drafts.clear();
  sessionStorage.clear();
}

function store() {
  if (hasEnded) return drafts.clear();
  try {
    sessionStorage.drafts = JSON.stringify(Object.fromEntries(drafts));
  } catch {
    // Beyond the browser's quota, drafts still last until a reload.
  }
}

const keyOf = (field) => field.closest("[data-draft]")?.dataset.draft;
const isKept = (field) => field.matches("input[name], textarea[name], select[name]") && !NOT_KEPT.includes(field.type);
const nameOf = (field) => (field.type === "checkbox" ? `${field.name} ${field.value}` : field.name);
const valueOf = (field) => (field.type === "checkbox" ? field.checked : field.value);
const isAsDrawn = (field) =>
  ["checkbox", "radio"].includes(field.type)
    ? field.checked === field.defaultChecked
    : field.value === field.defaultValue;

/** Called on each `input`. Call it too after setting a field's value from code. */
export function keep(field) {
  const key = keyOf(field);
  if (!key || !isKept(field) || isRestoring) return;
  const draft = { ...drafts.get(key), [nameOf(field)]: valueOf(field) };
  if (isAsDrawn(field)) delete draft[nameOf(field)];
  setDraft(key, draft);
}

export const hasDraft = (key) => drafts.has(key);

/** For a page whose draft is more than the fields of a form. It is any object that JSON can hold. */
export const draftOf = (key) => drafts.get(key) ?? {};

export function setDraft(key, draft) {
  if (Object.keys(draft).length) drafts.set(key, draft);
  else drafts.delete(key);
  store();
}

export function forgetDraft(key) {
  drafts.delete(key);
  store();
}

/**
 * For a form that stays on the page. Call this as it is sent, and what it returns once that has succeeded.
 * That resets the fields, but none that the person has changed in between.
 */
export function sending(form) {
  const key = form.dataset.draft;
  const sent = { ...drafts.get(key) };
  return () => {
    const left = Object.entries(drafts.get(key) ?? {}).filter(([name, value]) => sent[name] !== value);
    if (left.length) drafts.set(key, Object.fromEntries(left));
    else drafts.delete(key);
    store();
    // The form may have left the page and come back as another element.
    for (const each of document.forms) if (each.dataset.draft === key) resetExcept(each, drafts.get(key) ?? {});
  };
}

function resetExcept(form, draft) {
  for (const field of form.elements) {
    if (!isKept(field) || Object.hasOwn(draft, nameOf(field))) continue;
    if (["checkbox", "radio"].includes(field.type)) field.checked = field.defaultChecked;
    else if (field.options) for (const each of field.options) each.selected = each.defaultSelected;
    else field.value = field.defaultValue;
  }
}

function restore(field) {
  const draft = drafts.get(keyOf(field)) ?? {};
  if (!field.isConnected || !isKept(field) || !Object.hasOwn(draft, nameOf(field))) return;
  const value = draft[nameOf(field)];
  if (field.type === "radio") {
    if (field.value !== value || field.checked) return;
    field.checked = true;
  } else if (valueOf(field) === value) return;
  else field[field.type === "checkbox" ? "checked" : "value"] = value;
  isRestoring = true;
  field.dispatchEvent(new Event("input", { bubbles: true })); // other fields may depend on this one
  isRestoring = false;
}

addEventListener("input", (event) => keep(event.target), true);

new MutationObserver((changes) => {
  const added = changes.flatMap((each) => [...each.addedNodes]).filter((each) => each instanceof Element);
  for (const element of added) [element, ...element.querySelectorAll("[name]")].forEach(restore);
}).observe(document.body, { childList: true, subtree: true });
