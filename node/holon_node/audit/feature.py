"""What reading the history adds to the node."""

from holon_node.audit import operations, transcript_files, verification
from holon_node.core.features import Feature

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
