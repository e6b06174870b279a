"""The opinions that a node knows of, and the questions that they answer."""

import math
from collections.abc import Iterable, Mapping
from types import MappingProxyType

from holon_trust.archive import Archive
from holon_trust.assessment import Assessment, blend, recall
from holon_trust.credibility import Standpoint, walk
from holon_trust.hearsay import hear
from holon_trust.index import Index
from holon_trust.opinions import Opinion

MAX_CACHED_VIEWERS = 64


class Evidence:
    """A changing set of opinions. An answer depends only on that set and on the arguments.

    Queries fill caches, so even they must not run on two threads at once.
    """

    def __init__(self, opinions: Iterable[Opinion] = ()) -> None:
        self._archive = Archive()
        self._index = Index()
        self._standpoints: dict[str, Standpoint] = {}  # the least recently used first
        for opinion in opinions:
            self._archive.add(opinion)
        self._index.update(self._archive.take_changes(math.inf))

    def add(self, opinion: Opinion) -> None:
        """Replaces any opinion with the same witness and id. One with no id replaces only its equal."""
        self._archive.add(opinion)

    def remove(self, witness: str, id: str) -> None:
        """Forgets that opinion, if it is here."""
        self._archive.remove(witness, id)

    def assess(self, *, viewer: str, subject: str, domain: str | None, now: float) -> Assessment:
        """What `viewer` should expect of `subject` in `domain`, or in all domains if that is None."""
        standpoint = self._standpoint(viewer, now)
        record = self._index.by.get(viewer, {}).get(subject)
        own = recall(record.work(domain) if record else None, now)
        return blend(own, hear(self._index, standpoint, subject, domain, now))

    def credibility(self, *, viewer: str, now: float) -> Mapping[str, float]:
        """A snapshot of the weight of every witness that `viewer` can reach, without the viewer itself."""
        return MappingProxyType(self._standpoint(viewer, now).credibility)

    def _standpoint(self, viewer: str, now: float) -> Standpoint:
        self._catch_up(now)
        standpoint = self._standpoints.pop(viewer, None) or walk(self._index.stances, viewer)
        self._standpoints[viewer] = standpoint
        if len(self._standpoints) > MAX_CACHED_VIEWERS:
            del self._standpoints[next(iter(self._standpoints))]
        return standpoint

    def _catch_up(self, now: float) -> None:
        if not math.isfinite(now):
            raise ValueError(f"now must be a finite number of Unix seconds, not {now}")
        if changed := self._index.update(self._archive.take_changes(now)):
            # A walk survives changes beyond its reach, so a flood from strangers forces no new one.
            self._standpoints = {
                viewer: standpoint
                for viewer, standpoint in self._standpoints.items()
                if viewer not in changed and standpoint.credibility.keys().isdisjoint(changed)
            }
