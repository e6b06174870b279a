"""Carries envelopes between holons: exactly once, in order, through any crash."""

from holon_node.peering.channels import (
    holds,
    inbox,
    links,
    new_seats,
    outbox,
    presence,
    queries,
    redial,
    routes,
)
from holon_node.peering.channels.card_lookup import matches
from holon_node.peering.channels.directory import Directory
from holon_node.peering.channels.dispatch import Dispatcher
from holon_node.peering.channels.events import GAP, OPENED_LATE
from holon_node.peering.channels.feature import CHANNELS
from holon_node.peering.channels.link import Link
from holon_node.peering.channels.links import SKEW_MS, Links, send_unnumbered
from holon_node.peering.channels.new_seats import Abandoned
from holon_node.peering.channels.outbox import check_not_held
from holon_node.peering.channels.presence import Presence
from holon_node.peering.channels.redial import Redialler

__all__ = [
    "CHANNELS",
    "GAP",
    "OPENED_LATE",
    "SKEW_MS",
    "Abandoned",
    "Directory",
    "Dispatcher",
    "Link",
    "Links",
    "Presence",
    "Redialler",
    "check_not_held",
    "holds",
    "inbox",
    "links",
    "matches",
    "new_seats",
    "outbox",
    "presence",
    "queries",
    "redial",
    "routes",
    "send_unnumbered",
]
