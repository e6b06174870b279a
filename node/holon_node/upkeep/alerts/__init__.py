"""Tells the owner what needs their eye, by ntfy or a webhook."""

from holon_node.upkeep.alerts.feature import ALERTS

__all__ = ["ALERTS"]
