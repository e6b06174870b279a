"""What reading the history adds to the node."""

from holon_node.audit import reading, transcribing, verifying
from holon_node.core.features import Feature

AUDIT = Feature(
    operations=(reading.events, reading.emit, reading.why, verifying.verify, transcribing.transcript),
    feeds=(reading.FEED,),
)
