"""Files that travel with messages and tasks: kept by hash, and fetched in chunks."""

from holon_node.peering.attachments import operations, references
from holon_node.peering.attachments.feature import ATTACHMENTS
from holon_node.peering.attachments.records import Attached
from holon_node.peering.attachments.references import FileReferences

__all__ = ["ATTACHMENTS", "Attached", "FileReferences", "operations", "references"]
