"""What both ends of a tie share: how a tie is identified, and an output's state as the other end is told."""

from typing import NamedTuple

from holon_node.devices.outputs.guard import Guard
from holon_protocol.devices import LEASED, SAFE, UNKNOWN, UNSAFE, WANTED, Tie, TieAnswer


class Key(NamedTuple):
    rule: str
    by: str  # the watcher's output
    output: str  # the watched one

    @classmethod
    def of(cls, tie: Tie | TieAnswer) -> "Key":
        return cls(tie.rule, tie.by, tie.output)


def state_of(guard: Guard, *, shows_wish: bool) -> str:
    if guard.lease is not None:
        return LEASED
    if guard.may_be_unsafe:
        return UNSAFE
    # While it is kept safe it cannot start, and asking would only hold up the output that can.
    if shows_wish and guard.requests and not guard.kept_for:
        return WANTED
    return SAFE if guard.counts_as_safe else UNKNOWN
