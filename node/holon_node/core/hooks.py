"""The values that cross `Feature`'s hooks, by which a feature consults higher ones without importing them.

Admissions veto a connection or a task, findings feed `doctor`, pins keep events from being pruned, and
reserved addresses are closed to code.
"""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

from pydantic import Field

from holon_node.core.reports import Report
from holon_protocol.values import Trusted


class Proposal(Trusted, frozen=True):
    """A connection that a peer seeks, or a task that we are about to offer, consider or accept."""

    what: Literal["connection", "offering", "working"]
    peer: str
    task: str | None = None
    domain: str | None = None
    price: int = 0
    stake: int = 0


@dataclass(frozen=True, slots=True)
class Objection:
    reason: str
    to_peer: str  # it reveals neither our score nor our witnesses
    to_owner: str


@dataclass(frozen=True, slots=True)
class Audience:
    """Who is about to be shown a holon's card, and with it any references."""

    holon: str | None  # None for whoever searches
    domain: str | None = None


class Finding(Report):
    """What a feature's health check tells `doctor`."""

    level: Literal["ok", "warning", "problem"]
    text: str
    fix: str = ""
    # True if it is about the past, the inbox or the machine's setup, and not about a present fault.
    is_aside: bool = Field(default=False, exclude=True)


@dataclass(frozen=True, slots=True)
class Pinned:
    """The events that a feature still needs, and that retention must keep."""

    after: int | None = None  # every event after this one, as for a cursor
    events: Collection[int] = ()


@dataclass(frozen=True, slots=True)
class Expired:
    """An event that is past the retention limits of all its streams, and is about to be pruned."""

    seq: int
    type: str
    task: str | None
    signed: bytes | None  # the header of the envelope that it sent or came in
    through: int  # all events of its streams up to this one are past their limits
    streams: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Reserved:
    """An address that no grant opens to code, because it would lead around a guard."""

    host: str
    ports: frozenset[int] | None  # None is every port
    what: str
