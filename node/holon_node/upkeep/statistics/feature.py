"""What statistics add to the node."""

from holon_node.core.features import Feature, tables_in
from holon_node.upkeep.statistics import days, tables

STATISTICS = Feature(
    tables=tables_in(tables),
    timers={days.RESUM: days.resum},
    reactions={"config.changed": days.follow_zone},
)
