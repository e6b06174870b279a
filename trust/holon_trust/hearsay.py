"""Hearsay: what the witnesses that a viewer can reach say of a subject.

Each of the viewer's contacts has one *voice*, which it shares with every witness reached through it.
Within a voice, witnesses count by credibility, which fakes cannot multiply. Between voices, nobody is
louder than one contact, so neither a close witness nor a crowd behind it can drown out the rest.
Capping each witness instead would reward an attacker for splitting into many.
"""

import heapq
from collections import defaultdict
from typing import NamedTuple

from holon_trust.assessment import Hearsay, Witness
from holon_trust.credibility import Path, Standpoint
from holon_trust.index import Index
from holon_trust.testimony import BAD_WEIGHT, fade

# The credibility at which a voice is half heard. Far below it, hearsay is little more than rumour.
HALF_HEARD_CREDIBILITY = 0.003

# A witness that has lately praised more subjects than this spreads its credibility over them, and likewise
# for complaints. So a crowd cannot sink everyone, while a close witness has enough to spare for hundreds.
FULL_WEIGHT_SUBJECTS = 10

MAX_WITNESSES_SHOWN = 10


class _Statement(NamedTuple):
    witness: str
    value: float
    contact: str  # whose voice it is part of
    pull: float  # its claim on that voice
    force: float  # what it would count for with the voice to itself


def hear(index: Index, standpoint: Standpoint, subject: str, domain: str | None, now: float) -> Hearsay:
    statements = _statements(index, standpoint, subject, domain, now)
    pulls: dict[str, float] = defaultdict(float)
    for _, _, contact, pull, _ in statements:
        pulls[contact] += pull
    scales = {
        contact: _regard(index, standpoint.viewer, contact) / (pull + HALF_HEARD_CREDIBILITY)
        for contact, pull in pulls.items()
    }
    weighed = [
        (weight, witness, value)
        for witness, value, contact, pull, force in statements
        if (weight := pull * scales[contact] * force)
    ]
    if not weighed:
        return Hearsay()
    total = sum(weight for weight, _, _ in weighed)
    good = sum(weight for weight, _, value in weighed if value > 0)
    witnesses = tuple(
        Witness(witness, value, weight / total, (standpoint.viewer, *standpoint.paths.get(witness, ())))
        for weight, witness, value in heapq.nlargest(MAX_WITNESSES_SHOWN, weighed)
    )
    return Hearsay(score=good / total, weight=total, count=len(weighed), witnesses=witnesses)


def _statements(
    index: Index, standpoint: Standpoint, subject: str, domain: str | None, now: float
) -> list[_Statement]:
    statements = []
    path: Path
    for witness, record in index.about.get(subject, {}).items():
        if witness == standpoint.viewer:
            testimony, credibility, path = record.vouch(domain), 1.0, (witness,)
        elif witness in standpoint.credibility:
            testimony = record.word(domain)
            credibility, path = standpoint.credibility[witness], standpoint.paths[witness]
        else:
            continue
        if testimony is None:
            continue
        bad = testimony.value < 0
        if not bad and subject in path:
            continue  # the subject's own choice of witness: praise from it is self-praise
        volume = index.volumes[witness][bad]
        if volume.subjects > FULL_WEIGHT_SUBJECTS:
            credibility /= max(1, volume.subjects * fade(now - volume.at, bad) / FULL_WEIGHT_SUBJECTS)
        side = BAD_WEIGHT if bad else 1
        force = side * testimony.strength * fade(now - testimony.at, bad)
        statements.append(_Statement(witness, testimony.value, path[0], side * credibility, force))
    return statements


def _regard(index: Index, viewer: str, contact: str) -> float:
    """A voice is as loud as the viewer thinks well of its contact. The viewer's own vouch is one voice."""
    if contact == viewer:
        return 1.0
    testimony = index.by[viewer][contact].word(None)
    assert testimony is not None
    return testimony.strength
