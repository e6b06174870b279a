"""Deletes a stand-in's copies of files. Its host has its own, and no owner would think to clear these."""

from holon_node.core.events import kept_event
from holon_node.core.steps import Step
from holon_node.core.timers import defer
from holon_node.peering.attachments import records as files
from holon_node.peering.attachments import references
from holon_node.work.tasks import records as tasks
from holon_protocol.tasks import OPEN

TIMER = "stand_in.files"
KEPT_MS = 86_400_000  # after the last move of the task that named the file


def schedule(stand_in: Step) -> None:
    defer(stand_in, TIMER, "", KEPT_MS)


def delete_old(stand_in: Step, subject: str) -> None:
    here = [known for _, known in stand_in.scan(files.KNOWN) if known.whole is not None]
    needed = [known for known in here if _is_needed(stand_in, known)]
    for known in here:
        if known not in needed:
            references.drop_content(stand_in, known)
    if needed or not stand_in.holon.retired:
        schedule(stand_in)


def _is_needed(stand_in: Step, known: files.KnownFile) -> bool:
    if known.event is None:  # it was just added, and lapses by itself unless a move names it
        return True
    named = kept_event(stand_in, known.event)
    if named is None or (record := tasks.get(stand_in, named.task or "-")) is None:
        return False
    last = kept_event(stand_in, record.last_event or known.event) or named
    return record.state in OPEN or stand_in.time_ms - last.time.timestamp() * 1000 < KEPT_MS
