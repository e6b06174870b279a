"""The editor's desk: a page for reading the drafts that wait for approval, and for answering them.

The template `publishing-team` sends the round, the team and the earlier notes as a task's input, and says
what became of the article in its verdict on that task. Of any other asker, the desk knows only its own part.
"""

from hashlib import sha256
from typing import Any, TypedDict

from holon import HolonError, attachment, function, needs, saved, surface, task

needs("task:approval", "attachment.read", why="to show the drafts that wait, and to give your answer")

DOMAIN = "approval"
SHOWN_BYTES = 200_000
DECISIONS = 20  # that are remembered
LISTED = 20  # of a draft's earlier notes, and of its team
NOTE_CHARACTERS = 2000

_NEWS = {"Published": "published", "Ended": "ended", "Handed": "handed on"}  # by a verdict's first word


class Note(TypedDict):
    round: int | None
    by: str
    text: str


class Draft(TypedDict):
    id: str
    asker: str
    question: str
    price: int
    stake: int
    version: str  # changes if the asker revises the offer
    title: str
    round: int | None
    rounds: int | None
    team: dict[str, str]  # who holds each other role
    earlier_notes: list[Note]


class Decision(TypedDict):
    id: str
    asker: str
    title: str
    by: str
    approved: bool
    notes: str
    round: int | None
    rounds: int | None
    outcome: str  # published, ended, handed on, rewritten, being rewritten, asked again, received, or unknown
    said: str  # the asker's own words about that


def _part(holder: Any, key: str, kind: type) -> Any:
    """A peer wrote the input, so any part of it may be missing or have any type."""
    value = holder.get(key) if isinstance(holder, dict) else None
    return value if isinstance(value, kind) and not isinstance(value, bool) else None


def _words(holder: Any, key: str, most: int = 200) -> str:
    return (_part(holder, key, str) or "")[:most]


def _article(offer: Any) -> str:
    """The same for each draft of one article."""
    return f"{offer.peer} {_words(offer.input, 'article') or offer.goal[:200]}"


def _version(offer: Any) -> str:
    terms = (offer.goal, offer.price, offer.stake, [each.hash for each in offer.files], offer.input)
    return sha256(repr(terms).encode()).hexdigest()[:16]


def _earlier_notes(offer: Any) -> list[Note]:
    if (told := _part(offer.input, "earlier_notes", list)) is None:
        told = []
        for each in saved.get("decisions", []):
            if each["article"] == _article(offer):
                told = [] if each["approved"] else [*told, each]
    return [
        Note(
            round=_part(each, "round", int), by=_words(each, "by"), text=_words(each, "text", NOTE_CHARACTERS)
        )
        for each in told[-LISTED:]
    ]


def _draft(offer: Any) -> Draft:
    team = _part(offer.input, "team", dict) or {}
    return Draft(
        id=offer.id,
        asker=offer.name,
        question=offer.goal,
        price=offer.price,
        stake=offer.stake,
        version=_version(offer),
        title=_words(offer.input, "title") or offer.goal[:200],
        round=_part(offer.input, "round", int),
        rounds=_part(offer.input, "rounds", int),
        team={role[:40]: _words(team, role) for role in sorted(team)[:LISTED] if _words(team, role)},
        earlier_notes=_earlier_notes(offer),
    )


def _waiting() -> list[Any]:
    offers = task.list(open=True, domain=DOMAIN).tasks
    return [each for each in offers if each.side == "worker" and each.state != "countered"]


@function(effect="read")
def drafts() -> list[Draft]:
    """What waits for an answer, oldest first."""
    return [_draft(each) for each in _waiting()]


@function(effect="read")
def read(id: str) -> str:
    """The text of the files that came with it."""
    texts = []
    for file in task.show(id).files:
        try:
            texts.append(attachment.read(file) if file.size <= SHOWN_BYTES else f"({file.name} is too long.)")
        except HolonError as error:
            texts.append(f"({file.name} cannot be shown. {error})")
    return "\n\n".join(texts)


@function(effect="once")
def decide(id: str, approved: bool, author: str, notes: str = "", version: str = "") -> None:
    """Approves a draft, or sends it back with notes. With a `version`, only if it is still that one."""
    offer, notes = task.show(id), notes.strip()
    if not approved and not notes:
        raise ValueError("say what must change")
    if (offer.state, offer.result, offer.text) == ("completed", approved, notes):
        return  # this is a retry
    if offer.state not in ("offered", "accepted"):
        raise ValueError(f"this draft no longer waits for an answer: its task is {offer.state}")
    if version not in ("", _version(offer)):
        raise ValueError(f"{offer.name} has changed this draft, so read it again")
    if offer.state == "offered":
        task.accept(id, text=f"{author} is reading it.")
    task.complete(id, approved, text=notes)
    made = {"id": offer.id, "article": _article(offer), "approved": approved, "by": author}
    made |= {"round": _part(offer.input, "round", int), "text": notes[:NOTE_CHARACTERS]}
    saved["decisions"] = [*saved.get("decisions", [])[1 - DECISIONS :], made]


def _outcome(draft: Draft, approved: bool, verdict: Any, is_back: bool) -> str:
    number, rounds = draft["round"], draft["rounds"]
    if verdict and rounds and (news := _NEWS.get(verdict.why.partition(" ")[0].rstrip(",."))):
        return news
    if is_back and not approved:
        # An asker that counts no rounds may as well have begun another article with the same title.
        return "rewritten" if number else "asked again"
    if verdict is None:
        return "unknown"
    has_more = number is not None and rounds is not None and number < rounds
    return "being rewritten" if has_more and not approved and verdict.verdict == "good" else "received"


def _decision(made: Any, offer: Any, is_back: bool) -> Decision:
    draft, verdict = _draft(offer), next((each for each in offer.verdicts if each.by == "requester"), None)
    return Decision(
        id=offer.id,
        asker=offer.name,
        title=draft["title"],
        by=made["by"],
        approved=made["approved"],
        notes=made["text"],
        round=draft["round"],
        rounds=draft["rounds"],
        outcome=_outcome(draft, made["approved"], verdict, is_back),
        said=verdict.why[:NOTE_CHARACTERS] if verdict else "",
    )


@function(effect="read")
def decisions() -> list[Decision]:
    """The desk's latest decision on each article, newest first, with what is known to have come of it."""
    found, seen, back = [], set(), {_article(each) for each in _waiting()}
    for made in reversed(saved.get("decisions", [])):
        if made["article"] not in seen:
            seen.add(made["article"])
            try:
                found.append(_decision(made, task.show(made["id"]), made["article"] in back))
            except HolonError:  # retention has forgotten the task
                continue
    return found


PAGE = """
<style>
  body { max-width: 720px; margin: auto; overflow-wrap: anywhere; }
  [hidden], :is(p, ul, nav):empty { display: none !important; }
  nav, .answers { display: flex; flex-wrap: wrap; gap: 8px; }
  nav { margin-bottom: 16px; }
  nav button { text-align: left; }
  nav [aria-current=true] { border-color: var(--accent); color: var(--accent); }
  small, #asked, #idle p { color: var(--soft); }
  small { display: block; font-size: 13px; }
  #asked { margin: 0; }
  #idle { padding: 32px 0; text-align: center; }
  article { padding-bottom: 12px; }
  article, h2 { font: 17px/1.6 "Iowan Old Style", Charter, "Charis SIL", Georgia, serif; }
  article p, q { white-space: pre-wrap; unicode-bidi: plaintext; }
  h2 { margin: 0.5em 0; font-size: 1.9em; line-height: 1.2; }
  h3 { margin: 1.4em 0 0; font-size: 1em; }
  ul { margin: 0; padding: 0; list-style: none; }
  .box { margin: 12px 0; padding: 10px 14px; border-radius: 10px; background: var(--sunk); }
  .box h3, #done { margin-top: 0; }
  .box li { margin-top: 6px; }
  #decided li { display: flex; align-items: start; gap: 12px; padding: 10px 0; }
  #decided li { border-top: 1px solid var(--line); }
  #decided h3 { margin: 28px 0 8px; }
  #decided li > div { flex: 1; min-width: 0; }
  .pill { padding: 2px 9px; border-radius: 12px; background: var(--sunk); font-size: 13px; font-weight: 550; }
  .published { color: var(--accent); }
  form { display: grid; gap: 8px; padding-top: 16px; border-top: 1px solid var(--line); }
  form p { margin: 0; }
  textarea { resize: vertical; }
  .ended, #last, #trouble, #refusal { color: var(--bad); }
</style>
<p id="trouble" role="alert"></p>
<p id="done" class="box" role="status" tabindex="-1"></p>
<nav aria-label="Drafts that wait"></nav>
<div id="idle" hidden><h2></h2><p></p></div>
<main hidden tabindex="-1">
  <strong id="round"></strong>
  <p id="asked"></p>
  <small id="team"></small>
  <section id="earlier" class="box"><h3>Earlier notes</h3><ul></ul></section>
  <article></article>
  <form>
    <label for="notes">Notes for the writer</label>
    <textarea id="notes" rows="3"></textarea>
    <p id="last">This is the last draft. Sending it back ends the article, and nothing is published.</p>
    <small id="open-ended">The asker does not say whether another draft would follow this one.</small>
    <p id="refusal" role="alert"></p>
    <div class="answers">
      <button type="button" class="primary" id="approve">Approve</button>
      <button type="button" id="return"></button>
    </div>
  </form>
</main>
<section id="decided" hidden><h3>What came of earlier decisions</h3><ul></ul></section>
<script>
  const UNREAD_MS = 1200; // a click this soon after a draft appeared was meant for something else
  const $ = (selector) => document.querySelector(selector);
  const make = (tag, content, properties) => {
    const element = Object.assign(document.createElement(tag), properties);
    element.append(...[content].flat().filter(Boolean));
    return element;
  };
  const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
  const explained = (error) => capital(error.message.replace(/^ValueError: /, ""));
  const verbOf = (approved) => (approved ? "approved" : "sent back");
  const roundOf = ({ round, rounds }) => (round ? `draft ${round}${rounds ? ` of ${rounds}` : ""}` : "");

  let waiting = []; // the drafts
  let chosen = null; // the one that is shown
  let isPaused = false; // no draft opens by itself in the place of one that has just gone
  let isDeciding = false, isUnread = false, isWhole = true, unread = null;
  let begun = 0, newest = 0; // refreshes, counted so that a slow one cannot undo a later one
  const drawn = new Map();

  /** Only if it has changed, so that the focus and a selection stay. */
  function fill(selector, data, build) {
    if (drawn.get(selector) !== JSON.stringify(data)) $(selector).replaceChildren(...build());
    drawn.set(selector, JSON.stringify(data));
  }

  function block(line) {
    const [, marks, text] = /^(#+ )?(.*)/s.exec(line);
    return make(!marks ? "p" : marks === "# " ? "h2" : "h3", text);
  }

  function note({ round, by, text }) {
    const about = `${by || "An editor"}${round ? `, on draft ${round}` : ""}`;
    return make("li", [make("small", about), text ? make("q", text) : "Sent back with no notes."]);
  }

  function decision(made) {
    const { title, by, approved, notes, asker, outcome, said } = made;
    const did = `${by} ${verbOf(approved)} ${roundOf(made) || "it"}`;
    const heard = said ? `${asker} says: ${said}` : outcome === "unknown" && `No word from ${asker} yet.`;
    const about = [notes ? [`${did}: `, make("q", notes)] : `${did}.`, heard].filter(Boolean);
    const pill = outcome !== "unknown" && make("span", capital(outcome), { className: `pill ${outcome}` });
    return make("li", [make("div", [title, ...about.map((each) => make("small", each))]), pill]);
  }

  function enable() {
    for (const each of document.querySelectorAll(".answers button")) each.disabled = isDeciding || isUnread;
    $("#notes").readOnly = isDeciding;
  }

  function drawChoice() {
    const tab = (each) =>
      make("button", [each.title.slice(0, 60), each.round && make("small", capital(roundOf(each)))], {
        ariaCurrent: each.id === chosen?.id,
        onclick: () => {
          $("#done").textContent = "";
          show(each).then(() => $("main").focus({ preventScroll: true }), complain);
        },
      });
    const listed = waiting.length > 1 || !chosen ? waiting : [];
    fill("nav", [listed, chosen?.id], () => listed.map(tab));
    $("#idle").hidden = Boolean(chosen);
    const many = waiting.length > 1 ? `${waiting.length} drafts wait` : "Another draft waits";
    $("#idle h2").textContent = waiting.length ? many : "The desk is clear";
    $("#idle p").textContent = waiting.length
      ? `Open ${waiting.length > 1 ? "one" : "it"} above when you are ready.`
      : "Drafts appear here when they need an answer.";
  }

  async function drawText(draft) {
    isWhole = false;
    const text = await holon.call("read", { id: draft.id });
    if (chosen !== draft) return;
    isWhole = !text.includes(" cannot be shown. "); // a file may still be on its way
    if (drawn.get("article") === JSON.stringify([draft.id, draft.version, text]) && !$("main").hidden) return;
    const lines = () => text.split("\\n").filter((line) => line.trim());
    fill("article", [draft.id, draft.version, text], () => lines().map(block));
    $("main").hidden = false;
    isUnread = true;
    enable();
    clearTimeout(unread);
    unread = setTimeout(() => {
      isUnread = false;
      enable();
    }, UNREAD_MS);
  }

  async function show(draft) {
    chosen = draft;
    isPaused = false;
    $("main").hidden = true;
    holon.keep("shown", draft.id);
    drawChoice();
    const terms = draft.price || draft.stake ? ` (price ${draft.price}, your stake ${draft.stake})` : "";
    const isLast = Boolean(draft.round && draft.rounds) && draft.round >= draft.rounds;
    const team = Object.entries(draft.team).map(([role, name]) => `${capital(role)}: ${name}`);
    $("#round").textContent = capital(roundOf(draft));
    $("#earlier h3").textContent = draft.round ? "Earlier notes" : "Earlier notes on the same question";
    $("#open-ended").hidden = Boolean(draft.rounds) || !draft.earlier_notes.length;
    $("#asked").textContent = `${draft.asker} asks: ${draft.question}${terms}`;
    $("#team").textContent = team.join(" \\u00b7 ");
    $("#earlier").hidden = !draft.earlier_notes.length;
    $("#earlier ul").replaceChildren(...draft.earlier_notes.map(note));
    $("#last").hidden = !isLast;
    $("#return").textContent = isLast ? "Send back and end it" : "Send back";
    $("#refusal").textContent = "";
    $("#notes").value = holon.kept(draft.id);
    await drawText(draft);
  }

  function putAway(...words) {
    waiting = waiting.filter((each) => each.id !== chosen.id);
    chosen = null;
    isPaused = waiting.length > 0;
    $("main").hidden = true;
    $("#done").replaceChildren(...words);
    drawChoice();
  }

  /** Somebody else has answered it, or its asker took it back, or the answer to our own call was lost. */
  function noteGone(decided) {
    const [notes, made] = [$("#notes").value.trim(), decided.find((each) => each.id === chosen.id)];
    const what = made ? `was ${verbOf(made.approved)} by ${made.by}` : "no longer waits for an answer";
    const isUnsent = notes && made?.notes !== notes.slice(0, 2000);
    const unsent = isUnsent ? [" Your notes were not sent: ", make("q", notes)] : [];
    putAway(make("q", chosen.title), ` ${what}.`, ...unsent);
  }

  async function refresh() {
    const turn = ++begun;
    const [drafts, decided] = [await holon.call("drafts"), await holon.call("decisions")];
    if (turn < newest || isDeciding) return;
    newest = turn;
    waiting = drafts;
    $("#trouble").textContent = "";
    $("#decided").hidden = !decided.length;
    fill("#decided ul", decided, () => decided.map(decision));
    const same = waiting.find((each) => each.id === chosen?.id);
    if (chosen && !same) noteGone(decided);
    isPaused &&= waiting.length > 0;
    drawChoice();
    if (same && same.version !== chosen.version) {
      $("#done").textContent = `${same.asker} has changed this draft.`;
      await show(same);
    } else if (same && !isWhole) await drawText(chosen);
    else if (!chosen && !isPaused && waiting.length)
      await show(waiting.find((each) => each.id === holon.kept("shown")) ?? waiting[0]);
  }

  function complain(error) {
    $("#trouble").textContent = explained(error);
  }

  async function decide(approved) {
    const [draft, notes] = [chosen, $("#notes").value];
    $("#refusal").textContent = approved || notes.trim() ? "" : "Say in the notes what must change.";
    if ($("#refusal").textContent) return $("#notes").focus();
    isDeciding = true;
    enable();
    try {
      await holon.call("decide", { id: draft.id, version: draft.version, approved, notes });
      holon.keep(draft.id, "");
      if (chosen === draft) putAway(`You ${verbOf(approved)} `, make("q", draft.title), ".");
      $("#done").focus();
    } catch (error) {
      $("#refusal").textContent = explained(error);
    }
    newest = ++begun; // an answer that was asked for before this would bring the draft back
    isDeciding = false;
    enable();
    refresh().catch(complain);
  }

  $("form").hidden = !holon.person.mayAct;
  $("#notes").oninput = () => holon.keep(chosen.id, $("#notes").value);
  $("#approve").onclick = () => decide(true);
  $("#return").onclick = () => decide(false);
  holon.onChange(() => refresh().catch(complain));
  refresh().catch(complain);
</script>
"""

surface("Editor's desk", PAGE, functions=[drafts, read, decide, decisions])
