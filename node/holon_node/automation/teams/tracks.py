"""Two kinds of waiting track: `delegate`, which a team uses, and `form`, which founds a team."""

from collections.abc import Collection, Iterator
from typing import Annotated, Self

from pydantic import Field, ValidationInfo, model_validator

from holon_node.automation.sandbox import ceilings, covers, scopes
from holon_node.automation.teams import delegation, operations, parts, records, team_reports
from holon_node.automation.teams.children.checks import Check, CheckSource
from holon_node.automation.teams.parts import BRIEFS, Brief, Part
from holon_node.automation.teams.settings import TEAM, Roles
from holon_node.automation.templates import Answers
from holon_node.automation.workflows import (
    Done,
    Failed,
    Group,
    Name,
    Opening,
    Subscription,
    Track,
    TrackKind,
    Wait,
    code_lint,
    conditions,
    waits,
)
from holon_node.core import history
from holon_node.core.config import WrittenDuration
from holon_node.core.durations import duration_ms
from holon_node.core.errors import HolonError
from holon_node.core.problems import Problem
from holon_node.core.reports import Reference, TypedName
from holon_node.core.steps import Cause, Scope, Step
from holon_node.core.strict_settings import Strict, refuse, suggest
from holon_node.core.timers import defer
from holon_node.peering.attachments import references
from holon_node.work.tasks import records as tasks
from holon_node.work.tasks import schemas, task_reports
from holon_protocol.charters import Purpose
from holon_protocol.values import Data, Text

PARTS = 64  # of one track

_ITEM = "item"

ValuePath = Annotated[str, Field(min_length=1, max_length=200)]


class Delegate(Strict):
    role: Name
    goal: Annotated[Text, Field(min_length=1, max_length=10_000)] | None = None
    input: ValuePath | None = None
    each: ValuePath | None = None
    files: ValuePath | None = None
    result_schema: Data = None
    check: CheckSource | None = None
    deadline: WrittenDuration | None = None
    patience: WrittenDuration | None = None
    attempts: Annotated[int, Field(ge=1, le=16, strict=True)] = 3
    may_decline: bool = False

    @model_validator(mode="after")
    def _names_a_known_role(self, info: ValidationInfo) -> Self:
        team = info.context and info.context["document"].get(TEAM.name)
        if isinstance(team, dict) and isinstance(roles := team.get("roles"), dict) and self.role not in roles:
            near = suggest(self.role, roles, "roles")
            refuse([Problem(("role",), f"there is no role {self.role} under [team.roles]. {near}")])
        return self


class Form(Strict):
    name: TypedName
    purpose: Purpose = ""
    roles: Roles | None = None
    template: Reference | None = None
    answers: Answers | None = None


def _delegate_problems(group: Group, track: Track, wanted: Delegate) -> Iterator[str]:
    blanks = conditions.BLANK.findall(wanted.goal or "")
    paths = [each for each in blanks if not wanted.each or each.split(".")[0] != _ITEM]
    paths += filter(None, (wanted.input, wanted.each, wanted.files))
    yield from group.graph.unreadable(track, paths)
    if not (covers(group.grants, "task.offer") or scopes(group.grants, "task.offer")):
        yield 'delegating offers tasks. Add "task.offer" to the group\'s `may`'
    if wanted.goal is None and not group.serves:
        yield "with no goal it passes on the task that the group serves, and this one serves none"
    if wanted.input and wanted.each:
        yield "with `each`, every item is the input of one part; leave out `input`"
    yield from code_lint.problems(wanted.check or "", group.grants)
    try:
        schemas.check_schema({} if wanted.result_schema is None else wanted.result_schema)
    except HolonError as error:
        yield error.problem


def _briefs(
    step: Step, opening: Opening, whole: task_reports.Task | None, granted: Collection[str]
) -> list[Brief]:
    """A track with no goal passes on the task that the group serves, with its input and files."""
    wanted: Delegate = opening.setting
    values, passed = opening.values, whole if wanted.goal is None else None
    given = conditions.value_at(values, wanted.input) if wanted.input else passed and passed.input
    items = conditions.value_at(values, wanted.each) if wanted.each else [given]
    if not isinstance(items, list) or len(items) > PARTS:
        raise HolonError("invalid", f"{wanted.each} is not a list of up to {PARTS} items.")
    named = conditions.value_at(values, wanted.files) if wanted.files else passed.files if passed else ()
    if named and not covers(granted, "attachment.read"):
        raise HolonError(
            "refused", "Passing files on needs a grant.", 'Add "attachment.read" to the group\'s `may`.'
        )
    files = references.named_by(step, named, wanted.files or "files")
    grants = tuple(sorted(granted))
    check = Check(code=wanted.check, source=step.source, grants=grants) if wanted.check else None
    return [
        Brief(
            goal=passed.goal
            if passed
            else conditions.filled(wanted.goal or "", {**values, _ITEM: item} if wanted.each else values),
            input=item,
            files=files,
            result_schema=wanted.result_schema,
            check=check,
        )
        for item in items
    ]


def _delegate(step: Step, opening: Opening) -> Wait:
    wanted: Delegate = opening.setting
    event, granted = opening.values["event"], ceilings.under_ceiling(step, step.source, opening.group.grants)
    if (role := TEAM.of(step).roles.get(wanted.role)) is None:
        raise HolonError("invalid", f"There is no role {wanted.role}.", f"Add [team.roles.{wanted.role}].")
    if not covers(granted, "task.offer", domain := role.domain_as(wanted.role)):
        raise HolonError("refused", f"The group lacks the grant task.offer:{domain}.", "Add it to its `may`.")
    is_served = event["type"] == "task.offered" and event["data"].get("side") == "worker"
    whole = task_reports.report(step, tasks.find(step, event["task"])) if is_served else None
    if whole is None and wanted.goal is None:
        raise HolonError(
            "invalid", "This run serves no task that could be passed on.", "Give the track a goal."
        )
    ids = []
    for index, brief in enumerate(_briefs(step, opening, whole, granted)):
        part = Part(
            id=f"{opening.run}.{history.head(step).seq}.{opening.track.name}.{index:02}",
            role=wanted.role,
            goal=brief.goal[:200],
            whole=whole.id if whole else None,
            source=step.source,
            cause=step.cause or Cause(),
            deadline_ms=duration_ms(wanted.deadline) if wanted.deadline else None,
            patience_ms=duration_ms(wanted.patience) if wanted.patience else None,
            attempts=wanted.attempts,
            may_decline=wanted.may_decline,
        )
        step.put(BRIEFS, parts.save(step, part).id.encode(), brief)
        defer(step, parts.TIMER, part.id)
        ids.append(part.id)
    wait = waits.for_event(Subscription(type="team.part_ended", where={}), opening.after)
    text = f"{len(ids)} parts, from the role {wanted.role}" if wanted.each else f"its {wanted.role}"
    return wait.changed(text=text, until=("each" if wanted.each else "one", *ids))


def _parts_of(scope: Scope, wait: Wait) -> list[Part]:
    return [part for each in wait.until[1:] if (part := parts.get(scope, each))]


def _gather(scope: Scope, wait: Wait) -> Done | Failed | None:
    found = _parts_of(scope, wait)
    if failed := [each for each in found if each.state == "failed"]:
        return Failed("team", failed[0].text, event=failed[0].last_event)
    if any(each.state != "done" for each in found):
        return None
    results = []
    for part in found:
        task = task_reports.report(scope, tasks.find(scope, part.task or ""))
        shown = task.model_dump(mode="json", include={"state", "result", "text", "name", "result_files"})
        more = {
            "task": task.id,
            "member": task.peer,
            "setbacks": [each.model_dump() for each in part.setbacks],
        }
        results.append({"files": shown.pop("result_files"), **shown, **more})
    last = max((each.last_event for each in found), default=None)
    return Done(results if wait.until[0] == "each" else results[0], event=last)


def _drop(step: Step, wait: Wait) -> None:
    for part in _parts_of(step, wait):
        delegation.drop(step, part)


def _form_problems(group: Group, track: Track, wanted: Form) -> Iterator[str]:
    if not covers(group.grants, "team.new"):
        yield 'forming a team needs a grant. Add "team.new" to the group\'s `may`'
    if (wanted.template is None) == (wanted.roles is None):
        yield "give either a template or roles"


def _form(step: Step, opening: Opening) -> Wait:
    """An existing team of that name is used again, with the trust that it has built up."""
    wanted: Form = opening.setting
    granted = ceilings.under_ceiling(step, step.source, opening.group.grants)
    if not covers(granted, "team.new"):
        raise HolonError("refused", "This holon was not passed the grant team.new.")
    if (team := records.get(step, wanted.name)) is None or team.state in ("failed", "dissolved"):
        operations.new.within(step, {**dict(wanted), "recruit": True, "within": sorted(granted)})
    wait = waits.for_event(Subscription(stream=records.STREAM, where={}), opening.after)
    return wait.changed(text=f"the team {wanted.name}", until=(wanted.name,))


def _formed(scope: Scope, wait: Wait) -> Done | Failed | None:
    team = records.find(scope, wait.until[0])
    if team.state == "active":
        return Done(team_reports.report(scope, team).model_dump(mode="json"))
    return None if team.state == "forming" else Failed("team", team.text or f"{team.name} is {team.state}.")


DELEGATE = TrackKind(
    key="delegate",
    setting=Delegate,
    settable=("deadline", "patience", "attempts"),
    problems=_delegate_problems,
    wait=_delegate,
    poll=_gather,
    leave=_drop,
)
FORM = TrackKind(key="form", setting=Form, problems=_form_problems, wait=_form, poll=_formed)
