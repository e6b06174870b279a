"""Outside agents that speak A2A 1.0, as peers.

`a2a.add` reads an agent's card (`cards.py`), and gives the agent a stand-in: a holon on this node that takes
tasks like any peer. Each offer to the stand-in starts a job, `task_relay.py`, which sends the work to the
agent and follows it to its end. `updates.py` turns what the agent says into the stand-in's moves, and
`contents.py` converts the text, data and files. `client.py` speaks the protocol, and `http.py` keeps every
request within its limits and to the addresses that the owner named.

Only the declarations are imported with the node. The rest is loaded when an agent is first used.
"""

from holon_node.automation.a2a_peers import events as events
from holon_node.automation.a2a_peers.feature import A2A_PEERS as A2A_PEERS
