"""Keeps each history within its limits of age and size, and still provable.

Pruning deletes the oldest events of each stream, unless a feature still needs them or their type is kept for
good. That leaves gaps in the hash chain, so the holon signs a checkpoint of exactly those gaps, and `verify`
still notices any other missing event.

`scheduler.py` decides when, and `pruning.py` does one small step, so that other work never waits long.
`chain_cuts.py` deletes and signs. `ages.py` measures age in uptime, because a wrong wall clock must not
delete fresh events.
"""

from holon_node.upkeep.retention.feature import RETENTION as RETENTION
