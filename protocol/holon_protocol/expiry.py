"""How old an envelope is, without trusting that two wall clocks agree, or that either stands still.

Each end of a link has a *link clock*: milliseconds since it opened the link, which never jump.
"""

from dataclasses import dataclass
from typing import NamedTuple

from holon_protocol.envelopes import Header
from holon_protocol.frames import Pong


class Stamp(NamedTuple):
    """A moment, by every clock that a machine has."""

    time_ms: int
    steady_ms: int
    boot: bytes  # steady clocks compare only within one boot
    synchronised: bool


def age_ms(then: Stamp, now: Stamp) -> int | None:
    """The time between two stamps. None if unknown, as after a reboot with no clock battery."""
    if then.boot == now.boot:
        return now.steady_ms - then.steady_ms
    if then.synchronised and now.synchronised and now.time_ms >= then.time_ms:
        return now.time_ms - then.time_ms
    return None


def best_age_ms(then: Stamp, now: Stamp) -> int:
    """Falls back on the wall clock, for a ticket, which should survive a reboot."""
    return abs(now.time_ms - then.time_ms) if (age := age_ms(then, now)) is None else age


def has_expired(lifetime_ms: int | None, age_ms: int | None) -> bool:
    return lifetime_ms is not None and (age_ms is None or age_ms >= lifetime_ms)


def lifetime_ms(header: Header) -> int | None:
    return None if header.expires is None else header.expires - header.time


@dataclass(frozen=True, slots=True)
class Sighting:
    """An estimate of the peer's clocks, from one ping and its pong."""

    lead_ms: int  # the most by which the peer's link clock can be ahead of ours
    skew_ms: int  # the peer's wall clock less ours
    round_trip_ms: int

    @classmethod
    def of(cls, pong: Pong, clock_ms: int, time_ms: int) -> "Sighting":
        # The peer read its clock no earlier than we sent the ping, so ages err on the old side.
        round_trip_ms = clock_ms - pong.echo
        return cls(pong.clock - pong.echo, pong.time - time_ms + round_trip_ms // 2, round_trip_ms)

    def age_ms(self, at_ms: int | None, clock_ms: int) -> int | None:
        return None if at_ms is None else max(0, clock_ms + self.lead_ms - at_ms)
