"""Hearsay: what the witnesses that a viewer can reach say of a subject.

Each of the viewer's contacts has one *voice*, which it shares with every witness reached through it.
Within a voice, witnesses count by credibility, which fakes cannot multiply. Between voices, nobody is
louder than one contact, so neither a close witness nor a crowd behind it can drown out the rest.
Capping each witness instead would reward an attacker for splitting into many.
"""

from holon_trust.assessment import Hearsay, Witness
from holon_trust.credibility import Standpoint
from holon_trust.index import Index
from holon_trust.testimony import BAD_WEIGHT, DAY_SECONDS, Testimony, fade

# The credibility at which a voice is half heard.
HALF_HEARD_CREDIBILITY = 0.03

# What witnesses say is halved if they have only this much backing between them.
RUMOUR_BACKING = 1e-4

# With less than this they are not heard at all. Their weight would be tiny, but even that decides a ranking
# of strangers, and would hand the choice to anyone on the edge of the viewer's reach.
MIN_BACKING = 1e-8

# A witness that has lately complained of more subjects than this spreads its credibility over them, so a
# crowd cannot sink everyone.
FULL_WEIGHT_COMPLAINTS = 10

# The most credible are heard first, so a crowd can push out only those whom each of its members outweighs.
MAX_WITNESSES_HEARD = 64
MAX_WITNESSES_SHOWN = 10

# Only reports this fresh can warn that a peer has turned.
WARNING_SECONDS = 14 * DAY_SECONDS


# Witness, word, whose voice it is part of, its claim on that voice, and its weight with the voice to itself.
# Plain tuples, because building named ones would be much of a query's time.
_Statement = tuple[str, Testimony, str, float, float]


def hear(index: Index, standpoint: Standpoint, subject: str, domain: str | None, now: float) -> Hearsay:
    statements, backing = _gather(index, standpoint, subject, domain, now)
    if backing <= MIN_BACKING:
        return Hearsay()
    claims: dict[str, float] = {}
    for _, _, contact, claim, _ in statements:
        claims[contact] = claims.get(contact, HALF_HEARD_CREDIBILITY) + claim
    weighed, fresh = [], []
    good = bad = bad_seconds = 0.0
    for witness, word, contact, claim, force in statements:
        voice = standpoint.voices[contact] * claim / claims[contact]
        if not (weight := voice * force):
            continue
        weighed.append((weight, witness, word.value))
        if word.value > 0:
            good += weight
        else:
            bad += weight
            bad_seconds += weight * (now - word.at)
        if now - word.at < WARNING_SECONDS and word.latest:
            fresh.append((word.at, voice if word.latest < 0 else -voice, contact))
    if not weighed:
        return Hearsay()
    total = good + bad
    witnesses = tuple(
        Witness(witness, value, weight / total, (standpoint.viewer, *standpoint.paths.get(witness, ())))
        for weight, witness, value in sorted(weighed, reverse=True)[:MAX_WITNESSES_SHOWN]
    )
    return Hearsay(
        score=good / total,
        weight=total * backing / (backing + RUMOUR_BACKING),
        count=len(weighed),
        witnesses=witnesses,
        warning=_warning(fresh),
        complaint_age_seconds=bad_seconds / bad if bad else 0.0,
    )


def _warning(reports: list[tuple[float, float, str]]) -> float:
    """The most by which complaints have outweighed praise since some moment, without the loudest voice.

    Each report is a time, a share of a voice that is negative for praise, and the contact whose voice it is.
    This is a CUSUM test. An average would not do, since the long good record before a turn would hide it.
    """
    lead = 0.0
    complaints: dict[str, float] = {}
    for _, share, contact in sorted(reports):
        lead += share
        if lead <= 0:
            lead, complaints = 0.0, {}
        elif share > 0:
            complaints[contact] = complaints.get(contact, 0.0) + share
    return max(0.0, lead - max(complaints.values(), default=0.0))


def _gather(
    index: Index, standpoint: Standpoint, subject: str, domain: str | None, now: float
) -> tuple[list[_Statement], float]:
    """What is said of the subject, by the most credible first, and the backing behind it all."""
    records = index.about.get(subject, {})
    viewer, paths, backings = standpoint.viewer, standpoint.paths, standpoint.backings
    witnesses = sorted(records.keys() & standpoint.credibility.keys())
    witnesses.sort(key=standpoint.credibility.__getitem__, reverse=True)
    statements: list[_Statement] = []
    total = 0.0
    for witness in [viewer, *witnesses] if viewer in records else witnesses:
        word = records[witness].vouch(domain) if witness == viewer else records[witness].word(domain)
        path = paths.get(witness) or (viewer,)
        # Praise from a witness that is reached through the subject is self-praise at one remove.
        if word is None or (word.value >= 0 and subject in path):
            continue
        backing = backings[witness]
        if word.value >= 0:
            claim, force = backing, word.strength * fade(now - word.at, False)
        else:
            # A contact has one voice anyway, and a reputation service must be free to warn of thousands.
            if witness not in standpoint.voices:
                complaints = index.complaints[witness]
                subjects = complaints.subjects * fade(now - complaints.at, True)
                if subjects > FULL_WEIGHT_COMPLAINTS:
                    backing *= FULL_WEIGHT_COMPLAINTS / subjects
            claim, force = BAD_WEIGHT * backing, BAD_WEIGHT * word.strength * fade(now - word.at, True)
        statements.append((witness, word, path[0], claim, force))
        total += backing
        if len(statements) == MAX_WITNESSES_HEARD:
            break
    return statements, total
