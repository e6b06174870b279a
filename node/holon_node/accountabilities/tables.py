"""What is stored about each accountability, apart from its statistics."""

from holon_node.core.tables import often_read, table_of
from holon_protocol.values import Items, Value

OUTCOMES = 100


class Memory(Value):
    subject: str
    declared_ms: int  # its shares of time count from here
    succeeded_ms: int  # its group's latest success, or else when it began to check that group
    outside_s: float = 0  # for how long its sensor is known to have been outside since it was last inside
    # When each of the latest runs or tasks ended, in seconds, and negative for one that went badly. Plain
    # numbers keep the row small, since each run rewrites it.
    outcomes: Items[int] = ()


MEMORIES = often_read(table_of("accountabilities", Memory))


def series_of(name: str) -> str:
    """Its statistics, whose two sums are the seconds kept and the seconds broken."""
    return f"accountability {name}"
