"""Unnumbered envelopes: sent at once on the link that is up, past any backlog, or not at all."""

from holon_node.core.steps import Scope
from holon_node.peering.channels import outbox, routes
from holon_node.peering.channels.link import Link
from holon_node.peering.channels.links import Links
from holon_protocol.values import Value


def link_to(scope: Scope, peer: str) -> Link | None:
    route = routes.route_to(scope, peer)
    line = route and scope.runtime.part(Links).up.get(route.node)
    return line.link if line else None


def send(scope: Scope, peer: str, kind: str, content: Value, fields: Value) -> None:
    if (link := link_to(scope, peer)) and scope.holon.hold is None:
        link.post_unnumbered(outbox.unnumbered(scope, peer, kind, content, fields))
