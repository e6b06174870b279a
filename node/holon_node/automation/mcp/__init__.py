"""MCP servers that the owner names, as plugins."""
