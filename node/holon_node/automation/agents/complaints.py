"""With `learn = true` under `[agent]`, a peer's bad verdict or notice of harm becomes a note.

No model writes these notes. One that was asked to draw the lesson could be talked into storing a peer's order
as its own conclusion. So a note is the peer's own words, cut short, and is always shown as a quotation.
"""

from holon_node.automation.agents import notes
from holon_node.automation.agents.events import STREAM
from holon_node.automation.agents.notes import LEARNED, NOTE_CHARACTERS, Learned
from holon_node.automation.agents.prompts import quote
from holon_node.automation.agents.settings import AGENT
from holon_node.core import history
from holon_node.core.events import event_at
from holon_node.core.steps import Entry, Step
from holon_node.core.tables import number_key
from holon_node.work.tasks import records as tasks
from holon_protocol.packed import unpacked
from holon_protocol.tasks import Side

LEARNED_EACH = 10
FROM_ONE_PEER = 3


def task_rated(step: Step, entry: Entry) -> None:
    """A revised verdict replaces its note, or removes it if it is now good."""
    if entry.data["by"] == entry.data["side"] or (record := tasks.get(step, entry.task or "-")) is None:
        return
    _forget(step, record.peer, record.id)
    if entry.data["verdict"] == "bad":
        domain, is_ours = record.conditions.domain, record.side is Side.WORKER
        judged = "work" if is_ours else "conduct as a requester"
        about = f"a bad verdict on this holon's {judged} in {quote(domain)}"
        _learn(step, entry, entry.data.get("text", ""), about, record.id, domain=domain if is_ours else None)


def harm_noticed(step: Step, entry: Entry) -> None:
    assert entry.follows is not None
    ours = event_at(step, entry.follows)
    record = tasks.get(step, ours.task or "-")
    domain = record.conditions.domain if record and record.side is Side.WORKER else None
    about = f"a notice that this holon's {ours.type}{f' in {quote(domain)}' if domain else ''} led to harm"
    _learn(step, entry, entry.data["why"], about, entry.data["harm"], domain=domain, source=ours.source)


def peer_blocked(step: Step, entry: Entry) -> None:
    _forget(step, entry.data["peer"])


def _forget(step: Step, peer: str, subject: str | None = None) -> None:
    for key, each in list(step.scan(LEARNED)):
        if each.peer == peer and subject in (None, each.subject):
            notes.remove.within(step, {"id": int.from_bytes(key)})


def _learn(step: Step, entry: Entry, said: str, about: str, subject: str, **work: str | None) -> None:
    if not AGENT.of(step).learn:
        return
    peer, heard_from = entry.data["peer"], f"peer {entry.data['name']}"
    text = " ".join(unpacked(said)[: 10 * NOTE_CHARACTERS].split())
    text = text if len(text) <= NOTE_CHARACTERS else f"{text[: NOTE_CHARACTERS - 3]}..."
    _forget(step, peer, subject)
    kept = list(step.scan(LEARNED))
    theirs = [row for row in kept if row[1].peer == peer]
    if len(theirs) >= FROM_ONE_PEER or len(kept) >= LEARNED_EACH:
        oldest, _ = (theirs if len(theirs) >= FROM_ONE_PEER else kept)[0]
        notes.remove.within(step, {"id": int.from_bytes(oldest)})
    seq = history.record(
        step, Entry("agent.noted", {"text": text, "heard_from": heard_from, "about": about}, (STREAM,))
    )
    fields = {"text": text, "heard_from": heard_from, "peer": peer, "about": about, "subject": subject}
    step.put(LEARNED, number_key(seq), Learned.parse({**fields, **work, "time_ms": step.time_ms}))
