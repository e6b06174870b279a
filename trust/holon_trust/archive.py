"""Stores every opinion as it was given, and tracks which are not in the future at the time of a query."""

import math
from bisect import bisect_left, bisect_right, insort
from collections.abc import Hashable
from operator import itemgetter

from holon_trust.opinions import Opinion

Pair = tuple[str, str]  # witness, subject


class Archive:
    """Tracks which pairs an addition, a removal or the clock has touched, so only those are merged again."""

    def __init__(self) -> None:
        self._by_key: dict[Hashable, Opinion] = {}
        self._by_pair: dict[Pair, dict[Hashable, Opinion]] = {}
        self._timeline: list[tuple[float, Pair]] = []
        self._touched: dict[Pair, None] = {}  # a set that keeps its order, so that sums repeat exactly
        self._now = math.inf

    def add(self, opinion: Opinion) -> None:
        key = opinion if opinion.id is None else (opinion.witness, opinion.id)
        self._discard(key)
        if opinion.witness == opinion.subject:
            return
        pair = opinion.witness, opinion.subject
        self._by_key[key] = opinion
        self._by_pair.setdefault(pair, {})[key] = opinion
        insort(self._timeline, (opinion.at, pair))
        self._touched[pair] = None

    def remove(self, witness: str, id: str) -> None:
        self._discard((witness, id))

    def take_changes(self, now: float) -> dict[Pair, list[Opinion]]:
        """The opinions up to `now` of each pair that may differ since the last call. Time may run back."""
        start, end = sorted(
            bisect_right(self._timeline, time, key=itemgetter(0)) for time in (self._now, now)
        )
        touched = self._touched | {pair: None for _, pair in self._timeline[start:end]}
        self._touched, self._now = {}, now
        return {
            pair: [opinion for opinion in self._by_pair.get(pair, {}).values() if opinion.at <= now]
            for pair in touched
        }

    def _discard(self, key: Hashable) -> None:
        opinion = self._by_key.pop(key, None)
        if opinion is None:
            return
        pair = opinion.witness, opinion.subject
        del self._by_pair[pair][key]
        if not self._by_pair[pair]:
            del self._by_pair[pair]
        del self._timeline[bisect_left(self._timeline, (opinion.at, pair))]
        self._touched[pair] = None
