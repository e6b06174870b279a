"""Serves a holon as an A2A 1.0 agent, over JSON-RPC.

A holon is served for as long as it has a token with the grant `a2a`. Each such token is one *caller*, with a
stand-in of its own (`upkeep/stand_ins`), which offers the holon ordinary tasks. All that a caller is shown is
read from its stand-in's rows. So it cannot see another caller's tasks, and a restart loses nothing.

`routes.py` answers HTTP, `rpc.py` reads and writes JSON-RPC, and `methods.py` has A2A's methods. They use
`incoming.py` to turn a message into a move, and `task_views.py` to show a task. `card.py` makes the card,
and `callers.py` finds a token's stand-in. A node imports only `feature.py` and `records.py` until the first
request comes.
"""

from holon_node.gateways.a2a_server.feature import A2A_SERVER as A2A_SERVER
