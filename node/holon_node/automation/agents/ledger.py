"""What a holon has spent on models: by day, by model and by run."""

from datetime import date
from itertools import islice
from typing import Self
from zoneinfo import ZoneInfo

from holon_node.automation.workflows import Countdown, is_over, records, states
from holon_node.core.config import zone_of
from holon_node.core.reports import as_time
from holon_node.core.steps import Entry, Scope, Step
from holon_node.core.tables import number_key, number_table, table_of
from holon_protocol.values import Value

DAYS_KEPT = 400
RUNS_KEPT = 5000

_DAY_MS = 86_400_000


class Spend(Value):
    turns: int = 0
    input: int = 0
    output: int = 0
    micros: int = 0  # millionths of the owner's currency
    time_ms: int = 0

    @property
    def tokens(self) -> int:
        return self.input + self.output

    def plus(self, other: "Spend", times: int = 1) -> Self:
        return self.changed(**{name: max(0, mine + times * getattr(other, name)) for name, mine in self})


class _Today(Value):
    day: str
    length: Countdown
    warned: bool = False
    presumed: Spend | None = None  # what another copy may have spent, beside what this one knows of


class RunOutcome(Value):
    """How a run that used a model has ended."""

    group: str
    day: str
    state: str = "open"
    task: str | None = None


TODAY = table_of("spending_today", _Today)
DAYS = table_of("spent_by_day", Spend)
MODELS = table_of("spent_by_model", Spend)  # by day and name
RUNS = table_of("spent_by_run", Spend)  # a run's total, and behind it each track's
OUTCOMES = table_of("spent_on", RunOutcome)
COUNT = number_table("spent_runs")


def today(scope: Scope) -> str:
    """A clock that goes back, as a Pi's does when it boots, brings no fresh budget until 24 hours are up."""
    now: date = as_time(scope.time_ms).astimezone(ZoneInfo(zone_of(scope))).date()
    last = scope.get(TODAY)
    return (
        last.day
        if last and last.day > now.isoformat() and not is_over(scope, last.length)
        else now.isoformat()
    )


def open_day(step: Step) -> _Today:
    if (last := step.get(TODAY)) is not None and last.day == today(step):
        return last
    step.put(TODAY, b"", current := _Today(day=today(step), length=Countdown.start(step, _DAY_MS)))
    for old, _ in list(islice(step.scan(DAYS, reverse=True), DAYS_KEPT, None)):
        step.put(DAYS, old, None)
        step.clear(MODELS, old)
    return current


def presume_spent(step: Step, spend: Spend) -> None:
    step.put(TODAY, b"", open_day(step).changed(presumed=spend))


def presumed_today(scope: Scope) -> Spend | None:
    last = scope.get(TODAY)
    return last.presumed if last is not None and last.day == today(scope) else None


def is_first_warning(step: Step) -> bool:
    """Notes that the owner has been warned today, and returns whether this is the first time."""
    current = open_day(step)
    step.put(TODAY, b"", current.changed(warned=True))
    return not current.warned


def knows_run(scope: Scope, run_id: int) -> bool:
    return scope.get(OUTCOMES, number_key(run_id)) is not None or records.get(scope, run_id) is not None


def open_run(step: Step, run_id: int) -> None:
    if step.get(OUTCOMES, key := number_key(run_id)) is not None:
        return
    run = records.find(step, run_id)
    count = (step.get(COUNT) or 0) + 1
    ended = (key for key, each in step.scan(OUTCOMES) if each.state != "open")
    if count > RUNS_KEPT and (oldest := next(ended, None)) is not None:
        step.put(OUTCOMES, oldest, None)
        step.clear(RUNS, oldest)
        count -= 1
    step.put(COUNT, b"", count)
    state = "open" if run.state in states.OPEN else run.state
    step.put(OUTCOMES, key, RunOutcome(group=run.group, day=today(step), state=state, task=run.task))


def note_outcome(step: Step, entry: Entry) -> None:
    if (outcome := step.get(OUTCOMES, key := number_key(entry.data["run"]))) is not None:
        state = "open" if entry.type == "run.retried" else entry.type.removeprefix("run.")
        step.put(OUTCOMES, key, outcome.changed(state=state))
