"""What messages add to the node, and what it does when one arrives or is refused."""

from holon_node.core import history
from holon_node.core.envelope_kinds import Arrival, EnvelopeKind, Refused
from holon_node.core.events import event_at
from holon_node.core.features import Feature, operations_in
from holon_node.core.steps import Entry, Step
from holon_node.peering.attachments import references
from holon_node.peering.connections import peers
from holon_node.work.messages import events, operations
from holon_node.work.messages.operations import STREAMS
from holon_protocol.connections import State
from holon_protocol.messages import MESSAGE, MessageContent
from holon_protocol.values import Value


def _received(step: Step, arrival: Arrival[Value, MessageContent]) -> None:
    peer, content = peers.require(step, arrival.sender, "message"), arrival.content
    entry = Entry(
        "message.received", operations.event_data(peer, content.text, content.data, content.files), STREAMS
    )
    references.received(step, peer.id, content.files, history.record(step, entry, arrival.envelope))


def _refusing(step: Step, refused: Refused[Value, MessageContent]) -> None:
    """Records a refusal only for a peer, and without the text, so that it cannot fill our history."""
    peer = peers.peer_or_new(step, refused.peer)
    if peer.state is State.CONNECTED:
        data = {"peer": peer.id, "name": peer.name, "reason": refused.reason}
        history.record(step, Entry("message.dropped", data, STREAMS))


def _refused(step: Step, refused: Refused[Value, MessageContent]) -> None:
    assert refused.sent_as is not None
    data = {**event_at(step, refused.sent_as).data, "reason": refused.reason, "detail": refused.detail}
    event_type = "message.expired" if refused.expired else "message.refused"
    history.record(step, Entry(event_type, data, STREAMS, follows=refused.sent_as), refused.refusal)


MESSAGES = Feature(
    operations=operations_in(operations),
    envelopes=(
        EnvelopeKind(MESSAGE, Value, MessageContent, _received, refusing=_refusing, refused=_refused),
    ),
    events=(events.MESSAGE,),
)
