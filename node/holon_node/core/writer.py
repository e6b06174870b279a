"""The one writer: it commits whatever is waiting as one batch, and a lone decision at once."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

import trio

from holon_node.core.errors import HolonError
from holon_node.core.ports import Store
from holon_node.core.transaction import Transaction

T = TypeVar("T")

BATCH_DECISIONS = 256

log = logging.getLogger(__name__)


@dataclass
class _Waiting:
    decide: Callable[[Transaction], Any]
    done: trio.Event = field(default_factory=trio.Event)
    result: Any = None
    error: Exception | None = None


class Writer:
    def __init__(self, store: Store) -> None:
        self._store = store
        # No buffer: callers wait their turn, so the queue is only as long as there are callers.
        self._submit, self._queue = trio.open_memory_channel[_Waiting](0)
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

    async def run(self) -> None:
        async for first in self._queue:
            batch = [first]
            while len(batch) < BATCH_DECISIONS:
                try:
                    batch.append(self._queue.receive_nowait())
                except trio.WouldBlock:
                    break
            await self._commit(batch)
            for waiting in batch:
                waiting.done.set()

    async def _commit(self, batch: list[_Waiting]) -> None:
        transaction = Transaction(self._store)
        for waiting in batch:
            try:
                waiting.result = transaction.attempt(partial(waiting.decide, transaction))
            except Exception as error:
                waiting.error = error
        try:
            changes, acts = transaction.finish()
            if changes:
                await self._store.commit(changes)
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
