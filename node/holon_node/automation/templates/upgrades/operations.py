"""`template.upgrade`: shows what would change, and then makes that change in one transaction."""

from collections.abc import Sequence
from typing import Annotated

from pydantic import Field

from holon_node.automation.sandbox import packages, set_secret
from holon_node.automation.templates.events import UPGRADED
from holon_node.automation.templates.manifests import Files, Template, open_template
from holon_node.automation.templates.origins import ORIGINS, Origin
from holon_node.automation.templates.plans import Answers
from holon_node.automation.templates.upgrades import recovery
from holon_node.automation.templates.upgrades.comparison import Choices, Upgrade, compare
from holon_node.core import history, template_files
from holon_node.core.config import Config, config_of
from holon_node.core.errors import HolonError, quoted
from holon_node.core.operations import Call, procedure
from holon_node.core.reports import Reference
from holon_node.core.steps import Entry, Scope, Step
from holon_node.upkeep.holons import configuration
from holon_protocol.values import Text

Keys = Annotated[Sequence[Text], Field(max_length=500)]


@procedure("template.upgrade", method="upgrade", offline=True)
async def upgrade(
    call: Call,
    template: Reference | None = None,
    *,
    files: Files | None = None,
    answers: Answers | None = None,
    keep: Keys = (),
    take: Keys = (),
    confirm: Text | None = None,
) -> Upgrade:
    """Compares the holon with its template's newest version, with the same answers and the owner's edits.

    It changes the holon only if `confirm` is the `fingerprint` that an earlier call gave. Where the owner and
    the template changed the same thing, `keep` names it for the owner's version, or `take` for the
    template's. Either may be "all". `answers` are for new questions, or replace earlier ones.
    """
    scope = call.scope()
    config = config_of(scope)
    origin, newest = _versions(scope, config, template, files)
    work = compare(scope, config, origin, newest, answers or {}, Choices(keep, take))
    if confirm is None or work.report.state == "current":
        return work.report
    if (parsed := work.parsed) is None:
        keys = ", ".join(each.key for each in work.report.conflicts)
        raise HolonError(
            "refused", f"You and the template both changed {keys}.", "Say which to keep or take."
        )
    if confirm != work.report.fingerprint:
        raise _changed_meanwhile()
    tried = [await packages.try_out(call.runtime, each) for each in work.packages]
    for name, value in work.drafted.secrets.items():
        await set_secret.run(call, {"name": name, "value": value})

    def decide(step: Step) -> None:
        if config_of(step) != config:
            raise _changed_meanwhile()
        # The history holds each earlier holon.toml, but no code, so what is given up is recorded here.
        data = {"template": newest.name, "dropped": {each.key: each.yours for each in work.report.dropped}}
        step = step.because_of(history.record(step, Entry(UPGRADED, data, ("config",))), step.source)
        step.put(ORIGINS, b"", work.drafted.origin)
        for each in tried:
            packages.install(step, each)
        configuration.replace_config(step, parsed)

    await call.decide(decide)
    await packages.start(call.runtime, call.holon_id, work.report.plugins)
    return work.report.model_copy(update={"state": "applied"})


def _changed_meanwhile() -> HolonError:
    return HolonError("refused", "The holon or the template changed meanwhile.", "Look at the upgrade again.")


def _versions(
    scope: Scope, config: Config, name: str | None, files: dict[str, str] | None
) -> tuple[Origin, Template]:
    origin = scope.get(ORIGINS) or recovery.released_origin(scope, config.text, None if files else name)
    if name is None and files is None:
        if origin is None:
            problem = f"It is not known which template {scope.holon.name} was made from."
            raise HolonError("unknown", problem, "Name it with --from.")
        if (name := origin.template) not in template_files.shipped():
            problem = f"{scope.holon.name} was made from {quoted(name) if name else 'a folder'}."
            raise HolonError("unknown", problem, "Give the folder of its newest version with --from.")
    newest = open_template(name, files)
    return origin or recovery.unknown_origin(newest, config.text), newest
