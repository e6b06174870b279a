"""The history, for its owner: listing it, adding to it, asking why, and proving it whole.

The core writes the history as a hash chain with a signed head. `verification.py` walks that chain, and checks
every link and signature. `transcript_files.py` writes the same walk to a file, which a third party can verify
with no node. The rules are in `holon_protocol.transcripts`.
"""

from holon_node.upkeep.audit.feature import AUDIT as AUDIT
from holon_node.upkeep.audit.operations import CAUSES as CAUSES
from holon_node.upkeep.audit.operations import Label as Label
from holon_node.upkeep.audit.operations import Pattern as Pattern
from holon_node.upkeep.audit.transcript_files import verify_file as verify_file
