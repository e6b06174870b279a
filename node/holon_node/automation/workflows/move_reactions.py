"""What becomes of groups and runs when their holon moves, or comes back from a backup."""

from functools import partial

from holon_node.automation.workflows import dispatcher, follower, groups, records
from holon_node.automation.workflows.countdowns import Countdown
from holon_node.automation.workflows.dispatcher import Agenda
from holon_node.automation.workflows.events import SKIPPED
from holon_node.automation.workflows.groups import Standing
from holon_node.automation.workflows.run_driver import Course, guarded
from holon_node.automation.workflows.subscriptions import candidates, wants
from holon_node.core import history
from holon_node.core.durations import duration_ms
from holon_node.core.steps import Entry, Scope, Step

_MAY_HAVE_RUN = "Its holon was recovered, and an earlier copy may have gone on from here."


def busy(scope: Scope) -> str | None:
    """A call that is cut short stays in doubt, so a move lets it end."""
    for job in scope.runtime.part(Agenda).jobs:
        calls = records.calls(scope, job.run, job.track) if job.holon == scope.id else []
        if calls and calls[-1].state == "begun":
            return f"run {job.run} is in the middle of {calls[-1].name}"
    return None


def leave(step: Step, entry: Entry) -> None:
    """Its running tracks are cut short, as by a crash, even if the move is then called off."""
    for run in (records.find(step, each) for each in records.open_ids(step)):
        tracks = {name: each.changed(life=b"") for name, each in run.tracks.items()}
        records.save(step, run.changed(tracks=tracks))
    step.transaction.after_commit((leave, step.id), partial(step.runtime.part(Agenda).forget, step.id))


def settle(step: Step, entry: Entry) -> None:
    runtime, holon_id = step.runtime, step.id
    step.transaction.after_commit(
        (settle, holon_id), lambda: follower.stir_all(Scope(runtime, runtime.view, holon_id), anew=True)
    )


def recover(step: Step, entry: Entry) -> None:
    for run_id in records.open_ids(step):
        guarded(step, run_id, partial(_halt, step, run_id))
    for standing in groups.every(step):
        _skip_to_now(step, standing)


def _halt(step: Step, run_id: int) -> None:
    course = Course(step, records.find(step, run_id))
    for name in course.tracks_in("running", "ready", "waiting"):
        course.halt(name, _MAY_HAVE_RUN)
    course.advance()


def _skip_to_now(step: Step, standing: Standing) -> None:
    name, group = standing.name, groups.definition(step, standing.definition)
    wanted = group.subscriptions(name)
    waiting = (e for _, e in candidates(step, standing.cursor, wanted) if e and wants(step, name, wanted, e))
    if (first := next(waiting, None)) is not None:
        text = f"{name} skips event {first.seq} and all until now: an earlier copy may have run for them"
        history.record(step, Entry(SKIPPED, {"group": name, "text": text}, (records.STREAM, history.ALERTS)))
    rest = Countdown.start(step, duration_ms(group.rest)) if group.rest else None  # it may just have run
    fresh = {
        "cursor": history.head(step).seq,
        "eras": (),
        "interval": None,
        "calendar_ms": None,
        "rest": rest,
    }
    groups.save(step, groups.find(step, name).changed(**fresh))
    dispatcher.stir(step, name, anew=True)
