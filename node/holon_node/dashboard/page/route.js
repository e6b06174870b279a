// Where the page is, as #/PAGE?KEY=VALUE, and asking for it to be loaded or drawn again.

export function route() {
  const [, page = "", query = ""] = /^#\/([a-z]*)\??(.*)$/.exec(location.hash) ?? [];
  return { ...Object.fromEntries(new URLSearchParams(query)), page: page || "overview" };
}

export function to({ page, ...rest }) {
  const query = new URLSearchParams(Object.entries(rest).filter(([, value]) => value)).toString();
  return `#/${page}${query && `?${query}`}`;
}

export const go = (where) => location.assign(to(where));
/** Resolves once the page has been drawn from fresh data. */
export const reload = () => new Promise((detail) => dispatchEvent(new CustomEvent("reload", { detail })));
export const redraw = () => dispatchEvent(new Event("redraw"));
