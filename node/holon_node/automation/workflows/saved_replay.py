"""Lets a track that was cut short see `saved` as it did the first time, and not change it twice.

Without this, `saved["count"] += 1` would count again after a crash. Other reads are made afresh, since a
sensor's value from before the crash must not open a valve after it.
"""

from collections import defaultdict, deque
from collections.abc import Callable
from typing import Any

from pydantic_core import from_json, to_json

from holon_node.automation.sandbox import Act
from holon_node.automation.workflows import records
from holon_node.automation.workflows.dispatcher import Job
from holon_node.automation.workflows.journal import RecordingCall, run_of
from holon_node.automation.workflows.records import RECALLS, TOO_MUCH, Recalled
from holon_node.core.steps import Step
from holon_node.core.tables import number_key
from holon_protocol.encoding import digest

KEPT_BYTES = 4 * 1024 * 1024

_ENTRY_BYTES = 256


class Recall:
    def __init__(self, call: RecordingCall, job: Job) -> None:
        self._call = call
        self._job = job
        self._prefix = records.track_key(job.run, job.track)
        self.begin()

    def begin(self) -> None:
        """From what is stored."""
        self._earlier: defaultdict[bytes, deque[bytes]] = defaultdict(deque)
        self._unstored: dict[int, Recalled] = {}  # a read matters only once something follows from it
        self._count = self._size = 0
        for key, row in self._call.scope().scan(RECALLS, self._prefix):
            self._earlier[row.fingerprint].append(row.result)
            self._count = int.from_bytes(key)
            self._size += _ENTRY_BYTES + len(row.result)

    async def around_saved(self, name: str, arguments: dict[str, Any], act: Act) -> Any:
        is_change = name == "saved.change"
        # A change goes by its keys alone, since its values may hold the time.
        about = [sorted(arguments["values"] or ()), arguments["remove"]] if is_change else arguments
        fingerprint = digest(to_json([name, about]))[:16]
        if self._earlier.get(fingerprint):
            return from_json(self._earlier[fingerprint].popleft())
        if not is_change:
            self._note(fingerprint, to_json(result := await act()))
            return result
        place = self._note(fingerprint, b"null")
        self._call.also.append(self._change_and_store)
        try:
            return await act()
        finally:
            self._call.also.clear()
            if place:  # if it was refused, it must not be stored later
                self._unstored.pop(place, None)

    def _note(self, fingerprint: bytes, result: bytes) -> int:
        self._count += 1
        self._size += _ENTRY_BYTES + len(result)
        place = self._count if self._size <= KEPT_BYTES else 0
        self._unstored[place] = Recalled(fingerprint=fingerprint, result=result) if place else TOO_MUCH
        return place

    def _change_and_store(self, change: Callable[[Step], Any], step: Step) -> None:
        change(step)
        if run_of(step, self._job) is not None:
            self.store(step)

    def store(self, step: Step) -> None:
        for place, row in self._unstored.items():
            step.put(RECALLS, self._prefix + number_key(place), row)
        step.transaction.after_commit(self, self._unstored.clear)
