"""Carries envelopes between holons: exactly once and in order, through any crash.

A *channel* is the numbered series of envelopes from one holon to another. A *link* is the one stream between
two nodes, and all their channels share it. Channels live in the store and links in memory, so a lost link
loses nothing.

To send, a decision puts a signed envelope in the `outbox`, in the same commit as its event. The link's
`courier` sends what is waiting, and sends it again until it is acknowledged. On the other node the `gate`
verifies each envelope, and `dispatch` hands it to the `inbox`, which runs its kind's handler and moves the
channel's cursor in one commit. Only then does the acknowledgement go out. The cursor is what deduplicates.

`routes` records which node each peer lives on, `links` keeps one link to each node, and `redial` reconnects.
An acknowledgement of an envelope that we never sent proves that another copy of the holon has run, and
`holds` then stops this one. The rules are in `holon_protocol.channels`.
"""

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
from holon_node.peering.channels.dispatch import EnvelopeDispatcher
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
    "EnvelopeDispatcher",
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
