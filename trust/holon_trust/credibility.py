"""Credibility: how far a viewer believes each witness.

The viewer's trust flows along good opinions. A witness can pass on only what reached it, so fake
identities share what honest holons gave them, however many they are. Global rankings such as
EigenTrust need someone to be trusted by all; here the only root is the viewer.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from holon_trust.index import Stance

MAX_HOPS = 4
HOP_WEIGHT = 0.85

Path = tuple[str, ...]  # from one of the viewer's contacts to a witness


@dataclass(frozen=True, slots=True)
class Standpoint:
    """The witnesses that one viewer can reach."""

    viewer: str
    credibility: Mapping[str, float]
    paths: Mapping[str, Path]


def walk(stances: Mapping[str, Stance], viewer: str) -> Standpoint:
    if viewer not in stances:
        return Standpoint(viewer, {}, {})
    # What the viewer has seen for itself is not undone by a friend's praise.
    barred = stances[viewer].distrusted | {viewer}
    return Standpoint(viewer, _spread(stances, viewer, barred), _strongest_paths(stances, viewer, barred))


def _spread(stances: Mapping[str, Stance], viewer: str, barred: frozenset[str]) -> dict[str, float]:
    credibility: dict[str, float] = {}
    front = {viewer: 1.0}
    for _ in range(MAX_HOPS):
        arrived: dict[str, float] = {}
        for witness, weight in front.items():
            if stance := stances.get(witness):
                passed_on = weight * HOP_WEIGHT
                for subject, share in stance.trusted.items():
                    arrived[subject] = arrived.get(subject, 0.0) + passed_on * share
        front = {witness: weight for witness, weight in arrived.items() if weight and witness not in barred}
        for witness, weight in front.items():
            credibility[witness] = credibility.get(witness, 0.0) + weight
    return credibility


def _strongest_paths(stances: Mapping[str, Stance], viewer: str, barred: frozenset[str]) -> dict[str, Path]:
    """Bellman-Ford, for the single path to each witness that carries the most weight."""
    strongest = dict.fromkeys(barred, 1.0)  # no path can beat this, so none enters them
    paths: dict[str, Path] = {}
    front: dict[str, tuple[float, Path]] = {viewer: (1.0, ())}
    for _ in range(MAX_HOPS):
        improved: dict[str, tuple[float, Path]] = {}
        for witness, (weight, path) in front.items():
            if stance := stances.get(witness):
                passed_on = weight * HOP_WEIGHT
                for subject, share in stance.trusted.items():
                    if passed_on * share > strongest.get(subject, -1.0):
                        strongest[subject] = passed_on * share
                        paths[subject] = (*path, subject)
                        improved[subject] = passed_on * share, paths[subject]
        front = improved
    return paths
