"""Stand-ins: how an outside program that speaks another protocol becomes a peer.

Such a party has no keys, so the node runs a holon in its place, connected with the *host*: the holon that
deals with it. A gateway makes the party's moves as the stand-in, with the ordinary operations. To tasks,
teams and trust it is then one more peer, and none of them needs a second code path.

A stand-in's keys are this node's, so its signatures prove nothing to anybody else. Its peers mark it
(`peers.is_outside`), and keep its receipts to themselves. It takes no name on the node, is in no list of
holons, and is backed up and recovered with its host. It does not move: a host that moves leaves it behind.

`lifecycle.py` creates, changes and removes one, and `file_expiry.py` deletes its copies of files.
"""

from holon_node.upkeep.stand_ins import lifecycle as lifecycle
from holon_node.upkeep.stand_ins.feature import STAND_INS as STAND_INS
