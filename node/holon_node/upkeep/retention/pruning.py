"""One small step of pruning. Rules and pins are read in the step that deletes, so neither can be stale."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from holon_node.core import history
from holon_node.core.features import features_of
from holon_node.core.hooks import Expired, Pinned
from holon_node.core.steps import Step
from holon_node.core.tables import number_key
from holon_node.upkeep.retention import ages, records
from holon_node.upkeep.retention.chain_cuts import Cut, StoredEvent, row_at, rows_after
from holon_node.upkeep.retention.records import PROGRESS, SPARED, PruningProgress
from holon_node.upkeep.retention.settings import rules_of

# In one step. They bound how long the node's other work waits.
JUDGED_EVENTS = 200
COUNTED_EVENTS = 1000
READ_BYTES = 4 * 1024 * 1024

# A round gives up on the spared events after this many steps in a row that free none.
_FRUITLESS_STEPS = 5


@dataclass(frozen=True)
class Review:
    """How far the recheck of spared events has come. After a restart it begins again."""

    after: int = 0
    fruitless: int = 0


class _Budget:
    def __init__(self, events: int) -> None:
        self._events = events
        self._bytes = READ_BYTES

    @property
    def is_spent(self) -> bool:
        return self._events <= 0 or self._bytes <= 0

    def over(self, rows: Iterable[StoredEvent]) -> Iterator[StoredEvent]:
        """A row is charged when the next is asked for, so one that ends a loop is free."""
        for row in rows:
            if self.is_spent:
                return
            yield row
            self._events -= 1
            self._bytes -= row.size_bytes


def prune(step: Step, review: Review) -> tuple[bool, Review]:
    """Whether there is more to do, and where the review stands."""
    if step.holon.hold is not None:  # its owner has yet to find out what happened
        return False, review
    return _Pruning(step).run(review)


class _Pruning:
    def __init__(self, step: Step) -> None:
        self._step = step
        self._saved = step.get(PROGRESS)
        current = records.under(rules_of(step), self._saved)
        self._pools = dict(current.pools)
        self._counted = current.counted
        self._lasting_bytes = current.lasting_bytes
        self._cut = Cut(step)

    def run(self, review: Review) -> tuple[bool, Review]:
        step, uptime_ms = self._step, ages.note_uptime(self._step)
        counting, judging = _Budget(COUNTED_EVENTS), _Budget(JUDGED_EVENTS)
        self._count(counting)
        for name in self._pools:
            self._expire(name, uptime_ms, judging)
        more = counting.is_spent or judging.is_spent
        if not more:
            more, review = self._review(review, judging)
        self._cut.seal()
        longest_ms = max(pool.rule.age_ms or 0 for pool in self._pools.values())
        ages.forget_marks(step, uptime_ms - longest_ms)
        now = PruningProgress(pools=self._pools, counted=self._counted, lasting_bytes=self._lasting_bytes)
        if now != self._saved:
            step.put(PROGRESS, b"", now)
        return more, review

    @cached_property
    def _pins(self) -> list[Pinned]:
        return [pin(self._step) for pin in features_of(self._step.runtime).pins]

    @cached_property
    def _limit(self) -> int:
        """No event after this one may go. The last always stays, for the head to name."""
        cursors = (pin.after for pin in self._pins if pin.after is not None)
        return min(self._counted, history.head(self._step).seq - 1, *cursors)

    def _count(self, budget: _Budget) -> None:
        """Adds new events' sizes to their pools. Doing it here keeps the recording of events cheap."""
        added = dict.fromkeys(self._pools, 0)
        for row in budget.over(rows_after(self._step, self._counted)):
            for name in records.pools_of(row.streams, self._pools):
                added[name] += row.size_bytes
            self._counted = row.seq
        for name, pool in self._pools.items():
            self._pools[name] = pool.changed(held_bytes=pool.held_bytes + added[name])

    def _expire(self, name: str, uptime_ms: int, budget: _Budget) -> None:
        pool = self._pools[name]
        age_ms, size_bytes = pool.rule.age_ms, pool.rule.size_bytes
        aged = 0 if age_ms is None else ages.last_event_by(self._step, uptime_ms - age_ms)
        for row in budget.over(rows_after(self._step, pool.through, name)):
            is_full = size_bytes is not None and pool.held_bytes > size_bytes
            if not (row.seq <= aged or is_full) or row.seq > self._limit:
                return
            is_member = name in records.pools_of(row.streams, self._pools)
            held_bytes = pool.held_bytes - (row.size_bytes if is_member else 0)
            pool = self._pools[name] = pool.changed(through=row.seq, held_bytes=held_bytes)
            if is_member:
                self._judge(row)

    def _review(self, review: Review, budget: _Budget) -> tuple[bool, Review]:
        after, freed = review.after, False
        for row in budget.over(self._spared_after(after)):
            after = row.seq
            freed |= self._judge(row)
        if not budget.is_spent:
            return False, Review()
        fruitless = 0 if freed else review.fruitless + 1
        return fruitless < _FRUITLESS_STEPS, Review(after, fruitless % _FRUITLESS_STEPS)

    def _spared_after(self, seq: int) -> Iterator[StoredEvent]:
        for key, _ in self._step.scan(SPARED, after=number_key(seq)):
            if (row := row_at(self._step, int.from_bytes(key))) is not None:
                yield row

    def _judge(self, row: StoredEvent) -> bool:
        """Deletes an expired event unless it must be kept, and returns whether it did."""
        step, features = self._step, features_of(self._step.runtime)
        through = min(self._pools[name].through for name in records.pools_of(row.streams, self._pools))
        if row.seq > through:  # another of its streams holds it, and will come to it
            self._note_spared(row, False)
            return False
        if features.is_lasting(row.type):
            self._lasting_bytes += row.size_bytes
            self._note_spared(row, False)
            return False
        expired = Expired(row.seq, row.type, row.task, row.signed, through, row.streams)
        # The links come first, so that no feature is asked about a damaged event.
        plan = self._cut.plan(row)
        if plan is None or self._is_needed(expired):
            self._note_spared(row, True)
            return False
        self._cut.remove(row, *plan)
        self._note_spared(row, False)
        for clean_up in features.on_prune:
            clean_up(step, expired)
        return True

    def _is_needed(self, event: Expired) -> bool:
        return (
            event.seq > self._limit
            or any(event.seq in pin.events for pin in self._pins)
            or any(needs(self._step, event) for needs in features_of(self._step.runtime).needs)
        )

    def _note_spared(self, row: StoredEvent, is_spared: bool) -> None:
        key = number_key(row.seq)
        if is_spared != (self._step.get(SPARED, key) is not None):
            self._step.put(SPARED, key, row.size_bytes if is_spared else None)
