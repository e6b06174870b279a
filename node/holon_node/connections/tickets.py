"""The invitations that a holon has issued."""

from datetime import datetime
from typing import Any

from holon_node.channels.links import Links
from holon_node.channels.outbox import check_not_held
from holon_node.connections.peers import STREAM
from holon_node.connections.policy import POLICY
from holon_node.core import history
from holon_node.core.addresses import typed_address
from holon_node.core.durations import duration_ms
from holon_node.core.errors import HolonError
from holon_node.core.grants import Permissions
from holon_node.core.operations import command
from holon_node.core.reports import Duration, Reference, Report, as_rfc3339, as_time
from holon_node.core.steps import Entry, Scope, Step
from holon_node.core.tables import table_of
from holon_protocol import limits
from holon_protocol.connections import SECRET_BYTES
from holon_protocol.encoding import digest
from holon_protocol.expiry import Stamp, age_ms
from holon_protocol.identity import key_of
from holon_protocol.tickets import Ticket, write_ticket
from holon_protocol.values import Items, Value

KEPT = 1000


class Issued(Value):
    allowed: Items[str]
    stamp: Items[Any]  # a Stamp
    lifetime_ms: int
    used_by: str | None = None


# By the hash of the secret: the secret itself is stored nowhere.
TICKETS = table_of("tickets", Issued)


class Invitation(Report):
    ticket: str
    allowed: tuple[str, ...]
    addresses: tuple[str, ...]
    expires: datetime


@command("invite")
def invite(
    step: Step,
    *,
    allow: Permissions = ("message",),
    expires: Duration | None = None,
    at: Reference | None = None,
) -> Invitation:
    """Makes a one-time ticket. `allow` is what the guest may do here, and `at` an address to try first."""
    check_not_held(step)
    _make_room(step)
    lifetime_ms = duration_ms(expires or POLICY.of(step).ticket_expires)
    secret = step.runtime.random(SECRET_BYTES)
    issued = Issued(allowed=tuple(allow), stamp=tuple(step.stamp), lifetime_ms=lifetime_ms)
    step.put(TICKETS, digest(secret), issued)
    expires_ms = step.time_ms + lifetime_ms
    data = {"allowed": list(allow), "expires": as_rfc3339(expires_ms)}
    history.record(step, Entry("connection.invited", data, (STREAM,)))
    named = [] if at is None else [str(typed_address(at))]
    addresses = (*named, *step.runtime.part(Links).network.addresses())[: limits.ADDRESSES]
    ticket = Ticket(key=key_of(step.id), node=step.runtime.node, addresses=addresses, secret=secret)
    return Invitation(
        ticket=write_ticket(ticket), allowed=tuple(allow), addresses=addresses, expires=as_time(expires_ms)
    )


def redeem(step: Step, secret: bytes, guest: str) -> Issued | str:
    """The ticket, now used up, or the reason why it is no good."""
    issued = step.get(TICKETS, digest(secret))
    if issued is None:
        return "ticket-unknown"
    if (problem := _problem(step, issued)) is not None:
        return problem
    step.put(TICKETS, digest(secret), issued.changed(used_by=guest))
    return issued


def _problem(scope: Scope, issued: Issued) -> str | None:
    if issued.used_by is not None:
        return "ticket-used"
    stamp = Stamp(*issued.stamp)
    age = age_ms(stamp, scope.runtime.clock.stamp())
    if age is None:
        age = abs(scope.time_ms - stamp.time_ms)
    return "ticket-expired" if age >= issued.lifetime_ms else None


def _make_room(step: Step) -> None:
    """Spent tickets are kept while there is room, so that a late guest can be told why it failed."""
    kept = list(step.scan(TICKETS))
    if len(kept) < KEPT:
        return
    spent = [(Stamp(*issued.stamp).time_ms, key) for key, issued in kept if _problem(step, issued)]
    if not spent:
        raise HolonError(
            "refused", f"{KEPT:,} tickets are open, which is the limit.", "Wait until one is used or expires."
        )
    step.put(TICKETS, min(spent)[1], None)
