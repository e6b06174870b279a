"""Credibility: how far a viewer believes each witness.

The viewer's trust flows along good opinions. A witness can pass on only what reached it, so fake
identities share what honest holons gave them, however many they are. Global rankings such as
EigenTrust need someone to be trusted by all; here the only root is the viewer.

That bounds a ring, but one busy holon's praise is cheap, and twenty such dupes give a ring enough to reorder
candidates. An honest witness is usually praised by several, so a witness is heard only as far as it is
*corroborated*: no one endorser counts for more than all the others together.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from holon_trust.index import Stance
from holon_trust.testimony import BAD_WEIGHT, SIZE_EXPONENT

MAX_HOPS = 4
HOP_WEIGHT = 0.85

# Thinner flows are not followed. There are at most 1 / MIN_FLOW thicker ones in a hop, so this bounds the
# cost of a walk whatever the size of the evidence.
MIN_FLOW = 2e-5

# A contact starts with this many, so that one honest difference of opinion does not silence it.
PRESUMED_AGREEMENTS = 3

# An endorser that passes on this much needs no corroboration, and a weaker one counts alone in proportion.
# Otherwise a small community, where most have just one endorser, would hear nothing beyond its contacts.
SUFFICIENT_FLOW = 0.25

Path = tuple[str, ...]  # from one of the viewer's contacts to a witness


@dataclass(frozen=True, slots=True)
class _Flows:
    credibility: dict[str, float]  # the weight that reaches each witness by all paths
    paths: dict[str, Path]  # the one path that carries the most
    passed_on: dict[str, float]  # the part of that weight that arrived before the last hop


@dataclass(frozen=True, slots=True)
class Standpoint:
    """The witnesses that one viewer can reach. Its contacts are those of whom it thinks well itself."""

    viewer: str
    credibility: Mapping[str, float]
    paths: Mapping[str, Path]
    voices: Mapping[str, float]  # how loud each contact is, 0..1; the viewer's vouches are a voice too
    backings: Mapping[str, float]  # how far each witness is heard: its credibility, once corroborated


class _Backings(dict[str, float]):
    """Each witness's credibility, as far as the least corroborated link of its path allows.

    It is filled on demand, since a query needs few of the thousands within reach.
    """

    def __init__(self, stances: Mapping[str, Stance], viewer: str, flows: _Flows) -> None:
        self._stances, self._flows = stances, flows
        self._corroborations = dict.fromkeys(stances[viewer].trusted, 1.0)
        self.update({contact: flows.credibility.get(contact, 0.0) for contact in stances[viewer].trusted})
        self[viewer] = 1.0

    def __missing__(self, witness: str) -> float:
        least = 1.0
        for link in self._flows.paths[witness]:
            share = self._corroborations.get(link)
            if share is None:
                share = self._corroborations[link] = self._corroboration(link)
            if share < least:
                least = share
        backing = self[witness] = self._flows.credibility[witness] * least
        return backing

    def _corroboration(self, witness: str) -> float:
        """The share of its credibility that is left once its main endorser counts only as the rest do."""
        total, endorser = self._flows.credibility[witness], self._flows.paths[witness][-2]
        sent = self._flows.passed_on[endorser] * self._stances[endorser].trusted[witness] * HOP_WEIGHT
        main = min(total, sent)
        return (2 * (total - main) + main * main / SUFFICIENT_FLOW) / total


def walk(stances: Mapping[str, Stance], viewer: str) -> Standpoint:
    own = stances.get(viewer)
    if own is None:
        return Standpoint(viewer, {}, {}, {}, {})
    # The root of the viewer's opinion, relative to its best, as some give top marks freely and others never.
    best = max(own.trusted.values(), default=1.0)
    voices = {
        contact: (share / best) ** (0.5 / SIZE_EXPONENT) * _accord(own, stances.get(contact))
        for contact, share in own.trusted.items()
    }
    # What the viewer has seen for itself is not undone by a friend's praise.
    flows = _spread(stances, viewer, barred=own.distrusted | {viewer})
    backings = _Backings(stances, viewer, flows)
    return Standpoint(viewer, flows.credibility, flows.paths, voices | {viewer: 1.0}, backings)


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


def _spread(stances: Mapping[str, Stance], viewer: str, barred: frozenset[str]) -> _Flows:
    credibility: dict[str, float] = {}
    paths: dict[str, Path] = {}
    strongest = defaultdict(float, dict.fromkeys(barred, 1.0))  # no path beats 1, so none enters the barred
    front: list[tuple[str, float, float, Path]] = [(viewer, 1.0, 1.0, ())]
    for hop in range(1, MAX_HOPS + 1):
        passed_on = credibility.copy()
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
                if hop < MAX_HOPS and witness in stances:
                    front.append((witness, weight, strongest[witness], paths[witness]))
    return _Flows(credibility, paths, passed_on)
