"""When pruning runs: at start, once an hour, and sooner for a history that grows fast."""

import logging
from collections import deque
from itertools import accumulate

import trio

from holon_node.core import gaps, history
from holon_node.core.errors import HolonError
from holon_node.core.holons import all_holons
from holon_node.core.runtime import Runtime
from holon_node.core.steps import NODE, Scope, Step
from holon_node.core.tables import key_range, number_key
from holon_node.upkeep.retention.pruning import COUNTED_EVENTS, Review, prune
from holon_node.upkeep.retention.records import PROGRESS
from holon_node.upkeep.retention.settings import rules_of
from holon_protocol.errors import Invalid

_ROUND_MS = 3_600_000
_POLL_S = 60.0
_PAUSE_S = 0.01  # between steps, so that other decisions get commits to themselves
# A history does not wait for the hour once it has grown by this much, or this part of its smallest size.
_EARLY_BYTES = 16 * 1024 * 1024
_EARLY_SHARE = 16

log = logging.getLogger(__name__)


class PruningScheduler:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._due: deque[str] = deque()
        self._unstored: list[str] = []  # tried again at the next look: the disk may have room by then
        self._reviews: dict[str, Review] = {}
        self._heads: dict[bytes, int] = {}  # at the last look. Only a history that has moved can have grown
        self.failures: dict[str, str] = {}  # by holon, why its latest step failed

    async def run(self) -> None:
        runtime, round_ms, commits = self._runtime, 0, 0
        while True:
            is_round = runtime.clock.steady_ms() >= round_ms
            if is_round:
                round_ms = runtime.clock.steady_ms() + _ROUND_MS
            if is_round or runtime.writer.commits != commits:
                commits = runtime.writer.commits
                await self._enlist(everyone=is_round)
            # In turns, and for a while only, so that one flooded history does not keep the others waiting.
            until = trio.current_time() + _POLL_S
            while self._due and trio.current_time() < until:
                holon_id = self._due.popleft()
                if await self._step(holon_id):
                    self._due.append(holon_id)
                await trio.sleep(_PAUSE_S)
            if not self._due:
                await trio.sleep(_POLL_S)
                self._due.extend(self._unstored)
                self._unstored.clear()

    async def _enlist(self, *, everyone: bool) -> None:
        runtime, enlisted = self._runtime, set(self._due)
        before, self._heads = self._heads, self._read_heads()
        for holon in all_holons(runtime.view):
            is_as_before = self._heads.get(holon.prefix) == before.get(holon.prefix)
            if holon.id in enlisted or (is_as_before and not everyone):
                continue
            if everyone or self._is_early(holon.id):
                self._due.append(holon.id)
            await trio.lowlevel.checkpoint()

    def _read_heads(self) -> dict[bytes, int]:
        """A hash of each history's head. They are not decoded, so that a damaged one stops nothing."""
        rows = self._runtime.store.scan(history.HEADS.name, *key_range(b"", None), False)
        return {prefix: hash(head) for prefix, head in rows}

    def _is_early(self, holon_id: str) -> bool:
        try:
            return _has_grown(Scope(self._runtime, self._runtime.view, holon_id))
        except Exception:  # damage must not end the node. The step meets it too, and reports it
            return holon_id not in self.failures

    async def _step(self, holon_id: str) -> bool:
        runtime, review = self._runtime, self._reviews.get(holon_id, Review())
        try:
            async with runtime.part(gaps.PruningLock).lock:
                more, self._reviews[holon_id] = await runtime.writer.decide(
                    lambda transaction: prune(Step(runtime, transaction, holon_id, NODE), review)
                )
        except HolonError as error:
            self.failures[holon_id] = str(error)
            if holon_id not in self._unstored:
                self._unstored.append(holon_id)
        except Invalid as error:
            self.failures[holon_id] = str(error)
        except Exception as error:
            if holon_id not in self.failures:
                log.exception("Pruning the history of %s failed", holon_id)
            self.failures[holon_id] = repr(error)
        else:
            self.failures.pop(holon_id, None)
            return more
        return False


def _has_grown(scope: Scope) -> bool:
    progress = scope.get(PROGRESS)
    counted = 0 if progress is None else progress.counted
    if not 0 < (uncounted := history.head(scope).seq - counted) < COUNTED_EVENTS:
        return uncounted > 0
    sizes = [rule.size_bytes for rule in rules_of(scope).values() if rule.size_bytes is not None]
    enough_bytes = min([_EARLY_BYTES, *(size // _EARLY_SHARE for size in sizes)])
    added = accumulate(len(stored) for _, stored in scope.scan(history.EVENTS, after=number_key(counted)))
    return any(each >= enough_bytes for each in added)


async def run_pruning(runtime: Runtime) -> None:
    await runtime.part(PruningScheduler).run()
