"""The editor's desk: a page for reading the drafts that wait for approval, and for answering them."""

from typing import TypedDict

from holon import HolonError, attachment, function, needs, surface, task

needs("task:approval", "attachment.read", why="to show the drafts that wait, and to give your answer")

DOMAIN = "approval"
SHOWN_BYTES = 200_000


class Draft(TypedDict):
    id: str
    asker: str
    question: str
    price: int
    stake: int


@function(effect="read")
def drafts() -> list[Draft]:
    """What waits for an answer, oldest first."""
    return [
        Draft(id=each.id, asker=each.name, question=each.goal, price=each.price, stake=each.stake)
        for each in task.list(open=True, domain=DOMAIN).tasks
        if each.side == "worker" and each.state != "countered"
    ]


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
def decide(id: str, approved: bool, author: str, notes: str = "") -> None:
    """Approves a draft, or sends it back with notes."""
    if not approved and not notes.strip():
        raise ValueError("say what must change")
    if task.show(id).state == "offered":
        task.accept(id, text=f"{author} is reading it.")
    task.complete(id, approved, text=notes.strip())


PAGE = """
<style>
  body { max-width: 720px; margin: auto; }
  nav, .answers { display: flex; flex-wrap: wrap; gap: 8px; }
  nav [aria-current=true] { border-color: var(--accent); color: var(--accent); }
  #asked, #idle p { color: var(--soft); }
  #idle { padding: 20vh 0; text-align: center; }
  article { padding-bottom: 12px; overflow-wrap: anywhere; }
  article, h2 { font: 17px/1.6 "Iowan Old Style", Charter, "Charis SIL", Georgia, serif; }
  article p { white-space: pre-wrap; }
  h2 { margin: 0.5em 0; font-size: 1.9em; line-height: 1.2; }
  h3 { margin: 1.4em 0 0; }
  form { display: grid; gap: 8px; padding-top: 16px; border-top: 1px solid var(--line); }
  #trouble { margin: 0; color: var(--bad); }
</style>
<p id="trouble" role="alert"></p>
<div id="idle" hidden><h2>The desk is clear</h2><p>Drafts appear here when they need an answer.</p></div>
<nav aria-label="Drafts"></nav>
<main hidden>
  <p id="asked"></p>
  <article></article>
  <form>
    <label for="notes">Notes for the writer</label>
    <textarea id="notes" rows="2"></textarea>
    <div class="answers">
      <button type="button" class="primary" id="approve">Approve</button>
      <button type="button" id="return">Send back</button>
    </div>
  </form>
</main>
<script>
  const $ = (selector) => document.querySelector(selector);
  const make = (tag, textContent) => Object.assign(document.createElement(tag), { textContent });
  const complain = (error) => ($("#trouble").textContent = error.message);
  let chosen = null, known = null;

  function block(line) {
    const [, marks, text] = /^(#+ )?(.*)/s.exec(line);
    return make(!marks ? "p" : marks === "# " ? "h2" : "h3", text);
  }

  async function show(draft) {
    if (draft?.id === chosen?.id) return;
    chosen = draft;
    $("main").hidden = true;
    if (!draft) return;
    const text = await holon.call("read", { id: draft.id });
    if (chosen !== draft) return;
    const terms = draft.price || draft.stake ? ` (price ${draft.price}, your stake ${draft.stake})` : "";
    $("#asked").textContent = `${draft.asker} asks: ${draft.question}${terms}`;
    $("article").replaceChildren(...text.split("\\n").filter((line) => line.trim()).map(block));
    $("#notes").value = "";
    $("main").hidden = false;
  }

  async function refresh(wanted = chosen?.id) {
    const drafts = await holon.call("drafts");
    const draft = drafts.find((each) => each.id === wanted) ?? drafts[0];
    if (known === (known = JSON.stringify([drafts, draft]))) return;
    $("#trouble").textContent = "";
    $("#idle").hidden = drafts.length > 0;
    const tab = (each) => Object.assign(make("button", each.question.slice(0, 50)), {
      ariaCurrent: each === draft,
      onclick: () => refresh(each.id).catch(complain),
    });
    $("nav").replaceChildren(...(drafts.length > 1 ? drafts.map(tab) : []));
    await show(draft);
  }

  function decide(approved) {
    const notes = $("#notes").value;
    if (!approved && !notes.trim()) return $("#notes").focus();
    holon.call("decide", { id: chosen.id, approved, notes }).then(() => refresh()).catch(complain);
  }

  $("form").style.display = holon.person.mayAct ? "" : "none";
  $("#approve").onclick = () => decide(true);
  $("#return").onclick = () => decide(false);
  holon.onChange(() => refresh().catch(complain));
  refresh().catch(complain);
</script>
"""

surface("Editor's desk", PAGE, functions=[drafts, read, decide])
