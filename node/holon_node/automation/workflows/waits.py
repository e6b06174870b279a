"""The wait track: for a task, an event, a time, or a person's approval. A wait is a row and nothing more."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from holon_node.automation.sandbox import ceilings, covers
from holon_node.automation.workflows import conditions, task_duties
from holon_node.automation.workflows.countdowns import Countdown, clock_is_set, is_over
from holon_node.automation.workflows.records import Wait
from holon_node.automation.workflows.settings import Group, Track, as_subscription
from holon_node.automation.workflows.subscriptions import Awaited, Subscription, candidates, raw_event_at
from holon_node.automation.workflows.timetables import Cron, WrittenTime, cron_times_ms, instant_ms
from holon_node.automation.workflows.track_kinds import Done, Failed, Opening, TrackKind
from holon_node.automation.workflows.variables import event_data
from holon_node.core import approvals, history
from holon_node.core.config import WrittenDuration, zone_of
from holon_node.core.durations import duration_ms
from holon_node.core.errors import HolonError, quoted
from holon_node.core.reports import Reference, as_rfc3339
from holon_node.core.steps import OWNER, Scope, Step
from holon_node.core.strict_settings import OneOrMany, Strict
from holon_node.peering.attachments import Attached, references
from holon_node.work.tasks import records as tasks
from holon_node.work.tasks import requester_operations, task_reports
from holon_protocol.tasks import OPEN, State
from holon_protocol.values import Text

APPROVAL = "approval"  # the kind in the owner's queue, and the domain of the task that asks a peer
USUAL_TIMEOUT_MS = 30 * 86_400_000
QUESTION_CHARACTERS = 100_000

_EXAMINED = 1000
_ALERT_CHARACTERS = 2000  # of a question, in the run's report and in the alert that goes to a phone


class WaitFor(Strict):
    task: Annotated[str, Field(max_length=200)] | None = None
    until: Annotated[tuple[State, ...], Field(min_length=1), OneOrMany] | None = None
    event: Annotated[Awaited, BeforeValidator(as_subscription)] | None = None
    delay: WrittenDuration | None = None
    at: WrittenTime | None = None
    cron: Cron | None = None
    approval: Reference | None = None
    question: Annotated[Text, Field(min_length=1, max_length=QUESTION_CHARACTERS)] | None = None
    files: Annotated[str, Field(min_length=1, max_length=200)] | None = None

    @model_validator(mode="after")
    def _is_one_wait(self) -> Self:
        what = self.exactly_one("task", "event", "delay", "at", "cron", "approval")
        if self.until and what != "task":
            raise ValueError("until names the states of a task, so it goes only with task")
        if (what == "approval") != (self.question is not None):
            raise ValueError('approval and question go together: { approval = "anna", question = "Go on?" }')
        if self.files and what != "approval":
            raise ValueError("files are shown with a question, so they go only with approval")
        return self


def _problems(group: Group, track: Track, wanted: WaitFor) -> Iterator[str]:
    paths = [*filter(None, [wanted.task, wanted.files]), *conditions.BLANK.findall(wanted.question or "")]
    paths += wanted.event.references() if wanted.event else []
    yield from group.graph.unreadable(track, paths)
    if wanted.files and wanted.approval != OWNER and not covers(group.grants, "attachment.read"):
        yield 'sending files to a peer needs a grant. Add "attachment.read" to the group\'s `may`'


def _open(step: Step, opening: Opening) -> Wait:
    wanted: WaitFor = opening.setting
    if wanted.task is not None:
        return _for_task(step, opening, wanted.task, wanted.until or (State.COMPLETED,))
    if wanted.event is not None:
        return _for_event(opening, wanted.event)
    if wanted.approval is not None:
        question = _filled(wanted.question or "", opening.values)
        return _for_approval(step, opening, wanted.approval, question, _files(step, opening))
    if wanted.delay is not None:
        countdown = Countdown.start(step, duration_ms(wanted.delay))
        return Wait(what="time", text=f"{wanted.delay} to pass", countdown=countdown)
    if wanted.at is not None:
        return Wait(what="time", text=wanted.at, at_ms=instant_ms(wanted.at, zone_of(step)))
    return _next_of(
        step, Wait(what="time", text=f"the next time of {wanted.cron}", until=(wanted.cron or "",))
    )


def _next_of(scope: Scope, wait: Wait) -> Wait:
    """A cron time is worked out only once the clock has been set."""
    if not clock_is_set(scope):
        return wait
    return wait.changed(at_ms=next(cron_times_ms(wait.until[0], zone_of(scope), scope.time_ms)))


def _for_task(step: Step, opening: Opening, path: str, until: tuple[State, ...]) -> Wait:
    named = conditions.at(opening.values, path)
    named = named.get("id") if isinstance(named, dict) else named
    if not isinstance(named, str):
        raise HolonError(
            "invalid", f"{path} is not a task.", "End that track with task.offer(...), or an id."
        )
    return for_task(tasks.find(step, named[:100]).id, until)


def for_task(task_id: str, until: Sequence[State] = (State.COMPLETED,)) -> Wait:
    """Its value is the task. It fails if the task ends in another state."""
    return Wait(what="task", text=f"task {task_id}", task=task_id, until=tuple(map(str, until)))


def for_any_of(task_ids: Sequence[str], after: int) -> Wait:
    """It ends at the first event of any of these tasks after that one, and has no value."""
    return Wait(what="task", text=f"task {', '.join(task_ids)}", tasks=tuple(task_ids), after=after)


def for_event(wanted: Subscription, after: int) -> Wait:
    """Its value is the first such event after that one."""
    event = wanted.model_dump(exclude_none=True)
    return Wait(what="event", text=f"an event {wanted.type or '*'}", event=event, after=after)


def _for_event(opening: Opening, wanted: Awaited) -> Wait:
    try:
        return for_event(wanted.bound(opening.values), opening.after)
    except KeyError as error:
        raise HolonError("invalid", f"same_as names {quoted(error.args[0])}, which has no value.") from None


def _files(step: Step, opening: Opening) -> tuple[Attached, ...]:
    wanted: WaitFor = opening.setting
    if wanted.files is None:
        return ()
    granted = ceilings.under_ceiling(step, step.source, opening.group.grants)
    if wanted.approval != OWNER and not covers(granted, "attachment.read"):
        raise HolonError("refused", "Sending files needs the grant attachment.read, which was not passed on.")
    return references.named_by(step, conditions.value_at(opening.values, wanted.files), wanted.files)


def _for_approval(
    step: Step, opening: Opening, person: str, question: str, files: Sequence[Attached]
) -> Wait:
    text = f"{person}'s approval: {question[:_ALERT_CHARACTERS]}"
    if (more := len(question) - _ALERT_CHARACTERS) > 0:
        text += f" [and {more:,} more characters, which `holon-node approvals` shows]"
    if files:
        text += f" [with {', '.join(each.name for each in files)}]"
    if person != OWNER:
        terms = {
            "peer": person,
            "goal": question,
            "domain": APPROVAL,
            "files": files,
            "expires": opening.timeout_ms / 1000,
        }
        return Wait(what="approval", text=text, task=requester_operations.offer.within(step, terms).id)
    if not approvals.ask_owner(step, APPROVAL, subject(opening.run, opening.track.name), question):
        raise HolonError("refused", f"{approvals.WAITING} approvals are waiting.", "Answer some of them.")
    return Wait(what="approval", text=text, files=references.named(step, files) or ())


def subject(run_id: int, track: str) -> str:
    return f"{run_id}.{track}"


def _filled(question: str, values: dict[str, Any]) -> str:
    # Cutting it short could hide from the person a part of what they approve.
    if len(text := conditions.filled(question, values)) > QUESTION_CHARACTERS:
        raise HolonError(
            "invalid",
            f"The question has over {QUESTION_CHARACTERS:,} characters.",
            "Put the long part in `files`.",
        )
    return text


def subscription(wait: Wait) -> Subscription | None:
    if wait.task is not None:
        return Subscription(task=wait.task, where={})
    return None if wait.event is None else Subscription.model_construct(**wait.event)


def poll(scope: Scope, wait: Wait, position: int) -> Done | Failed | Wait:
    """How it ended, or the wait as it goes on. No event up to `position` is one that it wants."""
    if wait.task is not None:
        return _poll_task(scope, wait, tasks.find(scope, wait.task))
    if wait.tasks:
        latest = max(_latest_about(scope, each) for each in wait.tasks)
        return Done(event=latest) if latest > wait.after else wait
    if (wanted := subscription(wait)) is not None:
        found = islice(candidates(scope, max(wait.after, position), [wanted]), _EXAMINED)
        for examined, (seq, event) in enumerate(found, start=1):
            if event is not None and wanted.matches(scope, event):
                return Done(event_data(scope, seq), event=seq)
            if examined == _EXAMINED:
                return wait.changed(after=seq)
    elif is_over(scope, wait.countdown) or (wait.at_ms is not None and scope.time_ms >= wait.at_ms):
        return Done(as_rfc3339(scope.time_ms))
    elif wait.until and wait.at_ms is None:
        return _next_of(scope, wait)
    return wait


def _latest_about(scope: Scope, task_id: str) -> int:
    """Not only its moves count: a child ends some time after its task has."""
    key, _ = next(scope.scan(history.INDEX, history.by_task(task_id), reverse=True), (b"", None))
    return int.from_bytes(key)


def _poll_task(scope: Scope, wait: Wait, record: tasks.Record) -> Done | Failed | Wait:
    # A quick worker may be past accepting by the time that we poll.
    is_reached = record.state in wait.until or (
        State.ACCEPTED in wait.until and bool(record.course.acceptance)
    )
    if record.state in OPEN and not is_reached:
        return wait
    task, event = task_reports.report(scope, record), record.last_event
    said = f": {task.text[:500]}" if task.text else "."
    if wait.what == "task" and is_reached:
        return Done(task.model_dump(mode="json"), event=event)
    if wait.what == "task":
        return Failed("task", f"The task with {task.name} ended as {task.state}{said}", event=event)
    if task.state is State.COMPLETED and _is_yes(task.result):
        return Done({"by": task.name, "text": task.text}, event=event)
    if task.state is State.EXPIRED:
        return Failed("timeout", f"{task.name} did not answer in time.", event=event)
    if (last := raw_event_at(scope, event or 0)) is not None and "reason" in last.data:
        fix = f"Its owner can run: holon-node allow {scope.holon.name} --add task:{APPROVAL}"
        fix = fix if last.data["reason"] == "not-allowed" else "Ask another holon."
        return Failed("task", f"{task.name} could not be asked{said}. {fix}", event=event)
    return Failed("declined", f"{task.name} declined{said}", event=event)


def _is_yes(result: Any) -> bool:
    """Anything else is a no, so that `task complete ID "not today"` approves nothing."""
    return result is True or (isinstance(result, str) and result.strip().lower() == "yes")


def abandon(step: Step, run_id: int, track: str, wait: Wait) -> None:
    """Nobody is left with a question whose answer no longer counts."""
    if wait.what == "approval" and wait.task is not None:
        task_duties.cancel(step, wait.task, "the answer is no longer needed")
    elif wait.what == "approval":
        approvals.settle(step, APPROVAL, subject(run_id, track))


def is_for_owner(wait: Wait) -> bool:
    return wait.what == "approval" and wait.task is None


WAIT = TrackKind(
    key="wait_for",
    setting=WaitFor,
    settable=("delay", "at", "cron", "event.where.*", "event.where.*.*"),
    problems=_problems,
    wait=_open,
)
