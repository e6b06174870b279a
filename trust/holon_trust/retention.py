"""Which receipts a full store keeps, so that a flood cannot push out what a credible witness said."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from holon_protocol.slices import SLICE, Sliced, at_once

_EFFORT = 4  # of one receipt in one pass, in the units of SLICE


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
    return at_once(surplus_in_slices(held, credibility, keep))


def surplus_in_slices(
    held: Sequence[Held], credibility: Mapping[str, float], keep: int
) -> Sliced[list[bytes]]:
    """As `surplus`, with pauses in which the caller can do other work."""
    on_topic: Counter[tuple[str, str, str]] = Counter()
    # A witness's latest word on each subject comes before its second word on any.
    places = {}
    for each in sorted(held, key=lambda each: -each.time_ms):
        topic = each.witness, each.subject, each.domain
        places[each.key] = on_topic[topic] + (0 if each.is_proof else len(held)), each
        on_topic[topic] += 1
        yield _EFFORT
    ordered = sorted(places.values(), key=lambda place: place[0])
    yield SLICE
    of_witness: Counter[str] = Counter()
    of_supplier: Counter[str] = Counter()
    worth, uncredited = {}, []
    for _, each in ordered:
        if weight := credibility.get(each.witness, 0.0):
            of_witness[each.witness] += 1
            worth[each.key] = weight / of_witness[each.witness]
        else:
            uncredited.append(each)
        yield _EFFORT
    # What a peer saw for itself comes before what it passed on, which may be another's flood.
    for each in sorted(uncredited, key=lambda each: each.hops):
        of_supplier[each.supplier] += 1
        worth[each.key] = -of_supplier[each.supplier]
        yield _EFFORT
    return sorted(worth, key=worth.__getitem__, reverse=True)[keep:]
