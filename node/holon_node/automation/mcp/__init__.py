"""Lets a holon's code and agents call the tools of MCP servers that the owner names in `[mcp]`.

Each server is installed as a plugin whose functions are the server's tools, so it needs no mechanism of its
own: code calls `plugins.NAME.TOOL(...)` under the usual grant. The list of tools is stored, so code can see
it while the server is not running. Its resources and prompts are a few more functions.

A server runs outside the sandbox, as a program of the node's user or at a URL, so only the owner can add one.
`server_connections.py` connects on the first call and disconnects when idle. `client.py` is the only module
that imports the MCP SDK, which is an optional dependency.
"""

from holon_node.automation.mcp.feature import MCP as MCP
