// One task: its terms, its thread, and the moves that are open to us.

import { toast } from "../actions.js";
import { ask, choice, field } from "../dialogs.js";
import { draw, h } from "../dom.js";
import { call, maySpeakAs } from "../node.js";
import { go } from "../route.js";
import { headline, said } from "../sentences.js";
import { back, button, data, facts, heading, pill, section } from "../widgets.js";
import { capital, moment } from "../words.js";
import { files } from "./files.js";
import { inputFrom, skillFields } from "./skill.js";

const TONES = { accepted: "water", completed: "good", failed: "bad" };

export const isOurMove = (task) => task.state === (task.side === "worker" ? "offered" : "countered");

export function standing(task) {
  if (isOurMove(task)) return ["Your move", "warn"];
  if (task.overdue && task.state === "accepted") return ["Overdue", "bad"];
  return [task.state === "accepted" ? "Under way" : capital(task.state), TONES[task.state]];
}

function termFields({ goal = "", price = 0, stake = 0, deadline }) {
  const amount = (name, label, value) => field(name, label, { type: "number", min: 0, value });
  return [
    field("goal", "What is to be done", { lines: 2, value: goal, required: true }),
    h(
      ".side-by-side",
      field("deadline", "Due in", { placeholder: deadline ? "As before" : "2 hours" }),
      amount("price", "Price", price),
      amount("stake", "Stake", stake),
    ),
  ];
}

const terms = ({ goal, deadline, price, stake }) => ({
  goal,
  price: Number(price),
  stake: Number(stake),
  ...(deadline && { deadline }),
});

export async function offer(as, peers) {
  const willing = peers.filter((peer) => peer.granted.some((each) => each.split(":")[0] === "task"));
  if (!willing.length)
    return toast("None of your peers lets you offer it tasks. Their owners can allow that.");
  const skills = (await call("skill.list", as, { of_peers: true })).filter((each) => each.may_offer);
  const domainsOf = (id) => skills.filter((each) => each.peer === id).map((each) => each.domain);
  const skillFor = (id, domain) =>
    skills.find((each) => each.peer === id && each.domain === domain.trim().toLowerCase());
  const usual = (peer) =>
    domainsOf(peer.id)[0] ??
    peer.granted.find((each) => each.startsWith("task:"))?.slice(5) ??
    peer.charter?.domains[0] ??
    "general";
  const [known, details] = [h("datalist", { id: "skill-domains" }), h("div")];
  const showSkill = (id, domain) => {
    draw(
      known,
      domainsOf(id).map((value) => h("option", { value })),
    );
    draw(details, skillFields(skillFor(id, domain)));
  };
  const oninput = ({ target }) => {
    const { peer, domain } = target.form.elements;
    if (target !== domain) domain.value = usual(willing.find((each) => each.id === peer.value));
    showSkill(peer.value, domain.value);
  };
  showSkill(willing[0].id, usual(willing[0]));
  const key = crypto.getRandomValues(new Uint32Array(2)).join("-"); // so that trying again offers it once
  ask({
    title: "Offer a task",
    content: [
      h(
        "div",
        { oninput },
        choice(
          "peer",
          "To whom?",
          willing.map((each) => [each.id, each.name]),
          willing[0].id,
        ),
        field("domain", "Kind of work", {
          value: usual(willing[0]),
          required: true,
          list: known.id,
          hint: "Trust is earned for each kind apart.",
        }),
        known,
      ),
      details,
      termFields({}),
    ],
    verb: "Offer",
    async submit(given) {
      const task = await call("task.offer", as, {
        peer: given.peer,
        domain: given.domain,
        input: await inputFrom(as, skillFor(given.peer, given.domain), given),
        key,
        ...terms(given),
      });
      go({ page: "inbox", as, task: task.id });
    },
  });
}

export function yesOrNo(as, id) {
  const answer = (approved, text = "") => call("approval.answer", as, { id, approved, text });
  const decline = () =>
    ask({
      title: "Decline",
      content: field("text", "Why? (optional)", { lines: 2 }),
      verb: "Decline",
      submit: ({ text }) => answer(false, text),
    });
  return [button("Approve", () => answer(true), "primary"), button("Decline…", decline)];
}

function moves(as, task) {
  const make = (move, given) => call(`task.${move}`, as, { id: task.id, ...given });
  const form = (verb, content, submit) => () => ask({ title: verb, verb, content, submit });
  const noted = (move, verb, label, required) =>
    form(verb, field("text", label, { lines: 3, required }), (given) => make(move, given));
  const bargain = (move, verb, from) =>
    form(verb, [termFields(from), field("text", "A note (optional)")], (given) =>
      make(move, { ...terms(given), text: given.text }),
    );
  const hint = task.result_schema && "They ask for JSON, in the shape under “Result wanted”.";
  const complete = form("Complete", field("result", "The result", { lines: 3, hint }), ({ result }) =>
    make("complete", { result: task.result_schema ? JSON.parse(result) : result }),
  );
  const verdicts = choice(
    "verdict",
    `How did ${task.name} do?`,
    [
      ["good", "Good"],
      ["bad", "Bad"],
    ],
    "good",
  );
  const all = [
    ["accept", "Accept", () => make("accept"), "primary"],
    ["revise", "Offer these terms", () => make("revise"), "primary"],
    ["complete", "Complete…", complete, "primary"],
    [
      "rate",
      "Rate…",
      form("Rate", [verdicts, field("why", "Why? (optional)")], (given) => make("rate", given)),
      !task.verdicts.some((each) => each.by === task.side) && "primary",
    ],
    ["counter", "Counter…", bargain("counter", "Counter", task)],
    ["revise", "Offer others…", bargain("revise", "Offer again", task.counter ?? task)],
    ["progress", "Report progress…", noted("progress", "Report", "How is it going?", true)],
    ["ask", "Ask…", noted("ask", "Ask", "Your question", true)],
    ["input", "Reply…", noted("input", "Reply", "What they should know", true)],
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

const conditions = ({ deadline, price, stake, input }) => [
  ["Due", deadline && moment(deadline)],
  ["Price", price || null],
  ["Stake", stake || null],
  ["Input", data(input)],
];

export function thread(as, { task, events }, isQuestion) {
  const { counter } = task;
  const line = (event) =>
    h(
      "li",
      h("strong", headline(event)),
      h("small", moment(event.time)),
      said(event) && h("p.said", said(event)),
    );
  return [
    back({ page: "inbox", as }, "Inbox"),
    heading(`Task ${task.side === "worker" ? "from" : "to"} ${task.name}`, null, pill(...standing(task))),
    h(
      ".columns",
      section(
        "Terms",
        h(
          ".card.padded",
          h("p.purpose.said", task.goal),
          facts([
            ["Kind of work", task.domain],
            ...conditions(task),
            ["Files", files(as, task.files)],
            ["Result wanted", data(task.result_schema)],
            ["Offer ends", task.expires && moment(task.expires)],
            ["Result", data(task.result)],
            ["Result's files", files(as, task.result_files)],
            ["Not as asked", task.result_error],
            ...task.verdicts.flatMap(({ by, verdict, why, answer }) => [
              [`The ${by}'s verdict`, why ? `${capital(verdict)}: ${why}` : capital(verdict)],
              [`The ${by === "worker" ? "requester" : "worker"}'s answer`, answer],
            ]),
          ]),
          counter &&
            task.state === "countered" &&
            h(
              ".suggestion",
              h("h3", "Suggested instead"),
              h("p.purpose.said", counter.goal),
              facts([...conditions(counter), ["Note", counter.text]]),
            ),
          maySpeakAs(as) && h(".tools", isQuestion ? yesOrNo(as, task.id) : moves(as, task)),
        ),
      ),
      section("So far", h(".card.padded", h("ol.trail", events.map(line)))),
    ),
  ];
}
