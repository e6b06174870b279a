// An event in one sentence. A key may be missing, since the node leaves out what a login may not see.

import { capital, number, plain, span } from "./words.js";

const state = (value) => (typeof value === "number" ? `to ${value} %` : value);
const task = (theirs, ours) => (data, isTheirs) =>
  isTheirs ? `${data.name} ${theirs}` : `${ours} ${data.name}`;
const aTask = (data) => `a task${data.domain ? ` in ${data.domain}` : ""}`;
const ACTS = {
  "outputs.on": "switch on",
  "outputs.off": "switch off",
  "outputs.set": "move",
  "outputs.auto": "hand back",
  "group.pause": "pause",
  "group.resume": "resume",
  stop_all: "stop everything",
  apply: "change the configuration",
};

const SENTENCES = {
  "sensor.reading": (d) => `${capital(plain(d.sensor))} read ${number(d.value)} ${d.unit ?? ""}`,
  "sensor.fault": (d) => `The sensor ${d.sensor} failed`,
  "sensor.recovered": (d) => `The sensor ${d.sensor} works again`,
  "output.on": (d) => `${capital(plain(d.output))} switched ${state(d.state)} for ${span(d.seconds)}`,
  "output.ready": (d) => `${capital(plain(d.output))} is within reach`,
  "output.off": (d) =>
    `${capital(plain(d.output))} returned to rest${d.seconds ? ` after ${span(d.seconds)}` : ""}`,
  "message.sent": (d) => `Wrote to ${d.name}`,
  "message.received": (d) => `${d.name} wrote`,
  "message.refused": (d) => `${d.name} refused a message`,
  "task.offered": (d, isTheirs) =>
    isTheirs ? `${d.name} offered ${aTask(d)}` : `Offered ${d.name} ${aTask(d)}`,
  "task.countered": task("suggested other terms", "Suggested other terms to"),
  "task.accepted": task("accepted the task", "Accepted the task from"),
  "task.rejected": task("turned the task down", "Turned down the task from"),
  "task.progress": task("reported progress", "Reported progress to"),
  "task.asked": task("asked a question", "Put a question to"),
  "task.input": task("added something", "Sent more to"),
  "task.completed": task("completed the task", "Completed the task for"),
  "task.failed": task("could not do the task", "Could not do the task for"),
  "task.cancel_requested": task("asked to cancel", "Asked to cancel the task with"),
  "task.rated": (d, isTheirs) =>
    isTheirs ? `${d.name} gave a ${d.verdict} verdict` : `Gave ${d.name} a ${d.verdict} verdict`,
  "connection.established": (d) => `Connected with ${d.name}`,
  "connection.requested": (d) => `${d.name} asked to connect`,
  "connection.invited": () => "Made a ticket",
  "run.started": (d) => `The group ${d.group} started a run`,
  "run.progressed": (d) => `The group ${d.group} finished its track ${d.track}`,
  "run.waiting": (d) => `The group ${d.group} waited at ${d.track}`,
  "run.completed": (d) => `The group ${d.group} completed its run`,
  "run.failed": (d) => `A run of ${d.group} failed`,
  "run.skipped": (d) => `The group ${d.group} passed over events`,
  "holon.created": (d) => `${d.name} was created`,
  "config.changed": () => "The configuration was changed",
  "web.acted": (d) => `${d.name} asked to ${ACTS[d.operation] ?? plain(d.operation)} ${d.subject ?? ""}`,
  "web.invited": () => "A login link was made",
  "web.logged_in": () => "Logged in to the dashboard",
  "web.revoked": () => "A login was ended",
  "surface.acted": (d) => `${d.name} used “${plain(d.function)}” on the surface ${d.surface}`,
};

export function headline({ type, data, source }) {
  if (Object.hasOwn(SENTENCES, type)) return SENTENCES[type](data, source === data.peer);
  const subject = data.output ?? data.group ?? data.holder ?? data.name;
  return capital(plain(type)) + (typeof subject === "string" ? `: ${subject}` : "");
}

/** What somebody said in it, if anything. */
export function said({ type, data }) {
  if (type === "run.waiting") return "";
  return [data.goal, data.text, data.result?.text ?? data.result]
    .filter((each) => each && typeof each === "string")
    .join(" · ");
}
