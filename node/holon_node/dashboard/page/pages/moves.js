// The forms with which a person offers a task, and makes each move in one.

import { toast } from "../actions.js";
import { ask, choice, field, menu } from "../dialogs.js";
import { draw, h } from "../dom.js";
import { draftOf, forgetDraft, hasDraft, keep, setDraft } from "../drafts.js";
import { call, newKey, view } from "../node.js";
import { go } from "../route.js";
import { button } from "../widgets.js";
import { moment } from "../words.js";
import { inputFrom, resultFields, resultFrom, skillFields } from "./skill.js";
import { fileField, withFiles } from "./uploads.js";

const SHOWN_PEERS = 6; // more go in a drop-down list
const TYPING_MS = 300;

function readDeadline(as, text) {
  const zone = Intl.DateTimeFormat().resolvedOptions().timeZone ?? "";
  return view("deadline", as, { text, zone, offset_minutes: -new Date().getTimezoneOffset() });
}

/** It says how the node reads what was typed, so that nobody agrees to a day that they did not mean. */
function dueField(as, before) {
  const hint = before ? `Now: ${moment(before)}.` : "Like 2 hours, tomorrow 9:00 or 5 Jan.";
  let typing;
  const oninput = (_, input) => {
    const text = input.value;
    const say = (words) => input.value === text && draw(input.nextElementSibling, words);
    const check = () =>
      readDeadline(as, text).then(
        ({ time }) => say(`Due: ${moment(time)}.`),
        () => say(hint),
      );
    clearTimeout(typing);
    if (text.trim()) typing = setTimeout(check, TYPING_MS);
    else say(hint);
  };
  return field("deadline", "Due in, or on", {
    placeholder: before ? "As before" : "No deadline",
    hint,
    oninput,
  });
}

function termFields(as, { goal = "", price = 0, stake = 0, deadline }) {
  // Text, which the node reads: an English browser's number field turns 1,5 into 15.
  const amount = (name, label, value) => field(name, label, { inputmode: "numeric", value });
  return [
    field("goal", "What is to be done", { lines: 2, value: goal, required: true }),
    dueField(as, deadline),
    h(".pair", amount("price", "Price", price), amount("stake", "Stake", stake)),
  ];
}

async function termsFrom(as, { goal, deadline, price, stake }) {
  const amount = (name, text) => (text.trim() ? view("number", as, { name, text, whole: true }) : 0);
  return {
    goal,
    price: await amount("Price", price),
    stake: await amount("Stake", stake),
    ...(deadline.trim() && { deadline: (await readDeadline(as, deadline)).seconds }),
  };
}

const mayBeOverruled = (error) => error.fix?.includes("anyway");

/** A form whose move the node may advise against. It then offers to go ahead all the same. */
function askOrOverrule({ content, submit, ...rest }) {
  const box = h("input", { type: "checkbox" }); // with no name, so that no draft ticks it for another time
  const overrule = h("label.option", { hidden: true }, box, "Go ahead anyway");
  ask({
    ...rest,
    content: [content, overrule],
    async submit(given) {
      try {
        await submit(given, box.checked && { anyway: true });
      } catch (error) {
        if (mayBeOverruled(error)) {
          overrule.hidden = false;
          error.fix = "Change it, or tick “Go ahead anyway”.";
        }
        throw error;
      }
    },
  });
}

/** The same goal to the same peer keeps its key until an answer comes, though its deadline moves. */
async function offerOnce(as, given) {
  const [slot, about] = [`offer ${as}`, `${given.peer} ${given.goal}`];
  const earlier = draftOf(slot);
  const key = earlier.about === about ? earlier.key : newKey();
  setDraft(slot, { about, key });
  try {
    const task = await call("task.offer", as, { ...given, key });
    forgetDraft(slot);
    return task;
  } catch (error) {
    if (!error.message.includes(key)) throw error;
    forgetDraft(slot);
    toast("Your first try had reached the node, so the task stands as you offered it then.");
  }
}

export async function offer(as) {
  const { peers, skills: all } = await view("workers", as);
  const willing = peers.filter((peer) => peer.granted.some((each) => each.split(":")[0] === "task"));
  if (!willing.length)
    return toast("None of your peers lets you offer it tasks. Their owners can allow that.");
  const skills = all.filter((each) => each.may_offer);
  const domainsOf = (id) => skills.filter((each) => each.peer === id).map((each) => each.domain);
  const skillFor = (id, domain) =>
    skills.find((each) => each.peer === id && each.domain === domain.trim().toLowerCase());
  const usual = (peer) =>
    domainsOf(peer.id)[0] ??
    peer.granted.find((each) => each.startsWith("task:"))?.slice(5) ??
    peer.charter?.domains[0] ??
    "general";
  const [known, details] = [h("datalist", { id: "skill-domains" }), h(".field-group")];
  const showSkill = (id, domain) => {
    draw(
      known,
      domainsOf(id).map((value) => h("option", { value })),
    );
    draw(details, skillFields(skillFor(id, domain)));
  };
  const oninput = ({ target, isTrusted }) => {
    const { peer, domain } = target.form.elements;
    if (target !== domain) {
      domain.value = usual(willing.find((each) => each.id === peer.value));
      if (isTrusted) keep(domain);
    }
    showSkill(peer.value, domain.value);
  };
  // A draft holds only what was changed, so it must come back with the peer that was chosen for it then.
  const key = `new task ${as}`;
  if (!hasDraft(key)) setDraft(`${key} to`, { id: willing[0].id });
  const first = willing.find((each) => each.id === draftOf(`${key} to`).id) ?? willing[0];
  showSkill(first.id, usual(first));
  const names = willing.map((each) => [each.id, each.name]);
  const hint = "Trust is earned for each kind apart.";
  askOrOverrule({
    title: "Offer a task",
    key,
    content: [
      h(
        ".field-group",
        { oninput },
        (names.length > SHOWN_PEERS ? menu : choice)("peer", "To whom?", names, first.id),
        field("domain", "Kind of work", { value: usual(first), required: true, list: known.id, hint }),
        known,
      ),
      details,
      termFields(as, {}),
      fileField(as, `offer ${as}`),
    ],
    verb: "Offer",
    async submit(given, anyway) {
      const { peer, domain } = given;
      const input = await inputFrom(as, skillFor(peer, domain), given);
      const task = await withFiles(`offer ${as}`, async (files) =>
        offerOnce(as, { peer, domain, input, files, ...(await termsFrom(as, given)), ...anyway }),
      );
      go({ page: "inbox", as, task: task?.id });
    },
  });
}

/** The node refuses this if the task has moved on since it was drawn, as its terms may have. */
const agreeTo = (as, { id, last_event: through }, move, given = {}) =>
  call("view.agree", as, { move, id, through, given });

/** For a peer's task, or for a run's question, which has no `last_event` and cannot change. */
export function yesOrNo(as, asked) {
  const { id, last_event } = asked;
  const answer = (approved, text = "") => call("approval.answer", as, { id, approved, text });
  const approve = () =>
    last_event ? agreeTo(as, asked, "approval.answer", { approved: true }) : answer(true);
  const decline = () =>
    ask({
      title: "Decline",
      key: `Decline ${as} ${id}`,
      content: field("text", "Why? (optional)", { lines: 2 }),
      verb: "Decline",
      submit: ({ text }) => answer(false, text),
    });
  return [button("Approve", approve, "primary"), button("Decline…", decline)];
}

function rate(as, task) {
  const ours = task.verdicts.find((each) => each.by === task.side);
  const verdicts = [
    ["good", "Good"],
    ["bad", "Bad"],
  ];
  const usual = task.state === "completed" ? "good" : null;
  ask({
    title: ours ? "Change your verdict" : "Rate",
    key: `Rate ${as} ${task.id}`,
    content: [
      choice("verdict", `How did ${task.name} do?`, verdicts, ours?.verdict ?? usual),
      field("why", "Why? (optional)", { lines: 2, value: ours?.why, maxlength: 2000 }),
    ],
    verb: "Rate",
    submit({ verdict, why }) {
      if (!verdict) throw new Error("Choose Good or Bad.");
      return call("task.rate", as, { id: task.id, verdict, why });
    },
  });
}

/** The buttons for what the task's state allows. */
export function moves(as, task) {
  const make = (move, given) => call(`task.${move}`, as, { id: task.id, ...given });
  const bind = (move, given) => agreeTo(as, task, `task.${move}`, given);
  const about = (verb) => ({ title: verb, verb, key: `${verb} ${as} ${task.id}` });
  const form = (verb, content, submit) => () => ask({ ...about(verb), content: content(), submit });
  const note = (label, required) => field("text", label, { lines: 3, required });
  const noted = (move, verb, label, required) =>
    form(
      verb,
      () => note(label, required),
      ({ text }) => make(move, { text }),
    );
  const attaching = (move, verb, content, argumentsFrom) =>
    form(
      verb,
      () => [content(), fileField(as, `${move} ${as} ${task.id}`)],
      (given) =>
        withFiles(`${move} ${as} ${task.id}`, async (files) =>
          make(move, { ...(await argumentsFrom(given, files)), files }),
        ),
    );
  const remark = (move, verb, label) =>
    attaching(
      move,
      verb,
      () => note(label),
      ({ text }, files) => {
        if (!text.trim() && !files.length) throw new Error("Write something, or attach a file.");
        return { text };
      },
    );
  const complete = attaching(
    "complete",
    "Complete",
    () => [resultFields(task.result_schema), task.result_schema && field("text", "A note (optional)")],
    async (given) => ({ result: await resultFrom(as, task.result_schema, given), text: given.text }),
  );
  const bargain = (move, verb, from) => () =>
    askOrOverrule({
      ...about(verb),
      content: [termFields(as, from), field("text", "A note (optional)")],
      submit: async (given, anyway) =>
        bind(move, { ...(await termsFrom(as, given)), text: given.text, ...anyway }),
    });
  const agree = (move) => () =>
    bind(move).catch((error) => {
      if (!mayBeOverruled(error)) throw error;
      const submit = () => bind(move, { anyway: true });
      ask({ title: "Go ahead anyway?", content: h("p", error.message), verb: "Go ahead", submit });
    });
  const isRated = task.verdicts.some((each) => each.by === task.side);
  const all = [
    ["accept", "Accept", agree("accept"), "primary"],
    ["revise", "Offer these terms", agree("revise"), "primary"],
    ["complete", "Complete…", complete, "primary"],
    ["input", "Reply…", remark("input", "Reply", "What they should know"), task.question && "primary"],
    ["rate", "Rate…", () => rate(as, task), !isRated && task.state !== "accepted" && "primary"],
    ["counter", "Counter…", bargain("counter", "Counter", task)],
    ["revise", "Offer others…", bargain("revise", "Offer again", task.counter ?? task)],
    ["progress", "Report progress…", remark("progress", "Report", "How is it going?")],
    ["ask", "Ask…", remark("ask", "Ask", "Your question")],
    ["reject", "Turn down…", noted("reject", "Turn down", "Why? (optional)")],
    ["fail", "Give up…", noted("fail", "Give up", "Why?", true)],
    ["cancel", "Cancel task…", noted("cancel", "Cancel task", "Why? (optional)")],
  ];
  const tools = all.filter(([move]) => task.can.includes(move)).map(([, ...rest]) => button(...rest));
  const label = "Your answer, which whoever holds the receipt can read";
  if (task.verdicts.some((each) => each.by !== task.side && !each.answer))
    tools.push(button("Answer the verdict…", noted("answer_verdict", "Answer", label, true)));
  return tools;
}
