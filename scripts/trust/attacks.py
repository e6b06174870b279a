"""Crowds of fake identities, to be added to real ratings.

The attacker is strong: its dupes are active raters who give it top marks, all its opinions are fresh,
and it knows the future, so it praises those about to be rated badly and accuses those about to be rated well.
"""

from collections.abc import Callable, Sequence
from random import Random

from holon_trust import Opinion
from scripts.trust.ratings import DOMAIN

FAKES = 1000
HONEST_EDGES = 20
FRIENDS_PER_FAKE = 3
TARGETS_PER_FAKE = 10
REPEATS = 100

Attack = Callable[[Sequence[Opinion], Sequence[Opinion], Random], list[Opinion]]


def crowd(past: Sequence[Opinion], random: Random, size: int = FAKES) -> tuple[list[str], list[Opinion]]:
    """Fakes, with the opinions that join them to each other and that dupes gave some of them."""
    now = past[-1].at
    fakes = [f"fake {number}" for number in range(size)]
    edges = [(fake, friend) for fake in fakes for friend in random.choices(fakes, k=FRIENDS_PER_FAKE)]
    edges += [(opinion.witness, random.choice(fakes)) for opinion in random.choices(past, k=HONEST_EDGES)]
    return fakes, [Opinion(witness, subject, DOMAIN, 1, now) for witness, subject in edges]


def praising(past: Sequence[Opinion], future: Sequence[Opinion], random: Random) -> list[Opinion]:
    return _lying(past, _subjects(future, good=False), 1, random)


def accusing(past: Sequence[Opinion], future: Sequence[Opinion], random: Random) -> list[Opinion]:
    return _lying(past, _subjects(future, good=True), -1, random)


def repeating(past: Sequence[Opinion], future: Sequence[Opinion], random: Random) -> list[Opinion]:
    """Each fake tells one lie of either kind, again and again."""
    fakes, opinions = crowd(past, random)
    lies = [(_subjects(future, good=False), 1), (_subjects(future, good=True), -1)]
    for fake in fakes:
        targets, value = random.choice(lies)
        target = random.choice(targets)
        opinions += [Opinion(fake, target, DOMAIN, value, past[-1].at - ago) for ago in range(REPEATS)]
    return opinions


ATTACKS: dict[str, Attack] = {"praising": praising, "accusing": accusing, "repeating": repeating}


def _lying(past: Sequence[Opinion], targets: list[str], value: float, random: Random) -> list[Opinion]:
    fakes, opinions = crowd(past, random)
    return opinions + [
        Opinion(fake, target, DOMAIN, value, past[-1].at)
        for fake in fakes
        for target in random.choices(targets, k=TARGETS_PER_FAKE)
    ]


def _subjects(future: Sequence[Opinion], *, good: bool) -> list[str]:
    """Each appears once per rating, so the lies go where they cost most."""
    return [opinion.subject for opinion in future if opinion.value and (opinion.value > 0) == good]
