"""What channels add to the node."""

from holon_node.channels import inbox, leftovers, links, outbox, redial, replies, routes
from holon_node.core import residence
from holon_node.core.features import Feature

CHANNELS = Feature(
    envelopes=(replies.REFUSAL,),
    tables=(
        *(routes.ROUTES, routes.BY_NODE, routes.ADDRESSES),
        *(outbox.SENDING, outbox.WAITING, outbox.SENT_AS, outbox.EARLIER),
        inbox.CURSORS,
    ),
    event_families=("channel", "holon"),
    reactions={residence.LEAVING: routes.unlist_all, residence.SETTLED: routes.list_all},
    lasting=("holon.*",),
    needs=(leftovers.is_undelivered,),
    tidies=(leftovers.forget_sending,),
    services=(links.run_links, redial.run_redial),
)
