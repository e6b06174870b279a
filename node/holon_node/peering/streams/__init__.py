"""Shared streams: a holon follows one stream of a peer's history, and gets each event once and in order.

The subscriber pulls. It asks for what comes after its cursor, and the publisher holds the question until it
has something to tell (`long_polls.py`). The subscriber stores the events and the new cursor in one commit,
and asks again (`subscriber.py`). Neither envelope is stored, so an outage, a restart or a move needs no
recovery: the subscriber just asks again. Pushing over the channel would cost the publisher two commits for
each event, and an outbox that a sleeping subscriber could fill.

`publisher.py` answers. `cursors.py` finds where to go on, and notices a history that was pruned or restored.
`batches.py` decides what of an event may leave. `subscriptions.py` stores who follows what.
"""

from holon_node.peering.streams import long_polls as long_polls
from holon_node.peering.streams.feature import STREAMS as STREAMS
