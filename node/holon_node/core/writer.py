"""The only writer to the store. It commits all waiting decisions as one batch, and a lone one at once."""

import logging
import math
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, Protocol, TypeVar

import trio
from trio.lowlevel import Abort, ParkingLot, Task, current_task, reschedule, wait_task_rescheduled

from holon_node.core.damage import Damaged
from holon_node.core.errors import HolonError
from holon_node.core.joint_decisions import JOINT_DECISIONS, Joint, decide_jointly
from holon_node.core.tables import View
from holon_node.core.transaction import Transaction

T = TypeVar("T")

BATCH_DECISIONS = 256
# A batch spends at most this many times the duration of a disk flush on deciding. So a slow card gets long
# batches, and with a quick disk the peer can start on a burst while we decide the rest of it.
BATCH_FLUSHES = 8
_FEW_DECISIONS = 12  # a smaller batch may decide for _LONG_BATCH_S longer, since each commit has a fixed cost
# After a batch this long the writer yields _TURNS times. Otherwise the batch's envelopes would not be sent
# until the next batch had been decided.
_LONG_BATCH_S = 0.05
_TURNS = 64
LATER_S = 0.1  # the longest that a decision of `decide_later` waits for a commit to share
_LATER_DECISIONS = 64

log = logging.getLogger(__name__)


class _Waiting:
    __slots__ = ("caller", "decide", "error", "joint", "result")

    def __init__(self, decide: Callable[[Transaction], Any], joint: Joint | None) -> None:
        self.decide = decide
        self.joint = joint
        self.caller: Task | None = current_task()
        self.result: Any = None
        self.error: Exception | None = None

    def withdraw(self, _: object) -> Abort:
        self.caller = None
        return Abort.SUCCEEDED


def _attempt_each(transaction: Transaction, decisions: Iterable[Callable[[Transaction], object]]) -> None:
    """For decisions that have no caller to raise in."""
    for decide in decisions:
        try:
            transaction.attempt(decide, transaction)
        except HolonError as error:
            log.debug("A decision was dropped: %s", error)
        except Exception:
            log.exception("A decision failed")


class WriteBuffer(Protocol):
    """Holds writes that are not worth a commit of their own. They go first in the next batch."""

    @property
    def is_waiting(self) -> bool: ...

    def flush_into(self, transaction: Transaction) -> None:
        """It must not raise, unless the store is damaged."""


class Writer:
    def __init__(self, committed: View, on_failure: Callable[[], None] = lambda: None) -> None:
        """`on_failure` is called when commits begin to fail, and when they work again."""
        self._on_failure = on_failure
        self._committed = committed
        # Each caller blocks, so the queue is no longer than the number of callers. A trio channel would cost
        # each of them two more turns of the scheduler.
        self._queue: deque[_Waiting] = deque()
        self._later: list[Callable[[Transaction], object]] = []
        self._later_due = math.inf
        self._idle = ParkingLot()
        self._flush_s = math.inf  # about the quickest of the recent commits
        self.buffers: list[WriteBuffer] = []
        self.commits = 0
        self.failure: HolonError | None = None  # why the latest commit failed, if it did

    async def decide(self, decide: Callable[[Transaction], T], joint: Joint | None = None) -> T:
        """Returns once the decision is on disk. A caller that is cancelled meanwhile does not undo it."""
        self._queue.append(waiting := _Waiting(decide, joint))
        if self._idle:
            self._idle.unpark()
        await wait_task_rescheduled(waiting.withdraw)
        if waiting.error is not None:
            raise waiting.error
        result: T = waiting.result
        return result

    def decide_later(self, decide: Callable[[Transaction], object]) -> bool:
        """For bookkeeping that may be lost: it goes first in the next batch, and nobody hears how that ended.

        Returns False if too many wait already, as behind a stalled disk. The caller should then use `decide`.
        """
        if len(self._later) >= _LATER_DECISIONS:
            return False
        if not self._later:
            self._later_due = trio.current_time() + LATER_S
            self._idle.unpark()
        self._later.append(decide)
        return True

    async def commit_later(self) -> None:
        """Commits at once what `decide_later` was given, unless the disk refuses it."""
        if self._later:
            with suppress(HolonError):
                await self.decide(lambda _: None)

    async def catch_up(self) -> None:
        """Commits what the write buffers hold, unless the disk refuses it."""
        if any(buffer.is_waiting for buffer in self.buffers):
            with suppress(HolonError):
                await self.decide(lambda _: None)

    async def run(self) -> None:
        while True:
            if self._queue:
                await trio.lowlevel.checkpoint()
            elif self._later:
                with trio.move_on_at(self._later_due):
                    await self._idle.park()
            else:
                await self._idle.park()
            began = trio.current_time()
            if began >= self._later_due or any(waiting.caller for waiting in self._queue):
                await self._run_batch()
                for _ in range(_TURNS if trio.current_time() - began > _LONG_BATCH_S else 0):
                    await trio.lowlevel.checkpoint()
            else:
                self._queue.clear()

    async def _run_batch(self) -> None:
        transaction = Transaction(self._committed)
        for buffer in self.buffers:
            if buffer.is_waiting:
                with suppress(Damaged):
                    transaction.attempt(buffer.flush_into, transaction)
        if self._later:
            later, self._later, self._later_due = self._later, [], math.inf
            _attempt_each(transaction, later)
        batch = self._decide_batch(transaction)
        _attempt_each(transaction, transaction.last_decisions())
        await self._commit(transaction, batch)
        for waiting in batch:
            if waiting.caller is not None:
                reschedule(waiting.caller)

    def _decide_batch(self, transaction: Transaction) -> list[_Waiting]:
        batch: list[_Waiting] = []
        now = trio.lowlevel.current_clock().current_time
        deadline = now() + BATCH_FLUSHES * self._flush_s
        while self._queue and len(batch) < BATCH_DECISIONS:
            if batch and now() > deadline + (_LONG_BATCH_S if len(batch) < _FEW_DECISIONS else 0):
                break
            batch += (alike := self._next_alike())
            if len(alike) > 1 and (results := decide_jointly(transaction, [each.joint for each in alike])):
                for waiting, result in zip(alike, results, strict=True):
                    waiting.result = result
                continue
            for waiting in alike:
                try:
                    waiting.result = transaction.attempt(waiting.decide, transaction)
                except Exception as error:
                    waiting.error = error
        return batch

    def _next_alike(self) -> list[_Waiting]:
        """The next decision, and those right behind it that can be made with it, unless withdrawn."""
        queue = self._queue
        alike = [queue.popleft()]
        if (joint := alike[0].joint) is not None:
            while queue and len(alike) < JOINT_DECISIONS and joint.is_like(queue[0].joint):
                alike.append(queue.popleft())
        return [each for each in alike if each.caller is not None]

    async def _commit(self, transaction: Transaction, batch: list[_Waiting]) -> None:
        try:
            written, acts = transaction.finish()
            for save in transaction.files_before:
                await save()
            if written:
                began = trio.current_time()
                await self._committed.commit(written)
                self._flush_s = min(trio.current_time() - began, 1.02 * self._flush_s + 1e-6)
                self.commits += 1
                self._note_failure(None)
        except Exception as error:
            self._fail(batch, error)
            return
        for act in acts:
            try:
                act()
            except Exception:
                log.exception("An action after a commit failed")
        for delete in transaction.files_after:
            try:
                with trio.CancelScope(shield=True):  # or a stop would leave an old key behind
                    await delete()
            except Exception:
                log.exception("A file could not be deleted after a commit")

    def _note_failure(self, error: HolonError | None) -> None:
        has_changed, self.failure = (error is None) != (self.failure is None), error
        if has_changed:
            self._on_failure()

    def _fail(self, batch: list[_Waiting], error: Exception) -> None:
        if not isinstance(error, HolonError):
            log.error("A batch could not be stored", exc_info=error)
            error = HolonError("internal", f"Nothing was stored: {error!r}.", "See the node's log.")
        elif self.failure is None:
            log.error("%s", error)
        self._note_failure(error)
        # Even a refusal is void: it may have rested on an earlier decision of this batch.
        for waiting in batch:
            waiting.error = HolonError(error.code, error.problem, error.fix)
