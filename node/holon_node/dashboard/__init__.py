"""People in the node: their logins and roles, what their pages show, and plugins' surfaces."""

from holon_node.dashboard.feature import DASHBOARD, VIEWS

# `server` is left to its importer, since it loads Hypercorn.
__all__ = ["DASHBOARD", "VIEWS", "server"]
