"""Figures by hour and by day, kept for good and apart from the history, which is pruned.

A feature names a *series*, such as "output valve", and adds `Tally` values to it in its own transaction. What
the numbers in a tally mean is that feature's business: this one only merges and stores them.

The hours are the record, and each day is a summary of its hours, so that reading a year costs no more for
each point than reading a day. Both follow the holon's time zone. When that changes, the days are summed anew.
"""

from holon_node.upkeep.statistics import periods as periods
from holon_node.upkeep.statistics import series as series
from holon_node.upkeep.statistics.feature import STATISTICS as STATISTICS
from holon_node.upkeep.statistics.tables import DAYS as DAYS
from holon_node.upkeep.statistics.tables import HOURS as HOURS
from holon_node.upkeep.statistics.tallies import Tally as Tally
