"""How far pruning has come in one history, so that no round reads what an earlier one has dealt with."""

from collections.abc import Iterable, Mapping

from holon_node.core.tables import number_table, table_of
from holon_node.upkeep.retention.settings import SHARED, Rule
from holon_protocol.values import Value


class Pool(Value):
    """The events under one rule. They expire oldest first."""

    rule: Rule
    through: int = 0  # all up to this one have expired
    held_bytes: int = 0  # of those after that, as far as they are counted


class PruningProgress(Value):
    pools: dict[str, Pool]
    counted: int = 0  # the last event whose bytes are in its pools
    lasting_bytes: int = 0  # of events that have expired, but whose type is kept for good


PROGRESS = table_of("retention", PruningProgress)
# The size of each event that has expired but is still needed. Later rounds check these again.
SPARED = number_table("spared")


def under(rules: Mapping[str, Rule], saved: PruningProgress | None) -> PruningProgress:
    """The progress under these rules. New rules start afresh: they may keep what the old ones expired."""
    if saved is not None and rules == {name: pool.rule for name, pool in saved.pools.items()}:
        return saved
    return PruningProgress(pools={name: Pool(rule=rule) for name, rule in rules.items()})


def pools_of(streams: Iterable[str], pools: Mapping[str, Pool]) -> set[str]:
    return {stream if stream in pools else SHARED for stream in streams} or {SHARED}
