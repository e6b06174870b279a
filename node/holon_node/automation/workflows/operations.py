"""What the owner can do to a group or a run, and the approvals that runs here and at peers ask for."""

from datetime import datetime
from typing import Annotated

from pydantic import Field

from holon_node.automation.workflows import dispatcher, groups, records, recovery, run_reports, task_duties
from holon_node.automation.workflows.countdowns import Countdown
from holon_node.automation.workflows.records import Progress, Run, RunId
from holon_node.automation.workflows.run_driver import RunDriver
from holon_node.automation.workflows.settings import Name
from holon_node.automation.workflows.states import RUN_TABLE, allows
from holon_node.automation.workflows.subscriptions import raw_event_at
from holon_node.automation.workflows.track_kinds import Done, Failed
from holon_node.automation.workflows.waits import APPROVAL
from holon_node.core import approvals, history
from holon_node.core.durations import duration_ms
from holon_node.core.errors import HolonError, quoted
from holon_node.core.operations import command, query
from holon_node.core.reports import Report, as_time
from holon_node.core.steps import OWNER, Entry, Scope, Step
from holon_node.peering.attachments import Attached, references
from holon_node.work.tasks import records as tasks
from holon_node.work.tasks import task_reports, worker_operations
from holon_protocol.tasks import OPEN as OPEN_TASKS
from holon_protocol.tasks import Side, State
from holon_protocol.values import Data, Text


def _set_paused(step: Step, name: str, paused: bool) -> run_reports.Group:
    if (row := groups.find(step, name)).paused != paused:
        groups.save(step, row := row.changed(paused=paused))
        event_type = "group.paused" if paused else "group.resumed"
        history.record(step, Entry(event_type, {"group": name}, (records.STREAM,)))
        dispatcher.reevaluate(step, name)
    return run_reports.group_report(step, row)


@command("group.pause", offline=True, role="operate", holons="shared", verb="pause")
def pause(step: Step, name: Name) -> run_reports.Group:
    """Starts no more runs. Events wait, and runs that have begun go on."""
    return _set_paused(step, name, True)


@command("group.resume", offline=True, role="operate", holons="shared", verb="resume")
def resume(step: Step, name: Name, *, skip: bool = False) -> run_reports.Group:
    """Takes up the events that waited, in order, or with `skip` passes over them."""
    if skip:
        groups.save(step, groups.find(step, name).changed(skip_to=history.head(step).seq))
        dispatcher.reevaluate(step, name)
    return _set_paused(step, name, False)


def _refused(run: Run, rule: str) -> HolonError:
    return HolonError(
        "refused", f"Run {run.id} is {run.state}, and {rule}.", f"See `holon-node runs show {run.id}`."
    )


def _advanced(driver: RunDriver) -> run_reports.RunInFull:
    driver.advance()
    return run_reports.run_report(driver.step, driver.run)


@command("run.cancel")
def cancel(step: Step, id: RunId) -> run_reports.RunInFull:
    """Stops a run. A task that it serves fails, and those that it offered are cancelled."""
    if not allows(RUN_TABLE, (run := records.find(step, id)).state, "cancel"):
        raise _refused(run, "so has ended already")
    driver = RunDriver(step, run)
    driver.cancel("Its owner cancelled the run.", by=step.source)
    return _advanced(driver)


@command("run.resolve")
def resolve(step: Step, id: RunId, *, happened: bool, result: Data = None) -> run_reports.RunInFull:
    """Says whether the `once` call that is in doubt happened, and with what result. The run then goes on."""
    driver = RunDriver(step, run := records.find(step, id))
    doubts = [name for name in driver.tracks_in("interrupted") if driver.call_in_doubt(name)]
    if run.state != "interrupted" or not doubts:
        raise _refused(run, "has no call in doubt")
    recovery.resolve(driver, doubts[0], happened, result, by=step.source)
    if driver.tracks_in("interrupted"):
        driver.move_run("wait")  # so that the owner is told of the next one
    return _advanced(driver)


@command("run.retry")
def retry(step: Step, id: RunId, *, latest: bool = False, afresh: bool = False) -> run_reports.RunInFull:
    """Runs again the tracks that did not finish. `once` calls that succeeded are not made again.

    With `afresh` they are. With `latest`, the run changes to its group's present definition.
    """
    run = records.find(step, id)
    _check_retry(step, run)
    driver = RunDriver(step, _under_latest(step, run) if latest else run)
    for name, progress in driver.run.tracks.items():
        if name in driver.graph.handlers or (progress.state == "skipped" and latest):
            driver.reset(name)
        elif progress.state in ("stopped", "interrupted") or (
            progress.state == "failed" and driver.graph.tracks[name].on_failure is None
        ):
            _prepare(driver, name, afresh)
    timeout = driver.group.timeout
    limit = Countdown.start(step, duration_ms(timeout)) if timeout else None
    driver.move_run("retry", fault=None, ended_ms=None, grace=None, limit=limit)
    driver.log("retried", by=step.source, afresh=afresh or None, latest=latest or None)
    return _advanced(driver)


def _check_retry(step: Step, run: Run) -> None:
    if not allows(RUN_TABLE, run.state, "retry"):
        raise _refused(run, "only one that is failed, cancelled or interrupted can be retried")
    if raw_event_at(step, run.event) is None:
        raise HolonError(
            "refused", f"Event {run.event}, which began the run, is no longer kept.", "Emit it again."
        )
    if (
        any(task_duties.state_of(step, each) not in OPEN_TASKS for each in run.duties)
        and run.state != "interrupted"
    ):
        raise HolonError(
            "refused", f"The task of run {run.id} has ended.", "Its requester can offer it again."
        )


def _under_latest(step: Step, run: Run) -> Run:
    key = groups.find(step, run.group).definition
    names = groups.definition(step, key).graph.tracks
    if gone := [name for name, each in run.tracks.items() if name not in names and each.state != "pending"]:
        # Under a new name its journal would be lost, and its calls repeated.
        raise HolonError("refused", f"{run.group} no longer has the track {gone[0]}.", "Leave out --latest.")
    return run.changed(definition=key, tracks={name: run.tracks.get(name, Progress()) for name in names})


def _prepare(driver: RunDriver, name: str, afresh: bool) -> None:
    step, run = driver.step, driver.run
    calls = records.calls(step, run.id, name)
    if afresh:
        records.start_journal(step, run.id, name)
    elif calls and calls[-1].state == "begun":
        if run.state == "interrupted":
            fix = f"Find out, and say so: holon-node runs resolve {run.id} happened, or not-happened."
            raise HolonError("refused", f"{calls[-1].name} may or may not have happened.", fix)
        driver.interrupt(name, f"It was stopped during {calls[-1].name}, which may or may not have happened.")
        return
    elif calls and calls[-1].state == "failed":
        records.keep_call(step, run.id, name, len(calls) - 1, None)
    driver.move(name, "retry", fault=None, attempt=1, cut_short=0, laps=0, output="")


class OpenApproval(Report):
    id: str  # RUN.TRACK, or a task's id
    asker: str  # a group here, or a peer
    question: str
    time: datetime
    files: tuple[Attached, ...] = ()


def questions_of_runs(scope: Scope) -> list[OpenApproval]:
    found = []
    for each in approvals.waiting(scope, APPROVAL):
        run_id, _, track = each.subject.partition(".")
        run = records.find(scope, int(run_id))
        files = references.shown(wait.files if (wait := run.tracks[track].wait) else ())
        found.append(
            OpenApproval(
                id=each.subject, asker=run.source, question=each.note, time=as_time(each.time_ms), files=files
            )
        )
    return found


def is_question(record: tasks.Record) -> bool:
    """Whether a task asks us for a yes or a no. A yes must not agree to terms that the question omits."""
    terms = record.conditions
    is_open = record.side is Side.WORKER and record.state in (State.OFFERED, State.ACCEPTED)
    return is_open and terms.domain == APPROVAL and not (terms.price or terms.stake)


def question_in(scope: Scope, record: tasks.Record) -> OpenApproval:
    task = task_reports.packed_report(scope, record)
    return OpenApproval(
        id=task.id, asker=task.name, question=task.goal, time=as_time(record.offered_ms), files=task.files
    )


def _questions(scope: Scope, task: str | None = None) -> list[OpenApproval]:
    """A task's whole id spares reading every open task."""
    named = tasks.get(scope, task) if task else None
    candidates = [named] if named and is_question(named) else tasks.open_tasks(scope)
    of_peers = [question_in(scope, each) for each in candidates if is_question(each)]
    return sorted([*questions_of_runs(scope), *of_peers], key=lambda each: each.time)


@query("approval.list")
def list_questions(scope: Scope) -> list[OpenApproval]:
    """The questions that wait for a yes or a no, oldest first."""
    return _questions(scope)


@command("approval.answer", role="operate")
def answer(
    step: Step,
    id: Annotated[Text, Field(min_length=1, max_length=100)],
    approved: bool,
    text: Annotated[Text, Field(max_length=2000)] = "",
) -> OpenApproval:
    """Approves or declines. `id` may be just the run's number, or the end of the task's id."""
    found = [
        each
        for each in _questions(step, id)
        if id in (each.id, each.id.partition(".")[0])
        or ("." not in each.id and len(id) >= tasks.SHORT_ID and each.id.endswith(id))
    ]
    if len(found) != 1:
        problem = f"{len(found) or 'No'} waiting questions go by {quoted(id)}."
        raise HolonError("ambiguous" if found else "unknown", problem, "`holon-node approvals` lists them.")
    run_id, _, track = found[0].id.partition(".")
    if track:
        driver = RunDriver(step, records.find(step, int(run_id)))
        approvals.settle(step, APPROVAL, found[0].id)
        driver.log("answered", by=step.source, track=track, approved=approved, text=text or None)
        declined = Failed("declined", f"The owner declined{f': {text}' if text else '.'}")
        driver.end_wait(track, Done({"by": OWNER, "text": text}) if approved else declined)
        driver.advance()
    else:
        _answer_peer(step, tasks.find(step, found[0].id), approved, text)
    return found[0]


def _answer_peer(step: Step, record: tasks.Record, approved: bool, text: str) -> None:
    if record.state is State.OFFERED and not approved:
        worker_operations.reject.within(step, {"id": record.id, "text": text})
        return
    if record.state is State.OFFERED:
        worker_operations.agree(step, record, anyway=True)
    worker_operations.complete.within(step, {"id": record.id, "result": approved, "text": text})
