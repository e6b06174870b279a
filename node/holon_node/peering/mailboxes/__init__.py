"""Store and forward, for two holons that are seldom online together.

A holon names an always-on peer as its *keeper*, on its card. While the holon is out of reach, a sender packs
its waiting envelopes into a *parcel*, encrypts that to the recipient, and leaves it with the keeper. The
recipient collects it later, and its acknowledgements travel back the same way. The keeper is not trusted: it
cannot read a parcel, and the sender keeps each envelope until the recipient itself acknowledges it, so a lost
parcel costs only time.

The three roles are `sender_side.py`, `keeper_side.py` and `recipient_side.py`. `parcel_contents.py` packs a
parcel, and `parcel_intake.py` takes its envelopes through the same gate as a link's.
"""

from holon_node.peering.mailboxes.feature import MAILBOXES as MAILBOXES
from holon_node.peering.mailboxes.sender_side import left_through as left_through
