"""People in the node: their logins and roles, what their pages show, and plugins' surfaces."""

from holon_node.dashboard import listener, logins, operations, page_calls, redaction, roles
from holon_node.dashboard.feature import DASHBOARD, VIEWS
from holon_node.dashboard.page_calls import Visit

__all__ = [
    "DASHBOARD",
    "VIEWS",
    "Visit",
    "listener",
    "logins",
    "operations",
    "page_calls",
    "redaction",
    "roles",
]
