"""The one writer: it commits whatever is waiting as one batch, and a lone decision at once."""

import logging
import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol, TypeVar

import trio

from holon_node.core.errors import HolonError
from holon_node.core.ports import Store
from holon_node.core.transaction import Transaction

T = TypeVar("T")

BATCH_DECISIONS = 256
# A batch decides for at most this many flushes' time. A slow card thus gets long batches, and on a quick
# disk the peer can start on the first part of a burst while we decide the rest.
BATCH_FLUSHES = 8

log = logging.getLogger(__name__)


@dataclass
class _Waiting:
    decide: Callable[[Transaction], Any]
    done: trio.Event = field(default_factory=trio.Event)
    result: Any = None
    error: Exception | None = None


class Rider(Protocol):
    """Has writes that can wait for a commit that somebody else causes. They go first in its batch."""

    @property
    def is_waiting(self) -> bool: ...

    def ride(self, transaction: Transaction) -> None:
        """It must not raise."""


class Writer:
    def __init__(self, store: Store) -> None:
        self._store = store
        # No buffer: callers wait their turn, so the queue is only as long as there are callers.
        self._submit, self._queue = trio.open_memory_channel[_Waiting](0)
        self._flush_s = math.inf  # about the quickest of the recent commits
        self.riders: list[Rider] = []
        self.commits = 0
        self.failure: HolonError | None = None  # why the latest commit failed, if it did

    async def decide(self, decide: Callable[[Transaction], T]) -> T:
        """Returns once the decision is on disk. A caller that is cancelled meanwhile does not undo it."""
        waiting = _Waiting(decide)
        await self._submit.send(waiting)
        await waiting.done.wait()
        if waiting.error is not None:
            raise waiting.error
        result: T = waiting.result
        return result

    async def catch_up(self) -> None:
        """Stores what riders have waiting, if the disk will take it."""
        if any(rider.is_waiting for rider in self.riders):
            with suppress(HolonError):
                await self.decide(lambda _: None)

    async def run(self) -> None:
        async for first in self._queue:
            transaction = Transaction(self._store)
            for rider in self.riders:
                if rider.is_waiting:
                    rider.ride(transaction)
            batch = self._decide_batch(transaction, first)
            await self._commit(transaction, batch)
            for waiting in batch:
                waiting.done.set()

    def _decide_batch(self, transaction: Transaction, waiting: _Waiting) -> list[_Waiting]:
        batch: list[_Waiting] = []
        deadline = trio.current_time() + BATCH_FLUSHES * self._flush_s
        while True:
            batch.append(waiting)
            try:
                waiting.result = transaction.attempt(partial(waiting.decide, transaction))
            except Exception as error:
                waiting.error = error
            if len(batch) >= BATCH_DECISIONS or trio.current_time() > deadline:
                return batch
            try:
                waiting = self._queue.receive_nowait()
            except trio.WouldBlock:
                return batch

    async def _commit(self, transaction: Transaction, batch: list[_Waiting]) -> None:
        try:
            changes, acts = transaction.finish()
            if changes:
                began = trio.current_time()
                await self._store.commit(changes)
                self._flush_s = min(trio.current_time() - began, 1.02 * self._flush_s + 1e-6)
                self.commits += 1
                self.failure = None
        except Exception as error:
            self._fail(batch, error)
            return
        for act in acts:
            try:
                act()
            except Exception:
                log.exception("An action after a commit failed")

    def _fail(self, batch: list[_Waiting], error: Exception) -> None:
        if not isinstance(error, HolonError):
            log.error("A batch could not be stored", exc_info=error)
            error = HolonError("internal", f"Nothing was stored: {error!r}.", "See the node's log.")
        elif self.failure is None:
            log.error("%s", error)
        self.failure = error
        # Even a refusal is void: it may have rested on an earlier decision of this batch.
        for waiting in batch:
            waiting.error = HolonError(error.code, error.problem, error.fix)
