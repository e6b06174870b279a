// Trust in one peer for each domain: what becomes of an offer, why, and the verdicts.

import { ask } from "../dialogs.js";
import { draw, h } from "../dom.js";
import { view } from "../node.js";
import { to } from "../route.js";
import { button, facts, meter, pill } from "../widgets.js";
import { count, moment, number, percent } from "../words.js";

// By the reason that the node's own check gives.
const REFUSALS = {
  "not-connected": "Refused, since the two are not connected.",
  "not-allowed": "Refused, since they are not permitted in this domain.",
  "not-served": "Refused, since nothing here does such work.",
  full: "Refused until an open task ends, since it has all that it may.",
  trust: "Refused for lack of trust.",
};

const isKnown = (trust) => trust.own.verdicts + trust.hearsay.count > 0;
const bullets = (items) =>
  h(
    "ul.duties.soft",
    items.filter(Boolean).map((each) => h("li", each)),
  );

function score(title, trust, tone) {
  const words = `${percent(trust.score)}, held with ${percent(trust.confidence)} confidence`;
  return [
    h(".tile-top", h("strong", title), h("span.figure", isKnown(trust) ? words : "Not known yet")),
    isKnown(trust) && meter(trust.score, `Trust ${percent(trust.score)}`, tone),
  ];
}

function offers(name, { trust, ours_refused, theirs_refused, is_picked }) {
  const refused = (reason) => h("span.bad-text", REFUSALS[reason] ?? "Refused.");
  const limit = trust.open_tasks ? `, ${trust.open_tasks} at a time` : "";
  const picking = is_picked ? "" : " But it is not picked automatically.";
  return facts([
    [`Offers from ${name}`, ours_refused ? refused(ours_refused) : `Go through${limit}.${picking}`],
    [`Offers to ${name}`, theirs_refused ? refused(theirs_refused) : "Are let in."],
  ]);
}

function grounds({ own, hearsay, vouched, references }) {
  const witness = ({ name, value, path }) =>
    `${name} speaks ${value >= 0 ? "well" : "badly"} of it` +
    `${path.length > 2 ? `, known through ${path.slice(1, -1).join(", ")}` : ""}.`;
  const leaning = !own.bad
    ? "all good"
    : !own.good
      ? "all bad"
      : `weighing ${number(own.good)} good to ${number(own.bad)} bad`;
  return [
    own.verdicts > 0 &&
      `First-hand: ${count(own.verdicts, "verdict")}, ${leaning}. ` +
        `That makes ${percent(own.share)} of the score.`,
    hearsay.count > 0 &&
      `Hearsay: ${count(hearsay.count, "opinion")}. That makes ${percent(hearsay.share)} of the score.`,
    ...hearsay.witnesses.slice(0, 5).map(witness),
    references > 0 && `It has itself shown ${count(references, "reference")}.`,
    vouched && "It is vouched for as a witness.",
  ];
}

const verdictRow =
  (as) =>
  ({ witness, is_good, time, why, answer, task }) =>
    h(
      "li",
      pill(is_good ? "Good" : "Bad", is_good ? "good" : "bad"),
      h(
        ".grow",
        h("small", `By ${witness}. ${moment(time)}`),
        why && h("p.said", why),
        answer && h("p.soft", "Its answer: ", h("span.said", answer)),
      ),
      task &&
        h(
          "a.button",
          { href: to({ page: "inbox", as, task }), onclick: (_, link) => link.closest("dialog")?.close() },
          "Task",
        ),
    );

async function showVerdicts(as, { id, name, domain }) {
  const [rows, content] = [[], h("div")];
  const loadMore = async () => {
    const { verdicts, total } = await view("verdicts", as, { peer: id, domain, skip: rows.length });
    rows.push(...verdicts);
    draw(
      content,
      h("ul.verdicts", rows.map(verdictRow(as))),
      rows.length < total && button("Earlier ones", loadMore, "small"),
    );
  };
  await loadMore();
  ask({ title: `Verdicts on ${name} in ${domain}`, content });
}

export function trustRows(as, name, { overall, domains, total, skip }, where) {
  const row = (each) => {
    const { trust, verdicts } = each;
    const tone = trust.open_tasks === 0 ? "bad" : trust.status !== "accepted" && "warn";
    return h(
      "section.trust",
      { "data-key": trust.domain, "aria-label": `Trust in ${trust.domain}` },
      score(`In ${trust.domain}`, trust, tone),
      offers(name, each),
      // The remedy speaks of work that it can get, which is none while something else is in the way.
      trust.status !== "accepted" &&
        h("p.soft", trust.reason, !each.ours_refused?.startsWith("not-") && ` ${trust.remedy}`),
      verdicts.length > 0 && h("ul.verdicts", verdicts.map(verdictRow(as))),
      each.total > verdicts.length &&
        button(`All ${count(each.total, "verdict")}…`, () => showVerdicts(as, trust), "small"),
      isKnown(trust) && h("details.soft", h("summary", "How the score comes about"), bullets(grounds(trust))),
    );
  };
  const page = (label, from) => h("a.button", { href: to({ ...where, from }) }, label);
  return [
    domains.map(row),
    h(
      ".tools",
      skip > 0 && page("First domains", null),
      skip + domains.length < total && page("Further domains", skip + domains.length),
    ),
    h(
      ".trust",
      score("All domains together", overall),
      bullets([
        isKnown(overall)
          ? "This sets its credit. Offers are decided for each domain apart."
          : "No work of it has been rated yet.",
        overall.vouched && "It is vouched for as a witness.",
        overall.contradictions.length > 0 &&
          `It has signed ${count(overall.contradictions.length, "contradiction")}.`,
      ]),
    ),
  ];
}
