"""What shared streams add to the node."""

from holon_node.core import residence
from holon_node.core.concerns import Watch
from holon_node.core.envelope_kinds import unstored_kind
from holon_node.core.features import Feature, operations_in
from holon_node.peering.streams import (
    cursors,
    events,
    long_polls,
    operations,
    publisher,
    reports,
    subscriber,
    subscriptions,
)
from holon_node.peering.streams.settings import SETTINGS
from holon_protocol import streams
from holon_protocol.devices import Asking

# After these, holon.toml may name other peers or streams.
_NAMING = ("config.changed", "connection.established", "connection.renamed")

STREAMS = Feature(
    operations=operations_in(operations),
    envelopes=(
        unstored_kind(streams.ASK, Asking, streams.AskContent, publisher.asked),
        unstored_kind(streams.TELL, Asking, streams.TellContent, long_polls.answered),
    ),
    extensions=(streams.EXTENSION,),
    tables=(subscriptions.SUBSCRIPTIONS, cursors.PRUNED),
    sections=(SETTINGS,),
    events=(events.FAMILY,),
    reactions={
        **dict.fromkeys(_NAMING, subscriptions.follow_configuration),
        **dict.fromkeys((residence.HELD, residence.LEAVING, residence.SETTLED), subscriptions.restart),
        residence.RECOVERED: subscriptions.mark_rereading,
    },
    on_prune=(cursors.note_pruned,),
    services=(long_polls.run_answers, subscriber.run_followers),
    concerns=(Watch(reports.concerns, after=(*_NAMING, events.UNSUBSCRIBED)),),
)
