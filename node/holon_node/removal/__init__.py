"""`remove`: takes a holon off the node for good. It touches most features, and so stands above them.

First its outputs are made safe, and the removal is refused if one does not confirm. Then one commit ends it,
as a child ends: its tasks, runs and connections, with its children, tokens, logins and tickets. A crash
before that commit changes nothing, and after it the node finishes the removal by itself.

The goodbyes are envelopes, so the holon's rows and signing key stay until its peers have them, or for a week.
Nothing else of it does. `core/residence.py` then deletes the rest, as it does after a move.
"""

from holon_node.removal.feature import REMOVAL as REMOVAL
