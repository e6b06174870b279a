"""What can be wrong with a holon's groups: paused, failing again and again, or waiting for the owner."""

from collections.abc import Iterator

from holon_node.automation.workflows import groups, records
from holon_node.automation.workflows.countdowns import clock_is_set
from holon_node.automation.workflows.records import Run
from holon_node.core.concerns import Concern, Level, Watch, look_after_commit
from holon_node.core.steps import Scope, Step

FAILURES = 3  # in a row. One bad event says little about the next, unless it came from a schedule


def count_failure(step: Step, run: Run) -> None:
    """For a run that has just ended. One that was cancelled or declined shows nothing either way."""
    key, fault = run.group.encode(), run.fault
    earlier = step.get(groups.FAILURES, key)
    if run.state == "completed" and earlier is not None:
        step.put(groups.FAILURES, key, None)
        look_after_commit(step)
    elif run.state == "failed" and fault and fault.kind != "declined":
        if (row := groups.get(step, run.group)) is None or row.definition != run.definition:
            return
        if earlier is None or earlier.definition != run.definition:
            earlier = groups.Failures(definition=run.definition, count=0, since_ms=step.time_ms, run=run.id)
        counted = earlier.changed(count=earlier.count + 1, run=run.id, track=fault.track)
        step.put(groups.FAILURES, key, counted.changed(message=fault.message[:300]))
        look_after_commit(step)


def _find(scope: Scope) -> Iterator[Concern]:
    if count := sum(b" interrupted " in key for key, _ in scope.scan(records.OPEN_INDEX)):
        text = f"interrupted runs that wait for you: {count}."
        fix = "See `holon-node runs --state interrupted`."
        yield Concern("interrupted", "warning", text, fix, has_own_alert=True)
    for row in groups.every(scope):
        name, schedule = row.name, groups.definition(scope, row.definition).schedule
        if row.paused:
            text = f"the group {name} is paused, and its events pile up."
            yield Concern(f"paused:{name}", "warning", text, f"Run `holon-node groups resume {name}`.")
        elif schedule and schedule.every is None and not clock_is_set(scope):
            text = f"the schedule of {name} waits for the clock to be set."
            yield Concern(
                f"schedule:{name}", "warning", text, "Set the clock, or let it reach a time server."
            )
        # Failures of a group that has been edited since say nothing about it.
        if (failures := scope.get(groups.FAILURES, name.encode())) and failures.definition == row.definition:
            yield _failing(name, failures, is_scheduled=schedule is not None)


def _failing(name: str, failures: groups.Failures, *, is_scheduled: bool) -> Concern:
    keeps_failing = failures.count >= FAILURES
    level: Level = "warning" if is_scheduled else "notice"
    text = f"the latest run of the group {name} failed."
    if keeps_failing:
        where = f", last in its track {failures.track}" if failures.track else ""
        level, text = "problem", f"the group {name} has failed {failures.count} times in a row{where}."
    fix = f"See `holon-node runs show {failures.run}`."
    return Concern(
        f"failing:{name}",
        level,
        text,
        fix,
        failures.message,
        failures.since_ms,
        has_own_alert=not keeps_failing,
    )


GROUPS = Watch(
    _find,
    after=(
        "config.changed",
        "group.paused",
        "group.resumed",
        "run.interrupted",
        "run.resolved",
        "run.retried",
    ),
)
