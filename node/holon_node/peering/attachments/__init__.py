"""Files that travel with messages and tasks.

An envelope carries only a file's name, size and hash. The receiver then asks for the content a few chunks at
a time, in ordinary envelopes, so a large file delays no message and a crash loses no chunk. Content is stored
once for each hash, and is readable only after that hash has been checked. It is deleted with the last event
that names it.

Messages and tasks call `references.py`. `downloads.py` is the receiving side, `chunk_server.py` the sending
side, and `records.py` the tables and quotas.
"""

from holon_node.peering.attachments import operations as operations
from holon_node.peering.attachments import records as records
from holon_node.peering.attachments import references as references
from holon_node.peering.attachments.feature import ATTACHMENTS as ATTACHMENTS
from holon_node.peering.attachments.records import Attached as Attached
from holon_node.peering.attachments.references import FileReferences as FileReferences
