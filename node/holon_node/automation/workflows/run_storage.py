"""Saves a run, and with it keeps its timer, what it listens for, and its group's rest and slots right."""

from holon_node.automation.sandbox import saved
from holon_node.automation.workflows import dispatcher, groups, records, waits
from holon_node.automation.workflows.countdowns import Countdown, steadied
from holon_node.automation.workflows.records import Run
from holon_node.automation.workflows.states import OPEN, UNDER_WAY
from holon_node.automation.workflows.subscriptions import Subscription
from holon_node.core.durations import duration_ms
from holon_node.core.steps import Step
from holon_node.core.timers import move_timer

TIMER = "run"


def subscriptions(run: Run) -> list[Subscription]:
    if run.state not in OPEN:
        return []
    awaited = (waits.subscription(each.wait) for each in run.tracks.values() if each.wait)
    tasks = [*run.duties, *(task for each in run.tracks.values() if each.wait for task in each.wait.tasks)]
    return [*filter(None, awaited), *(Subscription(task=each, where={}) for each in tasks)]


def keep(step: Step, run: Run) -> Run:
    old = records.get(step, run.id)
    old_ms = old.timer_ms if old else None
    due_ms = steadied(old_ms, _next_due_ms(step, run) if run.state in OPEN else None)
    move_timer(step, TIMER, str(run.id), old_ms, due_ms)
    records.save(step, run := run.changed(timer_ms=due_ms))
    if subscriptions(run) != (subscriptions(old) if old else []):
        dispatcher.stir(step, run.id, anew=True)
    if old is not None and old.state != run.state and run.state != "running":
        dispatcher.stir(step, run.group)
    if run.state not in UNDER_WAY and (old is None or old.state in UNDER_WAY):
        _rest(step, run.group)
    if run.state not in OPEN and not (groups.get(step, run.group) or records.open_count(step, run.group)):
        saved.forget(step, run.source)  # the last run of a group that was removed
    return run


def _rest(step: Step, name: str) -> None:
    standing = groups.get(step, name)
    if standing is not None and (rest := groups.definition(step, standing.definition).rest):
        groups.save(step, standing.changed(rest=Countdown.start(step, duration_ms(rest))))


def _next_due_ms(step: Step, run: Run) -> int | None:
    waiting = [each.wait for each in run.tracks.values() if each.wait]
    countdowns = [run.limit, run.grace, *(each.limit for each in run.tracks.values())]
    countdowns += [each.countdown for each in waiting]
    times = [each.due_ms(step) for each in countdowns if each]
    return min([*times, *(each.at_ms for each in waiting if each.at_ms)], default=None)


def time_is_up(step: Step, run_id: str) -> None:
    if (run := records.get(step, int(run_id))) is not None:
        records.save(step, run.changed(timer_ms=None))
        dispatcher.stir(step, run.id)
