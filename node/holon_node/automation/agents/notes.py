"""Notes: short facts that every later run should know, such as a correction. They go into the prompt."""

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


NOTES = table_of("notes", _StoredNote)


class Note(Report):
    id: int  # its `agent.noted` event
    text: str
    heard_from: str  # "owner", "peer NAME" or "nobody": whose words led to it
    time: datetime


def notes_of(scope: Scope) -> list[Note]:
    return [
        Note(id=int.from_bytes(key), text=each.text, heard_from=each.heard_from, time=as_time(each.time_ms))
        for key, each in scope.scan(NOTES)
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
    kept = notes_of(step)
    if not any(each.text == text for each in kept):
        if len(kept) >= NOTES_EACH:
            raise HolonError("refused", f"A holon keeps {NOTES_EACH} notes.", "Remove one first.")
        heard_from = _heard_from(step)
        seq = history.record(step, Entry("agent.noted", {"text": text, "heard_from": heard_from}, (STREAM,)))
        step.put(NOTES, number_key(seq), _StoredNote(text=text, heard_from=heard_from, time_ms=step.time_ms))
    return next(each for each in notes_of(step) if each.text == text)


@command("notes.remove", code=Exposure("once"))
def remove(step: Step, id: Ordinal) -> Note:
    """Removes a note that no longer holds."""
    if (note := next((each for each in notes_of(step) if each.id == id), None)) is None:
        raise HolonError("unknown", f"There is no note {id}.", "List the notes to see their ids.")
    step.put(NOTES, number_key(id), None)
    history.record(step, Entry("agent.note_removed", {"id": id, "text": note.text}, (STREAM,)))
    return note


@query("notes.list", code=Exposure("read"))
def list_notes(scope: Scope) -> list[Note]:
    """The notes, oldest first."""
    return notes_of(scope)
