"""Carries envelopes between holons: exactly once and in order, through any crash.

A *channel* is the numbered series of envelopes from one holon to another. A *link* is the one stream between
two nodes, and all their channels share it. Channels live in the store and links in memory, so a lost link
loses nothing.

To send, a decision puts a signed envelope in the `outbox`, in the same commit as its event. The link's
`courier` sends what is waiting, and sends it again until it is acknowledged. On the other node the `gate`
verifies each envelope, and `dispatch` hands it to the `inbox`, which runs its kind's handler and moves the
channel's cursor in one commit. Only then does the acknowledgement go out. The cursor is what deduplicates.
Messages that wait together share a frame, a *bundle*, which the `packer` makes and the gate takes apart.

`routes` records which node each peer lives on, `links` keeps one link to each node, and `redial` reconnects.
An acknowledgement of an envelope that we never sent proves that another copy of the holon has run, and
`holds` then stops this one. The rules are in `holon_protocol.channels`.
"""

from holon_node.peering.channels import damaged_envelopes as damaged_envelopes
from holon_node.peering.channels import direct as direct
from holon_node.peering.channels import holds as holds
from holon_node.peering.channels import inbox as inbox
from holon_node.peering.channels import links as links
from holon_node.peering.channels import new_seats as new_seats
from holon_node.peering.channels import outbox as outbox
from holon_node.peering.channels import presence as presence
from holon_node.peering.channels import queries as queries
from holon_node.peering.channels import redial as redial
from holon_node.peering.channels import routes as routes
from holon_node.peering.channels.card_lookup import matches as matches
from holon_node.peering.channels.card_lookup import shown_here as shown_here
from holon_node.peering.channels.directory import Directory as Directory
from holon_node.peering.channels.dispatch import EnvelopeDispatcher as EnvelopeDispatcher
from holon_node.peering.channels.events import GAP as GAP
from holon_node.peering.channels.events import OPENED_LATE as OPENED_LATE
from holon_node.peering.channels.feature import CHANNELS as CHANNELS
from holon_node.peering.channels.link import Link as Link
from holon_node.peering.channels.link import Patience as Patience
from holon_node.peering.channels.links import Links as Links
from holon_node.peering.channels.outbox import check_not_held as check_not_held
from holon_node.peering.channels.presence import Presence as Presence
from holon_node.peering.channels.redial import Redialler as Redialler
