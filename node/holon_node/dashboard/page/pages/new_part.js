// Making a part: pick a template, answer its questions, see what it will be and may do, and create it.

import { ask } from "../dialogs.js";
import { draw, h } from "../dom.js";
import { call, view } from "../node.js";
import { go } from "../route.js";
import { facts } from "../widgets.js";
import { capital, plain } from "../words.js";
import { NAME, Questions } from "./part_questions.js";
import { mayWords, partnerWords } from "./partners.js";

const CREATE_MS = 600_000; // the first plugin on a machine compiles the sandbox

// A grant that is not here is shown as it is written, so that none is hidden.
const GRANTS = [
  [/^sensors$/, "read its sensors"],
  [/^sensors\.(\w+)$/, "read $1"],
  [/^outputs$/, "switch its outputs"],
  [/^outputs\.(\w+)$/, "switch $1"],
  [/^plugins\.(\w+)$/, "use the plugin $1"],
  [/^serves:(.+)$/, "take tasks in $1"],
  [/^task:(.+)$/, "deal with tasks in $1"],
  [/^task\.(offer|rate)(:(.+))$/, "$1 tasks in $3"],
  [/^task\.show:(.+)$/, "see tasks in $1"],
  [/^events:(.+)$/, "read its history of $1"],
  [/^emit:(.+)$/, "record $1"],
  [/^http:(.+)$/, "contact $1"],
  [/^concerns$/, "report concerns"],
  [/^peers$/, "list its peers"],
  [/^trust$/, "see how far they are trusted"],
  [/^choose$/, "choose among them"],
  [/^send$/, "send messages to its peers"],
];
const LIMITS = { max_on: "at a time", max_per_day: "a day" };

function grantWords(grant) {
  const known = GRANTS.find(([pattern]) => pattern.test(grant));
  return known ? grant.replace(...known) : grant;
}

const titleOf = (template) => capital(template.name.replaceAll("-", " "));
const list = (title, lines) =>
  lines.length > 0 &&
  h(
    "section",
    h("h3", title),
    h(
      "ul.duties",
      lines.map((each) => h("li", each)),
    ),
  );

function review(name, { plan, purpose, sensors, outputs, limits }) {
  const holders = [...new Set(plan.grants.map((each) => each.holder))];
  const mayDo = (holder) =>
    plan.grants.filter((each) => each.holder === holder).map((each) => grantWords(each.grant));
  const limited = (output) =>
    Object.entries(limits[output])
      .map(([key, each]) => `${each} ${LIMITS[key]}`)
      .join(" and ");
  const allowing = Object.entries(plan.partners).filter(([, each]) => each.allow.length);
  const domainsBy = Map.groupBy(allowing, ([, each]) => mayWords(each.allow));
  const partners = (entries) => partnerWords(...entries.map(([domain]) => domain));
  return [
    h("p.purpose", `${name}: ${purpose}`),
    plan.warnings.length > 0 &&
      h(
        ".clash.warn",
        plan.warnings.map((each) => h("p", each)),
      ),
    facts([
      ...Object.entries(sensors).map(([key, device]) => [capital(plain(key)), device || "Computed"]),
      ...Object.entries(outputs).map(([key, device]) => [
        capital(plain(key)),
        [device, limited(key) && h("small.limit", `At most ${limited(key)}`)],
      ]),
    ]),
    Object.keys(outputs).length > 0 && h("p.soft", "It switches nothing until you arm it."),
    list(
      "What it may do",
      holders.map((each) => `The ${each.replace(":", " ")} may ${mayDo(each).join(", ")}.`),
    ),
    list(
      "Once they are connected",
      [...domainsBy].map(([words, entries]) => `${partners(entries)} may ${words}.`),
    ),
    plan.secrets.length > 0 &&
      h("p.soft", `Stored as secrets, apart from its history: ${plan.secrets.join(", ")}.`),
    plan.openings.length > 0 &&
      h(
        "section",
        h("h3", "What it connects to, or lets in"),
        h("p.said.verbatim", plan.openings.join("\n")),
      ),
    h("details", h("summary", "Its whole configuration"), h("p.said.verbatim", plan.config)),
  ];
}

function answer(template, suggested) {
  const [questions, reviewed] = [new Questions(template, suggested), h(".outcome", { tabindex: -1 })];
  let agreed = null;
  const show = (given, made) => {
    agreed = given;
    questions.element.hidden = given !== null;
    const goBack = h("button.small", { type: "button", onclick: () => show(null) }, "Back to the questions");
    draw(reviewed, given && [review(given.name, made), h("p", goBack)]);
    draw(dialog.querySelector(".buttons .primary"), given ? "Create" : "Review");
    (given ? reviewed : questions.element.querySelector("input")).focus({ preventScroll: true });
    dialog.scrollTo(0, 0);
  };
  const dialog = ask({
    title: `New part: ${titleOf(template)}`,
    key: `new part ${template.name}`,
    content: [questions.element, reviewed],
    verb: "Review",
    async submit() {
      if (agreed)
        return go({
          page: "controls",
          as: (await call("template.new", null, agreed, CREATE_MS)).id,
          made: 1,
        });
      const given = {
        name: questions.typed(NAME).trim(),
        template: template.name,
        answers: questions.answers,
      };
      const { made, problems } = await view("plan_part", null, given);
      questions.showProblems(problems);
      if (problems[""]) throw new Error(problems[""]);
      if (made) show(given, made);
      return true;
    },
  });
  // Starting afresh empties the fields, and a review would no longer be of them.
  dialog.querySelector("form").addEventListener("reset", () => show(null));
}

export async function newPart() {
  const { templates, suggested } = await view("templates");
  const row = (template) => {
    const onclick = () => {
      dialog.close();
      answer(template, suggested);
    };
    const words = h("span.grow", titleOf(template), h("small", template.summary.replaceAll("`", "")));
    return h("li", h("button.template", { type: "button", onclick }, words));
  };
  const group = (title, isPart) =>
    h(
      "section",
      h("h3", title),
      h("ul.templates", templates.filter((each) => each.is_part === isPart).map(row)),
    );
  const dialog = ask({
    title: "New part",
    content: [group("For a greenhouse", true), group("For other work", false)],
  });
}
