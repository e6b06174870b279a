"""An assessment: a score, the reasons for it, and how own experience and hearsay combine."""

import math
from dataclasses import dataclass

from holon_trust.testimony import Testimony, fade

NEUTRAL = 0.5

# One fresh verdict of the viewer's own, where all possible hearsay together weighs less than 1.
OWN_WEIGHT = 3


@dataclass(frozen=True, slots=True)
class Experience:
    """The viewer's own verdicts on the subject's work."""

    score: float = NEUTRAL  # what they say on their own, the latest most of all
    weight: float = 0.0  # how many fresh verdicts that score rests on
    good: float = 0.0  # the sum of the good values, each faded by its age
    bad: float = 0.0  # the same for the bad ones, as a positive number
    count: int = 0
    latest: float = 0.0  # the value of the latest one
    age_seconds: float = 0.0  # of the latest one
    recent_failures: int = 0  # how many of the last ten are bad


@dataclass(frozen=True, slots=True)
class Witness:
    """One witness's part in the hearsay."""

    id: str
    value: float  # all its opinions of the subject, merged into -1..1
    weight: float  # its share of the hearsay, 0..1
    path: tuple[str, ...]  # the strongest chain of good opinions, from the viewer to this witness


@dataclass(frozen=True, slots=True)
class Hearsay:
    """What credible others say of the subject."""

    score: float = NEUTRAL  # what they say on their own: the share of the weight that is praise
    weight: float = 0.0  # fresh, full praise from one trusted contact weighs about 1
    count: int = 0  # of the witnesses heard
    witnesses: tuple[Witness, ...] = ()  # the weightiest few, weightiest first
    warning: float = 0.0  # how far fresh complaints outweigh praise, in voices, without the loudest
    complaint_age_seconds: float = 0.0  # the mean age of the complaints, by weight


@dataclass(frozen=True, slots=True)
class Assessment:
    """One viewer's judgement of one subject. The defaults describe a stranger.

    `score` is the mean of `own.score`, `hearsay.score` and 0.5, weighted by `own_share`,
    `hearsay_share` and the remainder. `confidence` is the two shares together.
    """

    score: float = NEUTRAL
    confidence: float = 0.0
    own: Experience = Experience()
    hearsay: Hearsay = Hearsay()
    own_share: float = 0.0
    hearsay_share: float = 0.0


def recall(work: Testimony | None, now: float) -> Experience:
    if work is None:
        return Experience()
    age_seconds = now - work.at
    return Experience(
        score=NEUTRAL + math.copysign(math.sqrt(abs(work.value)), work.value) / 2,
        weight=work.depth * fade(age_seconds, work.value < 0),
        good=work.good * fade(age_seconds, bad=False),
        bad=work.bad * fade(age_seconds, bad=True),
        count=work.count,
        latest=work.latest,
        age_seconds=age_seconds,
        recent_failures=work.recent_failures,
    )


def blend(own: Experience, hearsay: Hearsay) -> Assessment:
    """Own experience takes its share first, and hearsay can only fill what is left."""
    own_share = _saturate(OWN_WEIGHT * own.weight)
    hearsay_share = (1 - own_share) * _saturate(hearsay.weight)
    score = NEUTRAL + own_share * (own.score - NEUTRAL) + hearsay_share * (hearsay.score - NEUTRAL)
    return Assessment(score, own_share + hearsay_share, own, hearsay, own_share, hearsay_share)


def _saturate(weight: float) -> float:
    return weight / (weight + 1)
