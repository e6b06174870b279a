"""The tickets that a holon has issued: storing, redeeming and expiring them."""

from typing import Any

from holon_node.core import history
from holon_node.core.addresses import typed_route
from holon_node.core.errors import HolonError
from holon_node.core.holons import all_holons
from holon_node.core.reports import as_rfc3339
from holon_node.core.runtime import Runtime
from holon_node.core.steps import Entry, Scope, Step
from holon_node.core.tables import table_of
from holon_node.peering.channels import Presence, check_not_held
from holon_node.peering.connections.peers import STREAM
from holon_protocol import limits
from holon_protocol.cards import Card
from holon_protocol.encoding import digest
from holon_protocol.expiry import Stamp, best_age_ms
from holon_protocol.tickets import allowed_by, domains_of
from holon_protocol.values import Items, Value

KEPT = 1000


class Issued(Value):
    allowed: Items[str]
    stamp: Items[Any]  # a Stamp
    lifetime_ms: int
    used_by: str | None = None
    # Only for a machine's ticket, which all the holons of a few nodes may use.
    by_domain: dict[str, Items[str]] | None = None
    machines: int = 0
    used_on: Items[str] = ()


# By the hash of the secret: the secret itself is stored nowhere.
TICKETS = table_of("tickets", Issued)


def addresses_for(runtime: Runtime, at: str | None) -> tuple[str, ...]:
    return runtime.part(Presence).addresses(*([] if at is None else [str(typed_route(at))]))


def issue(step: Step, secret: bytes, lifetime_ms: int, allowed: tuple[str, ...] = (), **more: Any) -> None:
    """`more` are the fields of a machine's ticket."""
    check_not_held(step)
    _make_room(step)
    issued = Issued(allowed=allowed, stamp=tuple(step.stamp), lifetime_ms=lifetime_ms, **more)
    step.put(TICKETS, digest(secret), issued)
    data = {"allowed": list(allowed), "expires": as_rfc3339(step.time_ms + lifetime_ms), **more}
    history.record(step, Entry("connection.invited", data, (STREAM,)))


def redeem(step: Step, secret: bytes, guest: Card) -> Issued | str:
    """The ticket, now used, with what it allows this guest; or the reason why it is no good."""
    issued = step.get(TICKETS, digest(secret))
    if issued is None:
        return "ticket-unknown"
    if (problem := _problem(step, issued)) is not None:
        return problem
    if issued.by_domain is None:
        step.put(TICKETS, digest(secret), issued.changed(used_by=guest.holon))
        return issued
    used_on = tuple(dict.fromkeys((*issued.used_on, guest.seat.node)))
    if len(used_on) > issued.machines:
        return "ticket-used"
    # Each part counts the nodes that any of them has let in, or each could let in others.
    for holon in all_holons(step.view):
        part = Step(step.runtime, step.transaction, holon.id, step.source)
        if (theirs := part.get(TICKETS, digest(secret))) is not None:
            part.put(TICKETS, digest(secret), theirs.changed(used_on=used_on))
    allowed = allowed_by(issued.by_domain, domains_of(guest.profile))
    return issued.changed(allowed=allowed[: limits.PERMISSIONS])


def _problem(scope: Scope, issued: Issued) -> str | None:
    if issued.used_by is not None:
        return "ticket-used"
    is_expired = best_age_ms(Stamp(*issued.stamp), scope.runtime.clock.stamp()) >= issued.lifetime_ms
    return "ticket-expired" if is_expired else None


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
