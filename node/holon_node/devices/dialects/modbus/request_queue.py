"""The requests that wait for one line, and which of them goes next.

A line carries one request at a time, so the order decides how soon a valve closes. The safe state goes first,
then other writes, then the reads that confirm a write, and last the polls. Whatever keeps going unanswered
gives way, so that a dead device cannot take the line from the living. Even a device that seems dead is sent
each new command once ahead of the polls.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import trio

from holon_node.core.equipment import Answer, MqttMessage
from holon_node.devices.dialects.modbus.messages import Point, Request
from holon_node.devices.dialects.modbus.wiring import Wiring

_TRIES = 2  # before silence is a fault
_DEAD_AFTER = 4  # unanswered requests in a row
_GIVE_WAY_S = 5.0


class Client(Protocol):
    """One holon's session with the line."""

    @property
    def wiring(self) -> Wiring: ...

    def deliver(self, arrival: MqttMessage | Callable[[], None]) -> None: ...

    def opened(self) -> None: ...

    def broken(self, why: str) -> None: ...


@dataclass(eq=False)
class Job:
    client: Client
    request: Request
    answered: Answer | None
    queued_at: float
    confirms: bool = False  # it reads back what has just been written
    losses: int = 0

    @property
    def key(self) -> tuple[Client, str, bool]:
        return self.client, self.request.topic, self.request.is_write


class RequestQueue:
    """It holds at most one read and one write for each sensor or output."""

    def __init__(self) -> None:
        self._jobs: dict[tuple[Client, str, bool], Job] = {}
        self._misses: dict[Point, Counter[int | None]] = {}  # since its last answer, by the value written
        self._device_misses: Counter[int] = Counter()  # likewise, by device id

    def __bool__(self) -> bool:
        return bool(self._jobs)

    def add(self, client: Client, request: Request, answered: Answer | None = None) -> Job:
        """A write takes the place of an earlier one, so that no "on" can follow a later "off"."""
        job = Job(client, request, answered, trio.current_time())
        earlier = self._jobs.get(job.key)
        if earlier is not None and earlier.request == request:
            earlier.answered = answered
            return earlier
        self._jobs[job.key] = job
        return job

    def remove(self, job: Job) -> None:
        if self._jobs.get(job.key) is job:
            del self._jobs[job.key]

    def forget(self, client: Client) -> None:
        self._jobs = {key: job for key, job in self._jobs.items() if job.client is not client}

    def writes_of(self, client: Client) -> list[Request]:
        return [job.request for job in self._jobs.values() if job.client is client and job.request.is_write]

    def next(self, now_ms: int) -> Job | None:
        """It stays in the queue until it is removed. A write whose lease is over is dropped."""
        for job in list(self._jobs.values()):
            if job.request.until_ms is not None and now_ms >= job.request.until_ms:
                self.remove(job)
        return min(self._jobs.values(), key=self._rank, default=None)

    @property
    def has_urgent_write(self) -> bool:
        return any(map(self._is_urgent_write, self._jobs.values()))

    def _is_urgent_write(self, job: Job) -> bool:
        return job.request.is_write and self._misses_of(job) < (1 if self._seems_dead(job) else _DEAD_AFTER)

    def _rank(self, job: Job) -> tuple[int, float]:
        if self._is_urgent_write(job):
            urgency = 3 if self._seems_dead(job) else 0 if job.request.until_ms is None else 1
            return urgency, job.queued_at + _GIVE_WAY_S * self._device_misses[job.request.point.device_id]
        if self._seems_dead(job) or self._misses_of(job) >= _TRIES:
            return 4, job.queued_at + _GIVE_WAY_S
        return 2 if job.confirms else 4, job.queued_at

    def _seems_dead(self, job: Job) -> bool:
        return self._device_misses[job.request.point.device_id] >= _DEAD_AFTER

    def _misses_of(self, job: Job) -> int:
        return self._misses.get(job.request.point, Counter())[job.request.value]

    def note_answer(self, job: Job) -> None:
        self._misses.pop(job.request.point, None)
        del self._device_misses[job.request.point.device_id]

    def note_loss(self, job: Job) -> bool:
        """Returns whether to try again. What was silent last time too gets one try only."""
        job.losses += 1
        self._misses.setdefault(job.request.point, Counter())[job.request.value] += 1
        self._device_misses[job.request.point.device_id] += 1
        return max(job.losses, self._misses_of(job)) < _TRIES and not self._seems_dead(job)
