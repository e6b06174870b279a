"""`holon-node mcp`: an MCP server on stdio, through which an IDE or a chat client acts as one holon.

It runs in a process of its own, and is an ordinary client of the node that holds a token. So it decides no
permission: it lists the tools whose operations the token may call, and the node checks every call.

`tools.py` is the table of fixed tools, and `skill_tools.py` makes one more from each skill of a peer.
`gateway.py` carries out a call, and follows a task while reporting its progress. `views.py` cuts the node's
reports down to what a model needs, and `core/marks.py` sets a peer's words apart. `node_calls.py` rides out
a restart of the node. Only `server.py` knows the `mcp` SDK.
"""
