// One task: its terms, its steps, who holds its parts, and the moves that are open to us.

import { h } from "../dom.js";
import { maySpeakAs, session, view } from "../node.js";
import { to } from "../route.js";
import { back, button, data, facts, heading, pill, section } from "../widgets.js";
import { capital, moment } from "../words.js";
import { deliveryNote, deliveryWords, standing, whyRefused } from "./delivery.js";
import { files } from "./files.js";
import { moves, yesOrNo } from "./moves.js";

// After "You", or after the peer's name.
const DEEDS = {
  "task.offered": "offered",
  "task.countered": "suggested other terms",
  "task.accepted": "accepted",
  "task.rejected": "turned the task down",
  "task.progress": "reported progress",
  "task.asked": "asked",
  "task.input": "replied",
  "task.completed": "completed the task",
  "task.failed": "gave up",
  "task.cancel_requested": "asked to cancel",
  "task.verdict_answered": "answered the verdict",
};
const HAPPENINGS = {
  "task.cancelled": "The task was cancelled",
  "task.withdrawn": "The offer was withdrawn",
  "task.expired": "The offer expired",
  "task.overdue": "The deadline passed",
  "task.reconciled": "The other side's record corrected this one",
};
const PART_STATES = {
  seeking: ["Looking for somebody", "warn"],
  returned: ["Taken back", "bad"],
  overdue: ["Overdue", "bad"],
};

const isAboutParts = ({ type, data }) => type === "task.progress" && Array.isArray(data.data?.holders);

function headline(event, { name, side }) {
  const { type, data } = event;
  const isOurs = data.by === side;
  const who = isOurs ? "You" : name;
  if (type === "task.rejected" && data.reason)
    return `${isOurs ? "Your" : `${name}'s`} node refused the offer`;
  if (type === "task.rated") return `${who} gave a ${data.verdict} verdict`;
  if (isAboutParts(event)) return `${who} reported who holds the parts`;
  return DEEDS[type] ? `${who} ${DEEDS[type]}` : (HAPPENINGS[type] ?? capital(type.slice(5)));
}

const terms = ({ deadline, price, stake }) => [
  ["Due", deadline ? moment(deadline) : "No deadline"],
  ["Price", price.toLocaleString()],
  ["Stake", stake.toLocaleString()],
];

function step(as, { task, files: states }, { event, delivery }) {
  const said = event.data;
  const text = said.reason ? `${capital(refusal(said, task))}.` : said.text;
  // The terms beside the steps have the present input and the result, which can be long.
  const input = JSON.stringify(said.input ?? null) !== JSON.stringify(task.input) && data(said.input);
  return h(
    "li",
    { "data-key": event.seq },
    h("strong", headline(event, task)),
    h("small", moment(event.time)),
    h(
      ".move",
      said.goal && [h("p", data(said.goal)), facts([...terms(said), ["Input", input]])],
      text && h(said.goal ? "blockquote" : "p", data(text)),
      said.data != null && !isAboutParts(event) && h(".beside", data(said.data)),
      files(as, said.files, states),
      said.provisional && h("small", `By this node's clock. ${task.name} has not confirmed it.`),
      delivery && h("small", deliveryNote(delivery)),
    ),
  );
}

const refusal = ({ reason, text, by }, { side }) =>
  reason === "expired" ? "it arrived too late" : whyRefused(reason, text, by === side);

function steps(as, loaded, where) {
  const page = (label, before) => h("a.button", { href: to({ ...where, before }) }, label);
  return h(
    ".card.padded",
    loaded.earlier && h(".tools", page("Earlier steps", loaded.earlier)),
    loaded.task.pruned && !loaded.earlier && h("p.soft", "Older steps are no longer kept."),
    h(
      "ol.trail.moves",
      loaded.steps.map((each) => step(as, loaded, each)),
    ),
    where.before && h(".tools", page("Latest steps")),
  );
}

function parts({ source, holders }, task) {
  const part = ({ level, name, role, goal, state, note, reported }) =>
    h(
      "li.row.holder",
      { style: { "--level": Math.min(level - 1, 4) } },
      h(
        ".grow",
        h("strong", name ?? "Nobody yet"),
        ` · ${role}`,
        goal && h("small.clamp", goal),
        note && h("small", capital(note)),
        reported && source === "own" && h("small", "As its team last reported"),
      ),
      pill(...(PART_STATES[state] ?? standing({ state }))),
    );
  const none =
    source === "untold"
      ? `${task.name} is a team, and has not told you who holds which part.`
      : "No part has been handed out.";
  return section(
    "Who holds which part",
    h(
      "ul.card.rows",
      holders.length ? holders.map(part) : h("li.row.soft", none),
      source === "reported" && h("li.row", h("small", `As ${task.name} last reported it.`)),
    ),
  );
}

function callout(as, { task, row, files: states }) {
  const { counter, question, name } = task;
  const isTheirs = task.side === "requester";
  const box = (title, ...content) => h(".suggestion", { "data-key": title }, h("h3", title), content);
  return [
    row.undelivered && box(standing(row)[0], h("p", `${deliveryWords(row.undelivered.delivery)}.`)),
    counter &&
      task.state === "countered" &&
      box(
        isTheirs ? `${name} suggests instead` : "You suggested instead",
        h("p.purpose.said", counter.goal),
        facts([...terms(counter), ["Input", data(counter.input)], ["Note", data(counter.text || null)]]),
      ),
    question &&
      box(
        isTheirs ? `${name} asks` : "You asked",
        h("p", data(question.text)),
        question.data != null && h(".beside", data(question.data)),
        files(as, question.files, states),
      ),
  ];
}

function outcome(as, { task, row, files: states }) {
  const whose = (side) => (side === task.side ? "Your" : `${task.name}'s`);
  const why = row.refusal ? capital(whyRefused(row.refusal, task.text, task.side === "worker")) : task.text;
  return [
    ["Result", data(task.result === "" ? null : task.result)],
    ["Result's files", files(as, task.result_files, states)],
    ["Not as asked", task.result_error],
    [task.state === "completed" ? "Note" : "Why", data(why || null)],
    ...task.verdicts.flatMap(({ by, verdict, why, answer }) => [
      [`${whose(by)} verdict`, why ? `${capital(verdict)}: ${why}` : capital(verdict)],
      [`${whose(by === "worker" ? "requester" : "worker")} answer`, answer],
    ]),
  ];
}

export const leaveUnrated = (as, { id, last_event: through }) =>
  button("Leave unrated", () => view("mark_seen", as, { id, through, unrated: true }));

export function thread(as, loaded, where) {
  const { task, row, files: states } = loaded;
  const tools = [
    row.waits === "approval" ? yesOrNo(as, task) : moves(as, task),
    row.waits === "result" && as === session.me.id && leaveUnrated(as, row),
  ];
  const steady = `${task.id} ${row.offered} ${task.state} ${task.can}`;
  return [
    back({ page: "inbox", as }, "Inbox"),
    heading(`Task ${task.side === "worker" ? "from" : "to"} ${task.name}`, null, pill(...standing(row))),
    h(
      ".columns",
      h(
        "div",
        section(
          "Terms",
          h(
            ".card.padded",
            h("p.purpose.said", task.goal),
            facts([
              ["Kind of work", task.domain],
              ...terms(task),
              ["Input", data(task.input)],
              ["Files", files(as, task.files, states)],
              ["Result wanted", task.turn && data(task.result_schema)],
              ["Offer ends", task.expires && moment(task.expires)],
              ...outcome(as, loaded),
            ]),
            callout(as, loaded),
            maySpeakAs(as) && h(".tools", { "data-steady": steady }, tools),
          ),
        ),
        loaded.parts && parts(loaded.parts, task),
      ),
      section("So far", steps(as, loaded, where)),
    ),
  ];
}
