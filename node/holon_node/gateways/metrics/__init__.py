"""`GET /metrics`, for Prometheus. It has counts and states, and no text but names that the owner chose."""

from holon_node.gateways.metrics.feature import METRICS as METRICS
