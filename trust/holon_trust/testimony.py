"""Testimony: all that one witness says of one subject, merged so that repeating it gains nothing.

Nothing here depends on the present time. Decay is exponential, so a weight is stored as of the latest
opinion and faded when it is read. That is what lets the index outlive a moving clock.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from holon_trust.opinions import Opinion

DAY_SECONDS = 86_400

# A good name has to be kept up, while lying low should not be a quick way to shed a bad one.
GOOD_HALF_LIFE_SECONDS = 45 * DAY_SECONDS
BAD_HALF_LIFE_SECONDS = 90 * DAY_SECONDS

# Most dealings go well, so a bad one tells more.
BAD_WEIGHT = 3

# One witness's 0.2 is another's 1, so the side that it takes counts for far more than the size.
SIZE_EXPONENT = 0.1

# What an opinion keeps of its weight when the same witness gives a newer one. By age alone, a thousand
# good tasks would pay for hundreds of bad ones. This way, three failures in a row undo any record.
SUPERSEDED_WEIGHT = 0.88

# Failures are counted among this many of the latest opinions, so that a long record's old slips are forgiven.
RECENT_OPINIONS = 10


def fade(age_seconds: float, bad: bool) -> float:
    return math.exp2(-age_seconds / (BAD_HALF_LIFE_SECONDS if bad else GOOD_HALF_LIFE_SECONDS))


@dataclass(frozen=True, slots=True)
class Testimony:
    value: float  # -1..1
    strength: float  # its size, flattened by SIZE_EXPONENT
    at: float  # the latest opinion; the weights below are as of then
    depth: float  # how many opinions the value effectively rests on
    good: float
    bad: float
    count: int
    latest: float  # the value of the latest opinion, or the lowest of several at that instant
    recent_failures: int


def merge(opinions: Sequence[Opinion]) -> Testimony:
    """A mean of one or more opinions, in which the later and the bad weigh more."""
    values_at: dict[float, list[float]] = defaultdict(list)
    for opinion in opinions:
        values_at[opinion.at].append(opinion.value)
    latest = max(values_at)
    total = total_weight = depth = good = bad = 0.0
    newer = recent_failures = 0
    for at, values in sorted(values_at.items(), reverse=True):
        # Opinions of one instant have no order, so they share their places in it equally.
        recency = sum(SUPERSEDED_WEIGHT ** (newer + place) for place in range(len(values))) / len(values)
        for value in sorted(values):
            newer += 1
            recent_failures += value < 0 and newer <= RECENT_OPINIONS
            freshness = fade(latest - at, value < 0)
            weight = recency * freshness * (BAD_WEIGHT if value < 0 else 1)
            total += weight * value
            total_weight += weight
            depth += recency * freshness
            good += freshness * max(0, value)
            bad += freshness * max(0, -value)
    mean = total / total_weight
    strength, last_value = abs(mean) ** SIZE_EXPONENT, min(values_at[latest])
    return Testimony(mean, strength, latest, depth, good, bad, len(opinions), last_value, recent_failures)


class PairRecord:
    """One witness's testimony on one subject, by domain. Asking for the domain None merges them all."""

    __slots__ = ("_vouch_elsewhere", "_vouches", "_work")

    def __init__(self, opinions: Sequence[Opinion]) -> None:
        self._work = _merge_by_domain([opinion for opinion in opinions if not opinion.vouch])
        self._vouches = _merge_by_domain([opinion for opinion in opinions if opinion.vouch])
        everywhere = [opinion for opinion in opinions if opinion.domain is None]
        self._vouch_elsewhere = merge(everywhere) if everywhere else None

    def work(self, domain: str | None) -> Testimony | None:
        return self._work.get(domain)

    def vouch(self, domain: str | None) -> Testimony | None:
        return self._vouches.get(domain, self._vouch_elsewhere)

    def word(self, domain: str | None) -> Testimony | None:
        """The lower of work and vouch, so that bad work ends a vouch, and a warning overrides good work."""
        work = self._work.get(domain)
        if not self._vouches:
            return work
        vouch = self.vouch(domain)
        return vouch if work is None or (vouch is not None and vouch.value < work.value) else work

    def latest_complaint(self) -> float | None:
        """When the witness last complained of the subject in any domain."""
        said = (*self._work.values(), *self._vouches.values(), self._vouch_elsewhere)
        return max((each.at for each in said if each and each.value < 0), default=None)


def _merge_by_domain(opinions: Sequence[Opinion]) -> dict[str | None, Testimony]:
    if not opinions:
        return {}
    by_domain: dict[str | None, list[Opinion]] = defaultdict(list)
    for opinion in opinions:
        by_domain[opinion.domain].append(opinion)
    overall = merge(opinions)
    if len(by_domain) == 1:
        return {opinions[0].domain: overall, None: overall}
    return {domain: merge(some) for domain, some in by_domain.items()} | {None: overall}
