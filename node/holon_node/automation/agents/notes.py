"""Notes: short facts that every later run should know, such as a correction. They go into the prompt.

Beside those that the owner or an agent adds, there are the *learned* notes, which `complaints.py` makes of a
peer's words. They have a table and a limit of their own, so that no peer can crowd out the owner's.
"""

from collections.abc import Collection
from datetime import datetime
from itertools import islice

from holon_node.automation.agents.events import STREAM
from holon_node.core import history
from holon_node.core.errors import HolonError
from holon_node.core.events import causes_of
from holon_node.core.operations import Exposure, command, query
from holon_node.core.reports import Report, as_time, clean_text
from holon_node.core.steps import OWNER, Entry, Scope, Step
from holon_node.core.tables import number_key, table_of
from holon_node.peering.connections import peers
from holon_protocol.values import Ordinal, Text, Value

NOTES_EACH = 20
NOTE_CHARACTERS = 300

_CAUSES = 200


class _StoredNote(Value):
    text: str
    heard_from: str
    time_ms: int


class Learned(_StoredNote):
    peer: str
    about: str  # in the node's words
    subject: str  # the task or the harm, of which there is one note for each peer
    domain: str | None = None  # of the work
    source: str | None = None  # the group that did it


NOTES = table_of("notes", _StoredNote)
LEARNED = table_of("learned_notes", Learned)


class Note(Report):
    id: int  # its `agent.noted` event
    text: str
    heard_from: str  # "owner", "peer NAME" or "nobody": whose words led to it
    time: datetime
    about: str | None = None  # the verdict or harm that it was learned from. `text` is then the peer's own


def _report(key: bytes, kept: _StoredNote) -> Note:
    about = kept.about if isinstance(kept, Learned) else None
    return Note(
        id=int.from_bytes(key),
        text=kept.text,
        heard_from=kept.heard_from,
        time=as_time(kept.time_ms),
        about=about,
    )


def notes_of(scope: Scope) -> list[Note]:
    found = [_report(key, each) for key, each in (*scope.scan(NOTES), *scope.scan(LEARNED))]
    return sorted(found, key=lambda each: each.id)


def learned_for(scope: Scope, group: tuple[str, Collection[str]] | None) -> list[tuple[str, Note]]:
    """Each with its peer's id. A group, as its source and its domains, gets only those about its own work."""
    return [
        (each.peer, _report(key, each))
        for key, each in scope.scan(LEARNED)
        if group is None or each.source == group[0] or each.domain in group[1]
    ]


def _heard_from(step: Step) -> str:
    """So that a peer cannot have its wish stored as the owner's."""
    earlier = causes_of(step, step.cause.event) if step.cause and step.cause.event else ()
    for source in (step.source, *(each.source for each in islice(earlier, _CAUSES))):
        if source == OWNER:
            return OWNER
        if source.startswith("did:"):
            return f"peer {peers.peer_or_new(step, source).name}"
    return "nobody"


@command("notes.add", code=Exposure("idempotent"))
def add(step: Step, text: Text) -> Note:
    """Saves a short note, which this holon's agents see in every later run."""
    if not 0 < len(text := clean_text(text)) <= NOTE_CHARACTERS:
        raise HolonError(
            "invalid", f"A note is text of 1 to {NOTE_CHARACTERS} characters.", "Say it briefly."
        )
    kept = [each for each in notes_of(step) if each.about is None]
    if not any(each.text == text for each in kept):
        if len(kept) >= NOTES_EACH:
            raise HolonError("refused", f"A holon keeps {NOTES_EACH} notes.", "Remove one first.")
        heard_from = _heard_from(step)
        seq = history.record(step, Entry("agent.noted", {"text": text, "heard_from": heard_from}, (STREAM,)))
        step.put(NOTES, number_key(seq), _StoredNote(text=text, heard_from=heard_from, time_ms=step.time_ms))
    return next(each for each in notes_of(step) if each.text == text and each.about is None)


@command("notes.remove", code=Exposure("once"))
def remove(step: Step, id: Ordinal) -> Note:
    """Removes a note that no longer holds."""
    if (note := next((each for each in notes_of(step) if each.id == id), None)) is None:
        raise HolonError("unknown", f"There is no note {id}.", "List the notes to see their ids.")
    if note.about is None:
        step.put(NOTES, number_key(id), None)
    else:
        step.put(LEARNED, number_key(id), None)
    history.record(step, Entry("agent.note_removed", {"id": id, "text": note.text}, (STREAM,)))
    return note


@query("notes.list", code=Exposure("read"))
def list_notes(scope: Scope) -> list[Note]:
    """The notes, oldest first."""
    return notes_of(scope)
