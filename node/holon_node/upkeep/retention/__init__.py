"""Keeps each history within its age and size, and still provable."""

from holon_node.upkeep.retention.feature import RETENTION

__all__ = ["RETENTION"]
