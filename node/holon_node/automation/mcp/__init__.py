"""MCP servers that the owner names, as plugins."""

from holon_node.automation.mcp.feature import MCP

__all__ = ["MCP"]
