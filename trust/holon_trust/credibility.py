"""Credibility: how far a viewer believes each witness.

The viewer's trust flows along good opinions. A witness can pass on only what reached it, so fake
identities share what honest holons gave them, however many they are. Global rankings such as
EigenTrust need someone to be trusted by all; here the only root is the viewer.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from holon_trust.index import Stance
from holon_trust.testimony import BAD_WEIGHT

MAX_HOPS = 4
HOP_WEIGHT = 0.85

# Thinner flows are not followed. There are at most 1 / MIN_FLOW thicker ones in a hop, so this bounds the
# cost of a walk whatever the size of the evidence.
MIN_FLOW = 2e-5

# A contact starts with this many, so that one honest difference of opinion does not silence it.
PRESUMED_AGREEMENTS = 3

Path = tuple[str, ...]  # from one of the viewer's contacts to a witness


@dataclass(frozen=True, slots=True)
class Standpoint:
    """The witnesses that one viewer can reach. Its contacts are those of whom it thinks well itself."""

    viewer: str
    credibility: Mapping[str, float]
    paths: Mapping[str, Path]
    voices: Mapping[str, float]  # how loud each contact is, 0..1; the viewer's vouches are a voice too


def walk(stances: Mapping[str, Stance], viewer: str) -> Standpoint:
    own = stances.get(viewer)
    if own is None:
        return Standpoint(viewer, {}, {}, {})
    # Relative to the best contact, because some viewers give top marks freely and others never.
    best = max(own.trusted.values(), default=1.0)
    voices = {
        contact: share / best * _accord(own, stances.get(contact)) for contact, share in own.trusted.items()
    }
    # What the viewer has seen for itself is not undone by a friend's praise.
    credibility, paths = _spread(stances, viewer, barred=own.distrusted | {viewer})
    return Standpoint(viewer, credibility, paths, voices | {viewer: 1.0})


def _accord(own: Stance, other: Stance | None) -> float:
    """How well a contact's opinions match the viewer's own, 0..1. A good worker can still be a liar."""
    if other is None:
        return 1.0
    trusted, also_trusted = own.trusted.keys(), other.trusted.keys()
    agreed = len(trusted & also_trusted) + len(own.distrusted & other.distrusted)
    disputed = len(trusted & other.distrusted) + len(also_trusted & own.distrusted)
    agreed += PRESUMED_AGREEMENTS
    # Squared, because a slanderer still agrees about many, and being half right must leave it nearly mute.
    return (agreed / (agreed + BAD_WEIGHT * disputed)) ** 2


def _spread(
    stances: Mapping[str, Stance], viewer: str, barred: frozenset[str]
) -> tuple[dict[str, float], dict[str, Path]]:
    """The weight that reaches each witness by all paths, and the one path that carries the most."""
    credibility: dict[str, float] = {}
    paths: dict[str, Path] = {}
    strongest = defaultdict(float, dict.fromkeys(barred, 1.0))  # no path beats 1, so none enters the barred
    front: list[tuple[str, float, float, Path]] = [(viewer, 1.0, 1.0, ())]
    for _ in range(MAX_HOPS):
        arrived: dict[str, float] = defaultdict(float)
        for witness, weight, path_weight, path in front:
            for subject, share in stances[witness].trusted.items():
                share *= HOP_WEIGHT
                if weight * share < MIN_FLOW:
                    break
                arrived[subject] += weight * share
                if path_weight * share > strongest[subject]:
                    strongest[subject] = path_weight * share
                    paths[subject] = (*path, subject)
        front = []
        for witness, weight in arrived.items():
            if witness not in barred:
                credibility[witness] = credibility.get(witness, 0.0) + weight
                if witness in stances:
                    front.append((witness, weight, strongest[witness], paths[witness]))
    return credibility, paths
