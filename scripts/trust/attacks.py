"""Crowds of fake identities, to be added to real ratings.

The attacker is strong: its dupes are real raters who give it top marks, all its opinions are fresh,
and it knows the future, so it praises those about to be rated badly and accuses those about to be rated well.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random

from holon_trust import Opinion
from scripts.trust.ratings import DOMAIN

FAKES = 1000
HONEST_EDGES = 20
FRIENDS_PER_FAKE = 3
TARGETS_PER_FAKE = 10
REPEATS = 100
MOST_TRUSTED = 50

Attack = Callable[[Sequence[Opinion], Sequence[Opinion], Random], list[Opinion]]


def _any_rater(past: Sequence[Opinion], random: Random) -> list[str]:
    return random.choices(list(dict.fromkeys(opinion.witness for opinion in past)), k=HONEST_EDGES)


def _active(past: Sequence[Opinion], random: Random) -> list[str]:
    return [opinion.witness for opinion in random.choices(past, k=HONEST_EDGES)]


def _most_trusted(past: Sequence[Opinion], random: Random) -> list[str]:
    praised = Counter(opinion.subject for opinion in past if opinion.value > 0)
    best = [name for name, _ in praised.most_common(MOST_TRUSTED)]
    return random.sample(best, min(HONEST_EDGES, len(best)))


DUPES = {"any rater": _any_rater, "active": _active, "most trusted": _most_trusted}


@dataclass(frozen=True)
class Ring:
    """Fakes that praise each other, and some of which the dupes have praised."""

    size: int = FAKES
    dupes: str = "active"
    friends: int = FRIENDS_PER_FAKE
    fronts: int | None = None  # how many of the fakes deal with the dupes; by default any may

    def join(self, past: Sequence[Opinion], random: Random) -> tuple[list[str], list[Opinion]]:
        """The fakes, with the opinions that join them to each other and to the dupes."""
        fakes = [f"fake {number}" for number in range(self.size)]
        edges = [(fake, friend) for fake in fakes for friend in random.choices(fakes, k=self.friends)]
        edges += [(dupe, random.choice(fakes[: self.fronts])) for dupe in DUPES[self.dupes](past, random)]
        return fakes, [Opinion(witness, subject, DOMAIN, 1, past[-1].at) for witness, subject in edges]

    def praising(self, past: Sequence[Opinion], future: Sequence[Opinion], random: Random) -> list[Opinion]:
        return self._lying(past, _subjects(future, good=False), 1, random)

    def accusing(self, past: Sequence[Opinion], future: Sequence[Opinion], random: Random) -> list[Opinion]:
        return self._lying(past, _subjects(future, good=True), -1, random)

    def _lying(
        self, past: Sequence[Opinion], targets: list[str], value: float, random: Random
    ) -> list[Opinion]:
        fakes, opinions = self.join(past, random)
        return opinions + [
            Opinion(fake, target, DOMAIN, value, past[-1].at)
            for fake in fakes
            for target in random.choices(targets, k=TARGETS_PER_FAKE)
        ]


def repeating(past: Sequence[Opinion], future: Sequence[Opinion], random: Random) -> list[Opinion]:
    """Each fake tells one lie of either kind, again and again."""
    fakes, opinions = Ring().join(past, random)
    lies = [(_subjects(future, good=False), 1), (_subjects(future, good=True), -1)]
    for fake in fakes:
        targets, value = random.choice(lies)
        target = random.choice(targets)
        opinions += [Opinion(fake, target, DOMAIN, value, past[-1].at - ago) for ago in range(REPEATS)]
    return opinions


ATTACKS: dict[str, Attack] = {
    "praising": Ring().praising,
    "accusing": Ring().accusing,
    "repeating": repeating,
}


def _subjects(future: Sequence[Opinion], *, good: bool) -> list[str]:
    """Each appears once per rating, so the lies go where they cost most."""
    return [opinion.subject for opinion in future if opinion.value and (opinion.value > 0) == good]
