"""Whom each holon has channels with, on which node they sit, and where that node was last found.

A holon has no route to a stranger, so a stranger gets no channel.
"""

from collections.abc import Iterator, Sequence

from holon_node.core.holons import SEATS
from holon_node.core.steps import Scope, Step
from holon_node.core.tables import View, bytes_table, of_node, often_read, table_of
from holon_node.core.transaction import Transaction
from holon_protocol import limits
from holon_protocol.errors import Invalid
from holon_protocol.seats import Seat, open_seat
from holon_protocol.values import Items, Value

# Fired after any commit that changes which nodes we want links to, or where they are.
CHANGED = "routes"
# The event of a peer opening its channel on a route that we gave up before it had answered.

FORMER_PEER_ROWS = 16


class Route(Value):
    holon: str
    peer: str
    node: str
    signed_seat: bytes | None = None  # the highest seen; None until the peer has answered
    kept: bool = True  # keep a link to its node even while there is nothing to deliver
    charged: int = 0

    @property
    def seat(self) -> Seat | None:
        return None if self.signed_seat is None else open_seat(self.signed_seat)


class KnownAddresses(Value):
    addresses: Items[str]


ROUTES = often_read(table_of("routes", Route))
BY_NODE = of_node(bytes_table("routes_by_node"))
ADDRESSES = of_node(table_of("addresses", KnownAddresses))


def route_to(scope: Scope, peer: str) -> Route | None:
    return scope.get(ROUTES, peer.encode())


def routes_at(view: View, node: str) -> list[Route]:
    return list(each_at(view, node))


def each_at(view: View, node: str) -> Iterator[Route]:
    """Use it up, or drop it, before the next await."""
    return (route for key, _ in view.scan(BY_NODE, node_key(node)) if (route := view.get(ROUTES, key)))


def nodes(view: View) -> Iterator[str]:
    """Each node that a route leads to, once. It seeks past the other routes to the same node."""
    after = None
    while row := next(view.scan(BY_NODE, after=after), None):
        node = row[0].partition(b"\0")[0]
        yield node.decode()
        after = node + b"\1"


def is_known(view: View, node: str) -> bool:
    return any(True for _ in view.scan(BY_NODE, node_key(node)))


def open_route(step: Step, peer: str, node: str, seat: Seat | None) -> None:
    """Makes the route or keeps it. A seat, once known, says better than `node` where the peer is."""
    old = route_to(step, peer)
    route = Route(holon=step.id, peer=peer, node=node) if old is None or old.seat is None else old
    _save(step, old, route.changed(kept=True, charged=0))
    if seat is not None:
        follow_seat(step, seat)


def follow_seat(step: Step, seat: Seat) -> None:
    old = route_to(step, seat.holon)
    if old is not None and (old.seat is None or seat.rank > old.seat.rank):
        _save(step, old, old.changed(node=seat.node, signed_seat=seat.signed))
        remember_seat(step, seat)


def remember_seat(step: Step, seat: Seat) -> None:
    if step.transaction.get(SEATS, seat.hash) is None:
        charge(step, seat.holon)
        step.transaction.put(SEATS, seat.hash, seat.signed)


def charge(step: Step, peer: str) -> None:
    """Counts a row against a former peer, which may add only so many seats and gaps to our store."""
    route = route_to(step, peer)
    if route is not None and not route.kept:
        if route.charged >= FORMER_PEER_ROWS:
            raise Invalid("stranger", "too many new seats or gaps from a former peer")
        _save(step, route, route.changed(charged=route.charged + 1))


def release_route(step: Step, peer: str) -> None:
    """The route stays, and so do its cursors, but no longer asks for a link."""
    if (route := route_to(step, peer)) is not None:
        _save(step, route, route.changed(kept=False))


def _save(step: Step, old: Route | None, route: Route) -> None:
    if route == old:
        return
    key = step.prefix + route.peer.encode()
    if old is not None:
        step.transaction.put(BY_NODE, node_key(old.node) + key, None)
    step.transaction.put(BY_NODE, node_key(route.node) + key, b"")
    step.transaction.put(ROUTES, key, route)
    step.signal(CHANGED)


def set_listed(step: Step, is_listed: bool) -> None:
    """Adds a holon's routes to the node's index when it arrives, and removes them when it leaves."""
    for peer, route in list(step.scan(ROUTES)):
        step.transaction.put(BY_NODE, node_key(route.node) + step.prefix + peer, b"" if is_listed else None)
    step.signal(CHANGED)


def addresses_of(view: View, node: str) -> tuple[str, ...]:
    known = view.get(ADDRESSES, node_key(node))
    return () if known is None else known.addresses


def remember_addresses(transaction: Transaction, node: str, addresses: Sequence[str]) -> None:
    """The newest come first, and the oldest fall off the end."""
    known = addresses_of(transaction, node)
    merged = tuple(dict.fromkeys([*addresses, *known]))[: limits.ADDRESSES]
    if merged != known:
        transaction.put(ADDRESSES, node_key(node), KnownAddresses(addresses=merged))


def node_key(node: str) -> bytes:
    return node.encode() + b"\0"
