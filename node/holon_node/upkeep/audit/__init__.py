"""The history, for its owner: listing it, adding to it, asking why, and proving it whole."""

from holon_node.upkeep.audit.feature import AUDIT
from holon_node.upkeep.audit.operations import CAUSES, Label, Pattern
from holon_node.upkeep.audit.transcript_files import verify_file

__all__ = ["AUDIT", "CAUSES", "Label", "Pattern", "verify_file"]
