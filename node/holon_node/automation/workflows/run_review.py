"""Looks at one open run: what it waits for, its time limits, and whether the node stopped under it."""

from holon_node.automation.workflows import dispatcher, records, recovery, waits
from holon_node.automation.workflows.countdowns import Countdown, is_over
from holon_node.automation.workflows.dispatcher import Agenda
from holon_node.automation.workflows.records import Wait
from holon_node.automation.workflows.run_driver import Course
from holon_node.automation.workflows.section import section_in
from holon_node.automation.workflows.states import OPEN
from holon_node.automation.workflows.track_kinds import Failed
from holon_node.core.durations import clean_duration
from holon_node.core.steps import Step


def attend(step: Step, run_id: int, position: int) -> None:
    run = records.get(step, run_id)
    if run is None or run.state not in OPEN:
        return
    course = Course(step, run)
    for name, progress in run.tracks.items():
        if progress.state == "running" and progress.life != step.runtime.part(Agenda).life:
            recovery.after_restart(course, name)
        elif progress.wait is not None and course.run.tracks[name] is progress:
            _look_at_wait(course, name, progress.wait, position)
    if run.limit is not None and is_over(step, run.limit):
        course.abort("timeout", f"The run reached its time limit of {_length(run.limit)}.")
    elif run.grace is not None and is_over(step, run.grace):
        course.abort(
            "interrupted", f"The work was interrupted, and not taken up within {_length(run.grace)}."
        )
    course.advance()


def _look_at_wait(course: Course, name: str, wait: Wait, position: int) -> None:
    step, limit = course.step, course.run.tracks[name].limit
    look = section_in(step).kind_of(course.graph.tracks[name]).look
    found = (look(step, wait) or wait) if look and wait.what != "retry" else waits.look(step, wait, position)
    if not isinstance(found, Wait):
        if wait.what == "retry":
            course.move(name, "wake", wait=None)
        else:
            course.end_wait(name, found)
    elif found != wait:
        course.set(name, wait=found)
        dispatcher.stir(step, course.run.id, anew=True)
    elif limit is not None and is_over(step, limit):
        course.end_wait(name, Failed("timeout", f"It waited {_length(limit)} in vain for {wait.text}"))


def _length(countdown: Countdown) -> str:
    return clean_duration(countdown.length_ms / 1000)
