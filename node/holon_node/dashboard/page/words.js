// Numbers, times and names, as a person would say them.

import { now } from "./node.js";

const UNITS = [
  [86400, "d"],
  [3600, "h"],
  [60, "min"],
  [1, "s"],
];
const PERMISSIONS = {
  message: "Send messages",
  task: "Offer tasks",
  introduce: "Introduce others",
  evidence: "Share opinions",
  observe: "See present and past readings",
  stop: "Stop outputs",
};

export const permissions = Object.keys(PERMISSIONS);
export const plain = (name) => String(name).replace(/[_.]/g, " ");
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const count = (number, thing) => `${number.toLocaleString()} ${thing}${number === 1 ? "" : "s"}`;
export const percent = (share) => `${Math.round(share * 100)}\u00a0%`;
export const number = (value) =>
  value.toLocaleString([], { maximumFractionDigits: Math.abs(value) < 10 ? 2 : 1 });

export function permission(name) {
  const [kind, domain] = name.split(":");
  if (kind === "stream") return `Follow the stream ${name.slice(kind.length + 1)}`;
  return `${PERMISSIONS[kind] ?? capital(kind)}${domain ? ` in ${domain}` : ""}`;
}

export function span(seconds) {
  if (seconds > 0 && seconds < 1) return `${Math.ceil(seconds * 1000)} ms`;
  const whole = Math.round(seconds);
  const at = UNITS.findIndex(([size]) => whole >= size);
  if (at < 0) return "0 s";
  const [[size, unit], [smaller, next] = []] = UNITS.slice(at);
  const rest = smaller && whole < 10 * size ? Math.floor((whole % size) / smaller) : 0;
  return `${Math.floor(whole / size)} ${unit}${rest ? ` ${rest} ${next}` : ""}`;
}

export function age(seconds) {
  if (seconds < 5) return "just now";
  const [size, unit] = UNITS.find(([each]) => seconds >= each);
  return `${Math.floor(seconds / size)} ${unit} ago`;
}

export const ago = (time) => age((now() - Date.parse(time)) / 1000);

export function countdown(seconds) {
  const whole = Math.max(0, Math.ceil(seconds));
  return whole >= 3600 ? span(whole) : `${Math.floor(whole / 60)}:${String(whole % 60).padStart(2, "0")}`;
}

export function clock(time, withSeconds = false) {
  return new Date(time).toLocaleTimeString([], {
    hour: "numeric",
    minute: "2-digit",
    second: withSeconds ? "2-digit" : undefined,
  });
}

export function day(time) {
  const date = new Date(time);
  const today = new Date(now());
  if (date.toDateString() === today.toDateString()) return "Today";
  const year = date.getFullYear() === today.getFullYear() ? undefined : "numeric";
  return date.toLocaleDateString([], { weekday: "short", day: "numeric", month: "short", year });
}

export const moment = (time) => `${day(time)}, ${clock(time)}`;

export function size(bytes) {
  const [shift, unit] = [
    [30, "GiB"],
    [20, "MiB"],
    [10, "KiB"],
  ].find(([each]) => bytes >= 2 ** each) ?? [0, "B"];
  return `${number(bytes / 2 ** shift)} ${unit}`;
}
