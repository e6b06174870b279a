"""What channels add to the node."""

from holon_node.core import residence
from holon_node.core.features import Feature
from holon_node.core.steps import Entry, Step
from holon_node.peering.channels import (
    acknowledgements,
    events,
    inbox,
    links,
    outbox,
    pruning,
    redial,
    routes,
)


def _go_on(step: Step, entry: Entry) -> None:
    """The couriers dropped its channels while it was held, though the links may have lasted."""
    routes.list_all(step, entry)
    for _, route in list(step.scan(routes.ROUTES)):
        outbox.stir(step, route.peer)


CHANNELS = Feature(
    envelopes=(acknowledgements.REFUSAL,),
    tables=(
        *(routes.ROUTES, routes.BY_NODE, routes.ADDRESSES),
        *(outbox.SENDING, outbox.WAITING, outbox.SENT_AS, outbox.EARLIER),
        inbox.CURSORS,
    ),
    events=(events.CHANNEL,),
    reactions={residence.LEAVING: routes.unlist_all, residence.SETTLED: _go_on},
    needs=(pruning.is_undelivered,),
    on_prune=(pruning.forget_sending,),
    services=(links.run_links, redial.run_redial),
)
