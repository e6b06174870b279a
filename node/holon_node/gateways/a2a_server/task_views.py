"""Shows a stand-in's task as an A2A task. Its status, history and artifacts all come from its events."""

from collections.abc import Iterator
from datetime import datetime
from itertools import islice
from typing import Any

from holon_node.automation import a2a_format as a2a
from holon_node.core import events
from holon_node.core.reports import as_time
from holon_node.core.steps import Event, Scope
from holon_node.gateways.a2a_server import records
from holon_node.gateways.a2a_server.callers import url_of
from holon_node.peering.attachments import operations as attachments
from holon_node.peering.attachments import records as files
from holon_node.work.tasks import Record
from holon_protocol.packed import Packed
from holon_protocol.tasks import State

HISTORY_MESSAGES = 500
HISTORY_BYTES = 4 * 1024 * 1024
INLINE_BYTES = 1024 * 1024  # of the files of one move. The rest go by URL

# The events that say how an open task stands.
_WHILE_OPEN = {
    "task.offered": a2a.State.SUBMITTED,
    "task.countered": a2a.State.INPUT_REQUIRED,
    "task.accepted": a2a.State.WORKING,
    "task.progress": a2a.State.WORKING,
    "task.asked": a2a.State.INPUT_REQUIRED,
    "task.input": a2a.State.WORKING,
}
_STATES = {
    State.OFFERED: a2a.State.SUBMITTED,
    State.COUNTERED: a2a.State.INPUT_REQUIRED,
    State.ACCEPTED: a2a.State.WORKING,
    State.COMPLETED: a2a.State.COMPLETED,
    State.FAILED: a2a.State.FAILED,
    State.CANCELLED: a2a.State.CANCELED,
    State.WITHDRAWN: a2a.State.CANCELED,
    State.REJECTED: a2a.State.REJECTED,
    State.EXPIRED: a2a.State.REJECTED,
}
_MOVES = {*_WHILE_OPEN, *(f"task.{state}" for state in State)}
_CALLERS = ("task.offered", "task.input")


class TaskView:
    """One task as it stands now. Its status stays that of the moment when it was made."""

    def __init__(self, host: Scope, stand_in: Scope, record: Record) -> None:
        self._host = host
        self._stand_in = stand_in
        self.record = record
        self.context_id = records.context_of(stand_in, record.id)
        self._latest = next(self._moves(), None)  # None once they are all pruned

    @property
    def state(self) -> a2a.State:
        is_asking = self._latest is not None and self._latest.type == "task.asked"
        if is_asking and self.record.state is State.ACCEPTED:
            return a2a.State.INPUT_REQUIRED
        return _STATES[self.record.state]

    @property
    def time(self) -> datetime:
        return as_time(self.record.offered_ms) if self._latest is None else self._latest.time

    @property
    def place(self) -> int:
        """Orders a caller's tasks by their latest change of status."""
        return (self.record.last_event or 0) if self._latest is None else self._latest.seq

    def task(self, history_length: int | None, *, with_artifacts: bool = True) -> a2a.Task:
        fields: dict[str, Any] = {
            "history": self._history(history_length) or None,
            "artifacts": (with_artifacts and self.artifacts()) or None,
            "metadata": {"skillId": self.record.conditions.domain},
        }
        return a2a.Task(id=self.record.id, context_id=self.context_id, status=self.status(), **fields)

    def status(self) -> a2a.TaskStatus:
        if self._latest is None:
            return a2a.TaskStatus(state=self.state, timestamp=_timestamp(self.time))
        return self._status_at(self._latest, self.state)

    def status_after(self, event: Event) -> a2a.TaskStatus | None:
        """None unless the event changed the status of the task and left it open."""
        return self._status_at(event, _WHILE_OPEN[event.type]) if event.type in _WHILE_OPEN else None

    def artifacts(self) -> tuple[a2a.Artifact, ...]:
        """The result, and then each file."""
        if self.record.state is not State.COMPLETED or (ending := self._latest) is None:
            return ()
        made = []
        if (result := ending.data.get("result")) is not None:
            parts = a2a.write_parts(result, None) if isinstance(result, str) else a2a.write_parts("", result)
            made.append(a2a.Artifact(artifact_id="result", name="result", parts=tuple(parts)))
        for number, part in enumerate(self._file_parts(ending, INLINE_BYTES), start=1):
            made.append(a2a.Artifact(artifact_id=f"file-{number}", name=part.filename, parts=(part,)))
        return tuple(made)

    def plain_reply(self) -> a2a.Message | None:
        """The worker's last words, if it completed the task with nothing else."""
        is_bare = self.record.state is State.COMPLETED and not self.artifacts()
        return self.status().message if is_bare else None

    def _moves(self) -> Iterator[Event]:
        newest = events.newest(self._stand_in, events.Filter(task=self.record.id))
        return (each for each in newest if each.type in _MOVES)

    def _status_at(self, event: Event, state: a2a.State) -> a2a.TaskStatus:
        said: dict[str, Any] = {
            "message": None if event.type in _CALLERS else self._message(event, INLINE_BYTES)
        }
        return a2a.TaskStatus(state=state, timestamp=_timestamp(event.time), **said)

    def _history(self, length: int | None) -> tuple[a2a.Message, ...]:
        length = HISTORY_MESSAGES if length is None else min(length, HISTORY_MESSAGES)
        found: list[a2a.Message] = []
        total_bytes = 0
        # Moves with no words make no message, and a worker can make thousands of them.
        for event in islice(self._moves(), 2 * HISTORY_MESSAGES):
            if len(found) >= length or total_bytes >= HISTORY_BYTES:
                break
            if (message := self._message(event, 0)) is not None:
                found.append(message)
                total_bytes += size_bytes(message)
        return tuple(reversed(found))

    def _message(self, event: Event, inline_bytes: int) -> a2a.Message | None:
        text, data = _words(event), event.data.get("data", event.data.get("input"))
        attached = [] if event.type == "task.completed" else self._file_parts(event, inline_bytes)
        parts = [*(a2a.write_parts(text, data) if text or data is not None else ()), *attached]
        if not parts:
            return None
        return a2a.Message(
            message_id=records.message_id_at(self._stand_in, event.seq) or f"{self.record.id}-{event.seq}",
            context_id=self.context_id,
            task_id=self.record.id,
            role=a2a.Role.USER if event.type in _CALLERS else a2a.Role.AGENT,
            parts=tuple(parts),
        )

    def _file_parts(self, event: Event, inline_bytes: int) -> list[a2a.Part]:
        parts = []
        for file in event.data.get("files", ()):
            known = files.get(self._host, file["hash"])
            content: dict[str, Any] = {"url": f"{url_of(self._host)}/files/{event.seq}/{file['hash']}"}
            if known is not None and (blob := known.whole) is not None and 0 < blob.size <= inline_bytes:
                inline_bytes -= blob.size
                content = {"raw": attachments.content_of(self._host, blob, 0, blob.size)}
            parts.append(
                a2a.Part(filename=file["name"], media_type=a2a.media_type_of(file["name"]), **content)
            )
        return parts


def size_bytes(value: a2a.ProtoJson) -> int:
    packed: list[Packed] = []
    written = value.model_dump_json(exclude_unset=True, context=packed.append)
    return len(written) + sum(len(each.stored) for each in packed)


def _words(event: Event) -> str:
    text: str = event.data.get("text", "")
    if event.type == "task.offered":  # the text of a revised offer is the caller's reply
        return text or event.data.get("goal", "")
    if event.type == "task.expired":
        return text or "Nobody accepted the task in time."
    if event.type != "task.countered":
        return text
    lines = [text, "The agent suggests other terms.", f"Goal: {event.data['goal']}"]
    if event.data.get("deadline"):
        lines.append(f"Deadline: {event.data['deadline']}")
    if event.data.get("price"):
        lines.append(f"Price: {event.data['price']}, which cannot be paid over A2A and will be left out.")
    lines.append("Any reply offers the task again on these terms. To decline, cancel it.")
    return "\n".join(filter(None, lines))


def _timestamp(time: datetime) -> str:
    return time.isoformat(timespec="milliseconds").replace("+00:00", "Z")
