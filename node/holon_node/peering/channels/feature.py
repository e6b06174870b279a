"""What channels add to the node."""

from holon_node.core import residence
from holon_node.core.features import Feature, tables_in
from holon_node.core.steps import Entry, Step
from holon_node.peering.channels import acknowledgements, events, inbox, links, outbox, redial, routes
from holon_protocol import frames


def _go_on(step: Step, entry: Entry) -> None:
    """The couriers dropped its channels while it was held, though the links may have lasted."""
    routes.set_listed(step, True)
    for _, route in list(step.scan(routes.ROUTES)):
        outbox.wake_courier(step, route.peer)


CHANNELS = Feature(
    envelopes=(acknowledgements.REFUSAL,),
    tables=tables_in(routes, outbox, inbox),
    events=(events.CHANNEL,),
    reactions={residence.LEAVING: lambda step, _: routes.set_listed(step, False), residence.SETTLED: _go_on},
    needs=(outbox.is_undelivered,),
    on_prune=(outbox.forget_sending,),
    extensions=(frames.FRAGMENTS, frames.BUNDLES),
    services=(links.run_links, redial.run_redial),
)
