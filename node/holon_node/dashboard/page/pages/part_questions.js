// A template's questions as a form, with its devices picked from a scan.

import { explained } from "../actions.js";
import { choice, field, menu } from "../dialogs.js";
import { draw, h, withCode } from "../dom.js";
import { keep } from "../drafts.js";
import { view } from "../node.js";
import { button } from "../widgets.js";
import { count, number } from "../words.js";

export const NAME = "(name)";

const BROKER = ["broker", "port", "username", "password"];
const SCANS_S = [5, 60];

const isDevice = (question) => ["sensor", "output"].includes(question.type);
const asText = (value) => {
  if (typeof value === "boolean") return value ? "yes" : "no";
  if (value?.constructor !== Object) return [value ?? ""].flat().join(", ");
  return Object.entries(value)
    .map((pair) => pair.join("="))
    .join(" ");
};

function questionField(key, question, suggested) {
  const { type, choices, example, optional } = question;
  const unit = question.unit && !/, in |seconds|litres/i.test(question.ask) ? `, in ${question.unit}` : "";
  const label = `${question.ask}${unit}${optional ? " (optional)" : ""}`;
  const zone = type === "timezone" ? Intl.DateTimeFormat().resolvedOptions().timeZone : null;
  const value = asText(suggested[key] ?? question.default ?? zone);
  const name = `answer ${key}`;
  if (type === "yes-no")
    return choice(
      name,
      label,
      [
        ["yes", "Yes"],
        ["no", "No"],
      ],
      value,
    );
  if (type === "text" && choices.length)
    return menu(
      name,
      label,
      [...(question.default ? [] : [""]), ...choices].map((each) => [each, each]),
      value,
    );
  const plain = { autocapitalize: "off", spellcheck: "false", hint: example && `Like ${example}` };
  // A password field is kept in no draft.
  if (type === "secret")
    return field(name, label, { ...plain, type: "password", autocomplete: "new-password" });
  return field(name, label, { ...plain, value });
}

function deviceWords({ answer, value, unit, is_live, used_by }) {
  const reading = value !== null && `${typeof value === "number" ? number(value) : value} ${unit}`.trim();
  const names = answer
    .replace(/^(\w+)=/, "$1: ")
    .replace(/ \w+=/g, ", ")
    .replaceAll('"', "");
  return [names, reading && (is_live ? reading : `was ${reading}`), used_by && `used by ${used_by}`]
    .filter(Boolean)
    .join(" · ");
}

function picker(question, devices, input) {
  const found = devices.filter((each) => each.table === `${question.type}s`);
  const oninput = (_, select) => {
    input.value = select.value;
    keep(input);
  };
  const option = (each) =>
    h("option", { value: each.answer, selected: each.answer === input.value }, deviceWords(each));
  return (
    found.length > 0 &&
    h(
      "select",
      { "aria-label": `Pick from the scan: ${question.ask}`, oninput },
      h("option", { value: "" }, `Pick from ${count(found.length, question.type)}…`),
      found.map(option),
    )
  );
}

export class Questions {
  #questions;
  #blocks = new Map();

  constructor({ questions }, suggested) {
    this.#questions = questions;
    const block = (key, content) => {
      const made = h(
        ".question",
        content,
        h(".picker"),
        h("p.bad-text", { id: `problem-${this.#blocks.size}` }),
      );
      this.#blocks.set(key, made);
      return made;
    };
    const name = block(NAME, field(NAME, "Its name", { autocapitalize: "off", hint: "Like bed2" }));
    for (const [key, each] of Object.entries(questions)) block(key, questionField(key, each, suggested));
    const isAdvanced = (key) => Boolean(key) && (questions[key].advanced || isAdvanced(questions[key].when));
    const hasDevices = Object.values(questions).some(isDevice);
    const [first, rest] = [[], []];
    for (const key of Object.keys(questions)) (hasDevices && BROKER.includes(key) ? first : rest).push(key);
    const blocks = (keys) => keys.map((key) => this.#blocks.get(key));
    const advanced = blocks(rest.filter(isAdvanced));
    this.element = h(
      ".questions",
      { oninput: () => this.showThoseThatApply() },
      name,
      blocks(first),
      hasDevices && this.#scanner(),
      blocks(rest.filter((key) => !isAdvanced(key))),
      advanced.length > 0 && h("details", h("summary", "More settings"), h(".questions", advanced)),
    );
    this.showThoseThatApply();
    if (hasDevices) this.#input("broker")?.addEventListener("input", () => this.#followBrokersPort());
  }

  /** Other programs give a broker as mqtt://host:1883, and the two fields must agree. */
  #followBrokersPort() {
    const [port, input] = [
      /^(?:\w+:\/\/)?[^:]+:(\d+)\/?$/.exec(this.typed("broker").trim())?.[1],
      this.#input("port"),
    ];
    if (!port || !input) return;
    input.value = port;
    keep(input);
  }

  #input(key) {
    return this.#blocks.get(key)?.querySelector("[name]");
  }

  typed(key) {
    const input = this.#input(key);
    return (input?.type === "radio" ? this.#blocks.get(key).querySelector(":checked") : input)?.value ?? "";
  }

  #applies(key) {
    const { when } = this.#questions[key];
    if (!when) return true;
    const { type, optional, default: usual } = this.#questions[when];
    const answer = this.typed(when).trim() || (optional ? "" : asText(usual));
    return this.#applies(when) && answer !== "" && !(type === "yes-no" && answer === "no");
  }

  showThoseThatApply() {
    for (const key of Object.keys(this.#questions)) this.#blocks.get(key).hidden = !this.#applies(key);
  }

  /** An empty field means the default, unless the question may go unanswered. */
  get answers() {
    const isGiven = (key) => this.#applies(key) && (this.typed(key).trim() || this.#questions[key].optional);
    return Object.fromEntries(
      Object.keys(this.#questions)
        .filter(isGiven)
        .map((key) => [key, this.typed(key)]),
    );
  }

  /** Puts each problem under its field, and goes to the first. */
  showProblems(problems) {
    for (const [key, block] of this.#blocks) {
      const [remark, problem] = [block.lastChild, Object.hasOwn(problems, key) && problems[key]];
      draw(remark, problem && withCode(problem));
      this.#input(key).setAttribute("aria-invalid", Boolean(problem));
      this.#input(key).setAttribute("aria-describedby", remark.id);
      if (problem) block.closest("details")?.setAttribute("open", "");
    }
    const first = this.element.querySelector("[aria-invalid=true]");
    first?.focus({ preventScroll: true });
    first?.scrollIntoView({ block: "center" });
  }

  #scanner() {
    const outcome = h(".outcome", { role: "status" });
    const known = new Map(); // a sensor that sleeps may be heard in only one scan
    const scan = async (seconds) => {
      draw(outcome, h("p.soft", `Listening for ${seconds} seconds…`));
      const login = Object.fromEntries(BROKER.map((key) => [key, this.typed(key)]));
      try {
        const { devices, problems } = await view("scan", null, { ...login, seconds }, 120_000);
        for (const each of devices) known.set(`${each.table} ${each.answer}`, each);
        this.#offer([...known.values()]);
        const sum = known.size
          ? `Found ${count(known.size, "device")}. Pick them below.`
          : "No device was found. The broker may not let this login read their topics.";
        draw(
          outcome,
          problems.map((message) => h("p.bad-text", explained({ message }))),
          (known.size > 0 || problems.length === 0) &&
            h("p.soft", sum, " A battery sensor can be silent for an hour: wake it, and listen longer."),
        );
      } catch (error) {
        draw(outcome, h("p.bad-text", explained(error)));
      }
    };
    const [short, long] = SCANS_S;
    return h(
      ".scan",
      h(
        ".tools",
        button("Look for devices", () => scan(short)),
        button("Listen for a minute", () => scan(long), "quiet"),
      ),
      outcome,
    );
  }

  #offer(devices) {
    for (const [key, question] of Object.entries(this.#questions)) {
      const place = this.#blocks.get(key).querySelector(".picker");
      if (isDevice(question)) draw(place, picker(question, devices, this.#input(key)));
    }
  }
}
