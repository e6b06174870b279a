"""An assessment: a score, and the reasons for it."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Experience:
    """The viewer's own verdicts on the subject. A fresh verdict of 1 or -1 weighs 1."""

    good: float = 0.0
    bad: float = 0.0
    count: int = 0
    score: float = 0.5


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

    score: float = 0.5
    count: int = 0
    witnesses: tuple[Witness, ...] = ()  # the weightiest few, weightiest first


@dataclass(frozen=True, slots=True)
class Assessment:
    """One viewer's judgement of one subject. The defaults describe a stranger."""

    score: float = 0.5
    confidence: float = 0.0
    own: Experience = Experience()
    hearsay: Hearsay = Hearsay()
    own_share: float = 0.0
    hearsay_share: float = 0.0
