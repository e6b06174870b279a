"""What becomes of groups and runs when their holon moves, or comes back from a backup."""

from functools import partial

from holon_node.automation.workflows import dispatcher, follower, groups, records
from holon_node.automation.workflows.countdowns import Countdown
from holon_node.automation.workflows.dispatcher import Dispatcher
from holon_node.automation.workflows.events import SKIPPED
from holon_node.automation.workflows.groups import GroupRow
from holon_node.automation.workflows.run_driver import RunDriver, guarded
from holon_node.automation.workflows.subscriptions import candidates, wants
from holon_node.core import history
from holon_node.core.durations import duration_ms
from holon_node.core.steps import Entry, Scope, Step

_MAY_HAVE_RUN = "Its holon was recovered, and an earlier copy may have gone on from here."


def busy(scope: Scope) -> str | None:
    """A call that is cut short stays in doubt, so a move lets it end."""
    for execution in scope.runtime.part(Dispatcher).executions:
        if execution.holon == scope.id and (
            call := records.call_in_doubt(scope, execution.run, execution.track)
        ):
            return f"run {execution.run} is in the middle of {call}"
    return None


def leave(step: Step, entry: Entry) -> None:
    """Its running tracks are cut short, as by a crash, even if the move is then called off."""
    for run in (records.find(step, each) for each in records.open_ids(step)):
        tracks = {name: each.changed(life=b"") for name, each in run.tracks.items()}
        records.save(step, run.changed(tracks=tracks))
    step.transaction.after_commit((leave, step.id), partial(step.runtime.part(Dispatcher).forget, step.id))


def settle(step: Step, entry: Entry) -> None:
    runtime, holon_id = step.runtime, step.id
    step.transaction.after_commit(
        (settle, holon_id), lambda: follower.reevaluate_all(Scope(runtime, runtime.view, holon_id), anew=True)
    )


def recover(step: Step, entry: Entry) -> None:
    for run_id in records.open_ids(step):
        guarded(step, run_id, partial(_halt, step, run_id))
    for row in groups.every(step):
        _skip_to_now(step, row)


def _halt(step: Step, run_id: int) -> None:
    driver = RunDriver(step, records.find(step, run_id))
    for name in driver.tracks_in("running", "ready", "waiting"):
        driver.halt(name, _MAY_HAVE_RUN)
    driver.advance()


def _skip_to_now(step: Step, row: GroupRow) -> None:
    name, group = row.name, groups.definition(step, row.definition)
    wanted = group.subscriptions(name)
    waiting = (e for _, e in candidates(step, row.cursor, wanted) if e and wants(step, name, wanted, e))
    if (first := next(waiting, None)) is not None:
        text = f"{name} skips event {first.seq} and all until now: an earlier copy may have run for them"
        history.record(step, Entry(SKIPPED, {"group": name, "text": text}, (records.STREAM, history.ALERTS)))
    rest = Countdown.start(step, duration_ms(group.rest)) if group.rest else None  # it may just have run
    row = groups.find(step, name).changed(cursor=history.head(step).seq, eras=(), rest=rest)
    groups.save(step, row.changed(interval=None, calendar_ms=None))
    dispatcher.reevaluate(step, name, anew=True)
