"""Makes a holon from a template: its configuration, plugins, grants and secrets, all or nothing."""

from collections.abc import Callable
from dataclasses import replace

from holon_node.automation.sandbox import packages
from holon_node.automation.templates.manifests import Files
from holon_node.automation.templates.plans import Answers, Draft, draft
from holon_node.core import residence
from holon_node.core.operations import Call, procedure
from holon_node.core.reports import Reference, TypedName
from holon_node.core.steps import Step
from holon_node.upkeep.holons import Created, creation


@procedure("template.new", on_node=True, offline=True, creates_home=True)
async def new(
    call: Call,
    name: TypedName,
    template: Reference | None = None,
    *,
    files: Files | None = None,
    answers: Answers | None = None,
    human: bool = False,
) -> Created:
    """Creates a holon from a template, and gives it the grants that `template.plan` shows."""
    drafted = draft(call.runtime, template, files, answers)
    return await make(call, name, replace(drafted, kind="human") if human else drafted)


async def make(
    call: Call, name: str, drafted: Draft, then: Callable[[Step], object] = lambda step: None
) -> Created:
    """`then` gets the new holon's step in the same transaction. If it raises, nothing is made."""
    residence.check_room(call.runtime.view, name)  # before a compile that can take a minute
    tried = [await packages.try_out(call.runtime, each) for each in drafted.packages]

    def furnish(step: Step) -> None:
        for each in tried:
            packages.install(step, each)
        then(step)

    created = await creation.create(call, name, drafted.kind, drafted.parsed, furnish, drafted.secrets)
    await packages.start(call.runtime, created.id)
    return created
