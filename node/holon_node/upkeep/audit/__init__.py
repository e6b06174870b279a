"""The history, for its owner: listing it, adding to it, asking why, and proving it whole.

The core writes the history as a hash chain with a signed head. `verification.py` walks that chain, and checks
every link and signature. `transcript_files.py` writes the same walk to a file, which a third party can verify
with no node. The rules are in `holon_protocol.transcripts`. `inspection.py` looks for damage in all
the other tables, and `rechaining.py` closes the gaps in a history that `repair` has salvaged.
"""

from holon_node.upkeep.audit.events import REPAIRED as REPAIRED
from holon_node.upkeep.audit.feature import AUDIT as AUDIT
from holon_node.upkeep.audit.inspection import glance as glance
from holon_node.upkeep.audit.operations import CAUSES as CAUSES
from holon_node.upkeep.audit.operations import Label as Label
from holon_node.upkeep.audit.operations import Pattern as Pattern
from holon_node.upkeep.audit.rechaining import Rechained as Rechained
from holon_node.upkeep.audit.rechaining import rebuild_index as rebuild_index
from holon_node.upkeep.audit.transcript_files import verify_file as verify_file
from holon_node.upkeep.audit.verification import check_with_annexes as check_with_annexes
from holon_node.upkeep.audit.verification import damage_in as damage_in
from holon_node.upkeep.audit.verification import damage_of as damage_of
from holon_node.upkeep.audit.verification import verify as verify
