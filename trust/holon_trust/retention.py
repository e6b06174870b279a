"""Which receipts a full store keeps, so that a flood cannot push out what a credible witness said."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Held:
    key: bytes
    witness: str
    subject: str
    domain: str
    time_ms: int
    supplier: str  # the peer that it came from
    hops: int = 1
    is_proof: bool = False


def surplus(held: Sequence[Held], credibility: Mapping[str, float], keep: int) -> list[bytes]:
    """The keys to drop.

    Witnesses get room in proportion to their credibility: a witness's k-th receipt is worth 1/k of it.
    Fakes have no more of that together than the honest lent them, however many they are. What has none
    shares the room that is left evenly among the peers that supplied it.
    """
    on_topic: Counter[tuple[str, str, str]] = Counter()
    repeats = {}
    for each in sorted(held, key=lambda each: -each.time_ms):
        repeats[each.key] = on_topic[each.witness, each.subject, each.domain]
        on_topic[each.witness, each.subject, each.domain] += 1
    of_witness: Counter[str] = Counter()
    of_supplier: Counter[str] = Counter()
    worth = {}
    # A witness's latest word on each subject comes before its second word on any.
    ordered = sorted(held, key=lambda each: (not each.is_proof, repeats[each.key], -each.time_ms))
    for each in ordered:
        if weight := credibility.get(each.witness, 0.0):
            of_witness[each.witness] += 1
            worth[each.key] = weight / of_witness[each.witness]
    # What a peer saw for itself comes before what it passed on, which may be another's flood.
    for each in sorted((each for each in ordered if each.key not in worth), key=lambda each: each.hops):
        of_supplier[each.supplier] += 1
        worth[each.key] = -of_supplier[each.supplier]
    return sorted(worth, key=worth.__getitem__, reverse=True)[keep:]
