"""Keeps a run that cannot be moved on from holding its group's slot for ever."""

import logging
from collections.abc import Callable

from holon_node.automation.workflows import records
from holon_node.automation.workflows.run_driver import Course
from holon_node.core.errors import HolonError
from holon_node.core.steps import Step

log = logging.getLogger(__name__)


def guarded(step: Step, run_id: int, decide: Callable[[], object]) -> None:
    """If `decide` raises, it is undone and the run fails."""
    try:
        step.transaction.attempt(decide)
    except Exception as error:
        if not isinstance(error, HolonError):
            log.exception("Run %s could not go on", run_id)
        course = Course(step, records.find(step, run_id))
        course.abort("internal", f"The run could not go on: {error}")
        if (name := course.group.on_failure) and course.run.tracks[name].state == "pending":
            course.move(name, "stop")
        course.advance()
