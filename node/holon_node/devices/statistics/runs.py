"""An output's runs. The sums of its series are its seconds on, those unconfirmed, its runs, and their length.

The seconds on go to the hours in which they passed. A run, with its whole length, goes to the hour in which
it began, and the extremes are the lengths of the shortest and the longest.
"""

from typing import NamedTuple

from holon_node.core.config import zone_of
from holon_node.core.steps import Step
from holon_node.upkeep.statistics import Tally, periods, series

PREFIX = "output "


class Run(NamedTuple):
    age_ms: int  # of its start
    length_ms: int
    confirmed_ms: int  # for so long from its start, the device itself had said that it was on
    is_new: bool = True  # False for the rest of a run that a reboot cut in two


def tallies_of(run: Run, now_ms: int, zone: str) -> list[tuple[int, Tally]]:
    start_ms, length_s = max(0, now_ms - run.age_ms), run.length_ms / 1000
    doubt_ms, end_ms = start_ms + min(run.confirmed_ms, run.length_ms), start_ms + run.length_ms
    return [
        *([(start_ms, Tally((0, 0, 1, length_s), length_s, length_s))] if run.is_new else ()),
        *((at_ms, Tally((ms / 1000,))) for at_ms, ms in periods.by_hour(start_ms, doubt_ms, zone)),
        *((at_ms, Tally((ms / 1000,) * 2)) for at_ms, ms in periods.by_hour(doubt_ms, end_ms, zone)),
    ]


def count(output: str, run: Run, step: Step) -> None:
    for time_ms, tally in tallies_of(run, step.time_ms, zone_of(step)):
        series.add(step, PREFIX + output, time_ms, tally)
