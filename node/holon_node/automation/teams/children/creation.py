"""`child.spawn`: a new holon, its contract, and the task by which its parent supervises it."""

from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import Field

from holon_node.automation.agents import Limits, has_model, sponsors
from holon_node.automation.sandbox import Grants, InnerPaths, ceilings, owners_grants, workspaces
from holon_node.automation.teams.children import child_reports, created_holons, records, supervisor, worktrees
from holon_node.automation.teams.children.checks import Check, CheckSource
from holon_node.automation.teams.children.created_holons import Within
from holon_node.automation.teams.children.records import (
    LINEAGE,
    Child,
    ChildrenSettings,
    Lineage,
    Mode,
    Preset,
)
from holon_node.automation.templates import Answers, Files, plans, toml_value
from holon_node.automation.workflows import Countdown
from holon_node.core import history
from holon_node.core.config_text import FILE_NAME
from holon_node.core.durations import clean_duration, duration_ms
from holon_node.core.errors import HolonError
from holon_node.core.operations import Exposure, command
from holon_node.core.reports import Duration, Reference, TypedName
from holon_node.core.steps import Scope, Step
from holon_node.peering.attachments import FileReferences, references
from holon_node.peering.channels import check_not_held
from holon_node.work.messages import operations as messages
from holon_node.work.tasks import records as tasks
from holon_node.work.tasks import requester_operations, schemas
from holon_protocol.values import Data, Ordinal, Text

USUAL_TEMPLATE = "generalist"

Evidence = Annotated[Sequence[Annotated[Text, Field(min_length=1, max_length=255)]], Field(max_length=32)]

_OF_CODE = """\
[groups.work]
serves = "work"
may = {may}

[[groups.work.tracks]]
name = "work"
file = "work.py"
"""
_WRITING = ("workspace.write", "files.write", "command")


@command("child.spawn", code=Exposure("once"))
def spawn(
    step: Step,
    objective: Text = "",
    *,
    preset: Preset = "private_child",
    template: Reference | None = None,
    answers: Answers | None = None,
    sources: Files | None = None,
    code: Text | None = None,
    name: TypedName | None = None,
    context: Data = None,
    files: FileReferences = (),
    allowed: Grants | None = None,
    forbidden: Grants | None = None,
    result_schema: Data = None,
    evidence: Evidence = (),
    stop_when: Annotated[Text, Field(max_length=2000)] = "",
    check: CheckSource | None = None,
    mode: Mode = "inherit",
    owns: InnerPaths = (),
    turns: Ordinal | None = None,
    tokens: Ordinal | None = None,
    time: Duration | None = None,
    idle: Duration | None = None,
    part_of: tasks.TaskReference | None = None,
    within: Within = None,
) -> child_reports.Child:
    """Makes a child from a template or from `code`, and sets it to work. `allowed` are grants of your own.

    `evidence` names the keys or files that its result must have. `check` is Python that sees `result`,
    and must give True. `mode` is inherit, shared_read_only or worktree, and `owns` the paths that
    it may change. `sources` are the files of a template that is not shipped.
    """
    check_not_held(step)
    limits, is_private = records.limits_of(step), preset == "private_child"
    _check_room(step, limits, preset)
    supervised = (context, result_schema, evidence, stop_when, check, owns, time, idle, mode != "inherit")
    _check_preset(is_private, objective, name, supervised)
    drafted = _draft(step, template, answers, sources, code, allowed)
    created_holons.check_draft(drafted, within)
    _check_model(step, drafted)
    domain = _domain(drafted) if is_private else ""
    ceiling = created_holons.ceiling_for(drafted, allowed, forbidden or (), within)
    if mode == "shared_read_only":
        ceiling = _read_only(ceiling, allowed)
    writes = any(each.startswith(_WRITING) for each in ceiling.most)
    _check_workspace(step, mode, owns)
    if result_schema is not None:
        schemas.check_schema(result_schema)
    attached, run = references.shown(references.named(step, files)), created_holons.run_behind(step)
    whole = tasks.find(step, part_of).id if part_of else next(iter(run.duties if run else ()), None)
    budget = Limits(turns=_at_most(turns, limits, "turns"), tokens=_at_most(tokens, limits, "tokens"))
    limit = _time_limit(step, limits, time) if is_private else None
    number = history.head(step).seq + 1
    label = "child" if sources is not None or code is not None else template or USUAL_TEMPLATE

    name = name or f"{label}-{step.runtime.random(3).hex()}"
    made = created_holons.create(step, name, "software", drafted, ceiling, private=is_private)
    made.put(LINEAGE, b"", Lineage(settings={**limits.model_dump(), "depth": limits.depth - 1}, limit=limit))
    sponsors.sponsor(made, payer=step.id, run=run.id if run else None, limits=budget)
    child = Child(
        id=made.id,
        number=number,
        name=name,
        preset=preset,
        template=None if code is not None else template or label,
        objective=objective[:500],
        grants=tuple(created_holons.outward(ceiling)),
        state="waiting" if is_private else "independent",
        started_ms=step.time_ms,
        last_event=number,
    )
    if limit is None:
        if objective or attached:
            messages.send.within(step, {"peer": made.id, "text": objective, "files": attached})
        return child_reports.report(
            step, records.log(step, child, "spawned", preset=preset, grants=child.grants)
        )

    workspace = created_holons.lent_workspace(step, made)
    if workspace is not None:
        owned = (owns or workspace.owns or (".",)) if writes else ()
        workspace = workspace.changed(owns=tuple(owned), read_only=workspace.read_only or not writes)
    contract = {
        "context": context,
        "allowed": list(child.grants),
        "forbidden": forbidden or [],
        "evidence": list(evidence),
        "stop_when": stop_when,
        "workspace": workspace and {"mode": mode, "owns": list(workspace.owns)},
    }
    terms: dict[str, Any] = {
        "peer": made.id,
        "goal": objective,
        "domain": domain,
        "input": contract,
        "files": attached,
    }
    terms |= {"result_schema": _schema(result_schema, evidence), "part_of": whole, "anyway": True}
    seconds = limit.length_ms / 1000
    task = requester_operations.offer.within(step, {**terms, "deadline": seconds, "expires": seconds + 60})
    grants = (*owners_grants(), *child.grants) if within is None else within
    child = child.changed(
        task=task.id,
        whole=whole,
        run=run and run.id,
        limit=limit,
        idle_ms=duration_ms(idle or limits.idle),
        evidence=tuple(evidence),
        check=check and Check(code=check, source=step.source, grants=tuple(sorted(grants))),
        mode=mode,
        workspace=workspace,
    )
    child = records.log(step, child, "spawned", preset=preset, grants=child.grants, mode=mode)
    return child_reports.report(step, supervisor.admit(step, made, child))


def _check_room(scope: Scope, limits: ChildrenSettings, preset: Preset) -> None:
    name = scope.holon.name
    if limits.depth < 1:
        raise HolonError(
            "refused", f"{name} may have no children (depth in [children]).", "Have it do the work itself."
        )
    if preset == "private_child" and len(records.listed(scope, records.LIVE)) >= limits.fan_out:
        problem = f"{name} has {limits.fan_out} children at work, which is its limit (fan_out in [children])."
        raise HolonError("refused", problem, "Wait for one, or stop one.")
    if preset == "public_named" and scope.holon.parent is not None:
        raise HolonError(
            "refused", f"{name} is a child or a team, so it cannot make a permanent holon.", "Ask its parent."
        )
    if preset == "public_named" and len(records.listed(scope, records.NAMED)) >= limits.named:
        problem = f"{name} has made {limits.named} named holons, which is its limit (named in [children])."
        raise HolonError("refused", problem, "Its owner can end one with `holon-node child stop`.")


def _check_preset(is_private: bool, objective: str, name: str | None, supervised: Sequence[object]) -> None:
    if is_private and not objective.strip():
        raise HolonError("invalid", "A child needs an objective.", "Say what it is to achieve.")
    if not is_private and name is None:
        raise HolonError("invalid", "A public_named holon needs a name.", "Give one.")
    if not is_private and any(supervised):
        problem = "A public_named holon owns itself, so it has no contract, time limit or workspace mode."
        raise HolonError("invalid", problem, "Leave those out, and offer it tasks like any peer.")


def _draft(
    step: Step,
    template: str | None,
    answers: dict[str, Any] | None,
    sources: dict[str, str] | None,
    code: str | None,
    allowed: Sequence[str] | None,
) -> plans.Draft:
    if code is None:
        return plans.draft(step.runtime, template or (None if sources else USUAL_TEMPLATE), sources, answers)
    if template or sources or answers:
        raise HolonError("invalid", "A child comes from a template or from code.", "Give only one.")
    config = _OF_CODE.format(may=toml_value([*created_holons.INWARD, *(allowed or ())]))
    return plans.draft(step.runtime, None, {FILE_NAME: config, "work.py": code})


def _check_model(scope: Scope, drafted: plans.Draft) -> None:
    tracks = [each for group in drafted.parsed.values.get("groups", {}).values() for each in group["tracks"]]
    if any("agent" in each and "when" not in each for each in tracks) and not has_model(scope):
        problem = f"That template uses its parent's model, and {scope.holon.name} has none."
        raise HolonError("refused", problem, "Add [models.default] with `holon-node edit`, or give it code.")


def _domain(drafted: plans.Draft) -> str:
    for each in drafted.plan.grants:
        if each.grant.startswith("serves:"):
            return each.grant.removeprefix("serves:")
    raise HolonError("invalid", "No group of that template takes a task.", 'Give one `serves = "DOMAIN"`.')


def _read_only(ceiling: ceilings.Ceiling, allowed: Sequence[str] | None) -> ceilings.Ceiling:
    """A command runs outside the sandbox, where nothing could keep it from writing."""
    if commands := [each for each in allowed or () if each.startswith("command")]:
        fix = "Use the mode worktree, or pass the command's output as context."
        raise HolonError("refused", f"A read-only child cannot have {commands[0]}, which could write.", fix)
    return ceiling.changed(most=tuple(each for each in ceiling.most if not each.startswith(_WRITING)))


def _check_workspace(scope: Scope, mode: Mode, owns: Sequence[str]) -> None:
    if (ours := workspaces.of(scope)) is None:
        if mode != "inherit" or owns:
            fix = "Its owner can set one in holon.toml: [workspace] with a path."
            raise HolonError("refused", f"{scope.holon.name} has no workspace.", fix)
        return
    if mode == "worktree":
        worktrees.place_in_repository(ours.root)
    if ours.owns and (others := [each for each in owns if not ours.holds(ours.root / each)]):
        fix = f"It owns {', '.join(ours.owns)}."
        raise HolonError("refused", f"{scope.holon.name} does not own {others[0]} itself.", fix)


def _at_most(wanted: int | None, limits: ChildrenSettings, key: str) -> int:
    most: int = getattr(limits, key)
    if wanted is not None and wanted > most:
        raise HolonError(
            "refused", f"A child may have {most:,} {key} ({key} in [children]).", "Ask for fewer."
        )
    return wanted or most


def _time_limit(scope: Scope, limits: ChildrenSettings, wanted: str | float | None) -> Countdown:
    length_ms = duration_ms(wanted or limits.time)
    if length_ms > duration_ms(limits.time):
        problem = f"A child may take {clean_duration(limits.time)} (time in [children])."
        raise HolonError("refused", problem, "Ask for less.")
    lineage = scope.get(LINEAGE)
    if lineage is not None and lineage.limit is not None:
        length_ms = max(1, min(length_ms, lineage.limit.left_ms(scope)))
    return Countdown.start(scope, length_ms)


def _schema(given: Any, evidence: Sequence[str]) -> Any:
    """A model answers in JSON only under a schema. No key is required, so a missing one is no_evidence."""
    if given is not None or not evidence:
        return given
    return {"properties": {"summary": {"type": "string"}} | {each: {} for each in evidence}}
