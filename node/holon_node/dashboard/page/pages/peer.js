// A peer's self charter beside its role charter, what each may do, and trust with its reasons.

import { ask, field } from "../dialogs.js";
import { h } from "../dom.js";
import { call, maySpeakAs } from "../node.js";
import { button, charter, facts, meter, pill } from "../widgets.js";
import { capital, count, number, percent, permission, span } from "../words.js";
import { permissionBoxes } from "./connecting.js";

const split = (text, by) =>
  text
    .split(by)
    .map((each) => each.trim())
    .filter(Boolean);

function editRole(as, peer) {
  const { purpose = "", domains = [], accountabilities = [] } = peer.role ?? {};
  ask({
    title: `What you expect of ${peer.name}`,
    content: [
      field("purpose", "Purpose", { value: purpose, hint: "It is never sent, and permits nothing." }),
      field("domains", "Kinds of work, with commas between", { value: domains.join(", ") }),
      field("duties", "Accountabilities, one on each line", { lines: 3, value: accountabilities.join("\n") }),
    ],
    verb: "Save",
    submit: (given) =>
      call("role", as, {
        peer: peer.id,
        purpose: given.purpose,
        domains: split(given.domains, ","),
        accountabilities: split(given.duties, "\n"),
      }),
  });
}

function editPermissions(as, peer) {
  ask({
    title: `What ${peer.name} may do`,
    content: permissionBoxes("Allowed", peer.allowed),
    verb: "Save",
    submit: (_, given) => call("allow", as, { peer: peer.id, permissions: given.getAll("allow") }),
  });
}

const STATUSES = {
  accepted: "It gets work.",
  narrowed: "It gets less work at once.",
  retrial: "It is on retrial.",
  avoided: "It is not picked automatically.",
  paused: "It gets no work for now.",
  refused: "It gets no work.",
};

function reasons({ domain, status, reason, remedy, own, hearsay, vouched, contradictions, answers, references }) {
  const witness = ({ name, value, path }) =>
    `${name} speaks ${value >= 0 ? "well" : "badly"} of it${path.length > 2 ? `, known through ${path.slice(1, -1).join(", ")}` : ""}.`;
  const leaning =
    own.bad === 0
      ? "all good"
      : own.good === 0
        ? "all bad"
        : `weighing ${number(own.good)} good to ${number(own.bad)} bad`;
  return [
    // Work is given for each domain apart, so the overall score decides nothing about it.
    domain ? `${STATUSES[status]} ${reason} ${remedy}` : reason,
    own.verdicts
      ? `First-hand: ${count(own.verdicts, "verdict")}, ${leaning}. That makes ${percent(own.share)} of the score.`
      : "No work of it has been rated yet.",
    hearsay.count > 0 &&
      `Hearsay: ${count(hearsay.count, "opinion")}, which make ${percent(hearsay.share)} of the score.`,
    ...hearsay.witnesses.slice(0, 5).map(witness),
    references > 0 && `It has itself shown ${count(references, "reference")}.`,
    ...answers.map(
      (each) => `${each.witness} rated it ${each.verdict} in ${each.domain}. Its own answer: “${each.answer}”`,
    ),
    vouched && "It is vouched for as a witness.",
    contradictions.length > 0 && `It has signed ${count(contradictions.length, "contradiction")}.`,
  ].filter(Boolean);
}

function trustRow(trust) {
  const isKnown = trust.own.verdicts + trust.hearsay.count > 0;
  return h(
    ".trust",
    h(
      ".tile-top",
      h("strong", trust.domain ? `In ${trust.domain}` : "Overall"),
      h(
        "span.figure",
        isKnown
          ? `${percent(trust.score)}, held with ${percent(trust.confidence)} confidence`
          : "Not known yet",
      ),
    ),
    isKnown && meter(trust.score, `Trust ${percent(trust.score)}`, !trust.eligible && "bad"),
    h(
      "ul.duties.soft",
      reasons(trust).map((each) => h("li", each)),
    ),
  );
}

const TONES = { kept: "good", broken: "bad", unknown: "warn" };
const NO_CLAIMS = {
  "no-answer": "It does not answer, so it is unknown how it keeps its accountabilities.",
  "not-supported": "Its node is of a version that does not check accountabilities.",
};

function claimed({ answer, accountabilities }) {
  if (!accountabilities.length) return answer in NO_CLAIMS && h("p.soft", NO_CLAIMS[answer]);
  // Rounded down, so that only a clean record shows as 100 %.
  const record = ({ kept, over_s }) =>
    `Kept for ${Math.floor(kept * 100 + 1e-6)} % of the last ${span(over_s)}.`;
  return [
    h("p.soft", "Its own claims, which this node cannot verify:"),
    accountabilities.map((each) =>
      h(
        ".trust",
        h(".tile-top", h("strong", each.says), pill(capital(each.state), TONES[each.state])),
        h("p.soft", `${record(each)} Now: ${each.evidence}.`),
      ),
    ),
  ];
}

export function relationship(as, name, { peer, claims, trust: [overall, ...byDomain] }) {
  const card = (title, content, tool) =>
    h("section.card.padded", h(".tile-top", h("h3.eyebrow", title), maySpeakAs(as) && tool), content);
  const listed = (names) =>
    h("span.pills", names.length ? names.map((each) => pill(permission(each))) : "Nothing");
  const known = byDomain.filter((each) => each.own.verdicts + each.hearsay.count > 0 || !each.eligible);
  const trusts =
    known.length === 1 && percent(known[0].score) === percent(overall.score) ? known : [overall, ...known];
  const { balance, limit } = overall.credit;
  return h(
    ".columns.even",
    card("What it says of itself", [
      peer.charter ? charter(peer.charter) : h("p.soft", "It has sent no charter."),
      claimed(claims),
    ]),
    card(
      `What ${name} expects of it`,
      peer.role ? charter(peer.role) : h("p.soft", "No role has been written for it."),
      button("Edit role…", () => editRole(as, peer), "small"),
    ),
    card(`How far ${name} trusts it`, trusts.map(trustRow)),
    card(
      "Between the two",
      facts([
        [`${peer.name} may`, listed(peer.allowed)],
        [`${name} may`, listed(peer.granted)],
        ["Credit", balance !== 0 && `${balance}, within a limit of ${limit}`],
        ["Undelivered", peer.undelivered || null],
      ]),
      button("Change…", () => editPermissions(as, peer), "small"),
    ),
  );
}
