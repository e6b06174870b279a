"""Lets a track that was cut short see `saved` as it did the first time, and not change it twice.

Without this, `saved["count"] += 1` would count again after a crash. Other reads are made afresh, since a
sensor's value from before the crash must not open a valve after it.
"""

from collections import defaultdict, deque
from collections.abc import Callable
from functools import partial
from typing import Any

from pydantic_core import from_json, to_json

from holon_node.core.steps import Step
from holon_node.core.tables import number_key
from holon_node.sandbox.callers import Act
from holon_node.workflows import records
from holon_node.workflows.agenda import Job
from holon_node.workflows.journal import RecordingCall, run_of
from holon_node.workflows.records import RECALLS, Recalled
from holon_protocol.encoding import digest

KEPT_BYTES = 4 * 1024 * 1024

_ENTRY_BYTES = 64


class Recall:
    def __init__(self, call: RecordingCall, job: Job) -> None:
        self._call = call
        self._job = job
        self._prefix = records.track_key(job.run, job.track)
        self.begin()

    def begin(self) -> None:
        """From what is stored."""
        self._earlier: defaultdict[bytes, deque[bytes]] = defaultdict(deque)
        self._unstored: list[tuple[bytes, bytes]] = []  # reads matter only once a change follows them
        self._rows = self._size = 0
        for _, row in self._call.scope().scan(RECALLS, self._prefix):
            self._rows += 1
            for fingerprint, result in zip(row.fingerprints, row.results, strict=True):
                self._earlier[fingerprint].append(result)
                self._size += _ENTRY_BYTES + len(result)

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
        self._call.also.append(partial(self._change_and_store, fingerprint))
        try:
            await act()
        finally:
            self._call.also.clear()
        self._unstored, self._rows, self._size = [], self._rows + 1, self._size + _ENTRY_BYTES
        return None

    def _note(self, fingerprint: bytes, result: bytes) -> None:
        self._size += _ENTRY_BYTES + len(result)
        if self._size <= KEPT_BYTES:
            self._unstored.append((fingerprint, result))

    def _change_and_store(self, fingerprint: bytes, change: Callable[[Step], Any], step: Step) -> None:
        change(step)
        if run_of(step, self._job) is None:
            return
        if self._size > KEPT_BYTES:
            step.put(RECALLS, self._prefix + number_key(0), Recalled(whole=False))
            return
        fingerprints, results = zip(*self._unstored, (fingerprint, b"null"), strict=True)
        row = Recalled(fingerprints=fingerprints, results=results)
        step.put(RECALLS, self._prefix + number_key(self._rows + 1), row)
