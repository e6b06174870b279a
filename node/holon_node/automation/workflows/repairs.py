"""Makes the tables of groups and runs agree again after `repair`."""

from collections.abc import Set

from holon_node.automation.workflows import groups, records
from holon_node.automation.workflows.states import OPEN
from holon_node.core import history
from holon_node.core.steps import Entry, Step


def repair(step: Step, lost: Set[str]) -> None:
    """Each row is saved anew, which lists and counts a run, and sets a group's timer."""
    defined = {key for key, _ in step.scan(groups.DEFINITIONS)}
    for table in (records.OPEN_INDEX, records.ENDED_INDEX, records.COUNTS):
        step.clear(table)
    for key, run in list(step.scan(records.RUNS)):
        step.put(records.RUNS, key, None)
        if run.definition in defined or run.state not in OPEN:
            records.save(step, run)
    for row in groups.every(step):
        step.put(groups.ROWS, row.name.encode(), None)
        if row.definition in defined:
            groups.save(step, row)
    groups.reconfigure(step.because_of(history.head(step).seq), Entry("config.changed", {}, ()))
