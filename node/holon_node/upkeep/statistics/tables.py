"""How statistics are stored. All of a holon's series share a row, so that a commit touches few pages."""

from typing import NamedTuple

from holon_node.core.tables import number_table, often_read, tuple_table
from holon_node.upkeep.statistics.tallies import Cells


class Summary(NamedTuple):
    series: int = 0  # how many have a number
    zone: str = ""  # in which the days are summed
    edition: int = 0  # counts the changes of that zone
    resum_from_ms: int | None = None  # the days from here on may be of an earlier edition


class Hour(NamedTuple):
    cells: Cells


class Day(NamedTuple):
    edition: int
    cells: Cells


SUMMARY = often_read(tuple_table("statistics_summary", Summary))
NUMBERS = often_read(number_table("statistics_series"))  # by name, which would be most of a row's size
HOURS = tuple_table("statistics_hours", Hour)  # by the time of its start
DAYS = tuple_table("statistics_days", Day)  # by the ordinal of its date
