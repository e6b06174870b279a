"""Sends runs, model calls and tool calls to an OpenTelemetry collector that the owner names.

Nothing is instrumented. `spans.py` derives the spans from the history, and `exporter.py` follows each history
from a stored cursor, so a collector that is away costs no memory and misses nothing that retention keeps.
A span's ids derive from the causes that envelopes already carry, so the spans of several nodes fit together
with no addition to the wire. `otlp.py` encodes them, and is imported only when there is something to send.
"""

from holon_node.gateways.telemetry.feature import TELEMETRY as TELEMETRY
