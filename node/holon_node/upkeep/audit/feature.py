"""What reading the history adds to the node."""

from holon_node.core.features import Feature
from holon_node.upkeep.audit import operations, transcript_files, verification

AUDIT = Feature(
    operations=(
        operations.events,
        operations.emit,
        operations.why,
        verification.verify,
        transcript_files.transcript,
    ),
    feeds=(operations.FEED,),
)
