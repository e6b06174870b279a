"""Creates and retires a child or a team, and bounds its configuration and grants by its creator's."""

import tomllib
from collections.abc import Collection, Sequence
from functools import partial
from itertools import islice
from typing import Annotated, Any

from holon_node.automation.sandbox import Caller, Ceiling, Workspace, ceilings, scopes, workspaces
from holon_node.automation.templates import plans
from holon_node.automation.workflows import RunDriver, task_duties
from holon_node.automation.workflows import records as runs
from holon_node.core import residence
from holon_node.core.config import config_of
from holon_node.core.config_text import FILE_NAME
from holon_node.core.errors import HolonError
from holon_node.core.events import kept_event
from holon_node.core.features import features_of
from holon_node.core.holons import HOLONS, NAMES, name_key
from holon_node.core.operations import INTERNAL
from holon_node.core.steps import NODE, Scope, Step
from holon_node.core.tables import number_key, number_table, text_table
from holon_node.peering.connections import disconnection, handshake, peers
from holon_node.upkeep.holons import Parsed, creation, parse
from holon_node.upkeep.holons import operations as holon_operations
from holon_node.work.tasks import records as tasks
from holon_protocol.connections import State
from holon_protocol.tasks import Side

KEPT = 16  # a holon keeps the histories of this many ended children, and of as many dissolved teams

# These reach only the new holon's own state and peers, so its maker gives nothing away with them.
INWARD = ("saved", "timers", "events", "emit", "send", "peers", "task", "attachment", "trust", "choose")
# The tables that code may configure. Any other could give access that its maker's grants do not.
_SECTIONS = (
    *("timezone", "location", "charter", "groups", "settings", "controls"),
    *("agent", "budget", "team", "membership"),
)
# At their defaults, these could be looser than the owner has set them for its maker.
_HANDED_DOWN = ("sandbox", "attachments", "workflows")

Within = Annotated[Sequence[str] | None, INTERNAL]  # the grants that it draws on; None for the owner

RETIRED = text_table("retired_holons")
COUNTS = number_table("retired_counts")


def pass_callers_grants(caller: Caller, arguments: dict[str, Any]) -> None:
    arguments["within"] = sorted(caller.grants())


def check_draft(drafted: plans.Draft, within: Collection[str] | None) -> None:
    if drafted.packages:
        fix = 'It calls its maker\'s: add the plugin there, and allow it, like "plugins.fetcher".'
        raise HolonError("refused", "A child or a team brings no plugins of its own.", fix)
    if within is None:
        return
    others = [f"[{name}]" for name in drafted.parsed.values if name not in _SECTIONS]
    if others := others + ["publish = true"] * drafted.parsed.charter.publish:
        problem = f"Only the owner can make a holon whose configuration has {', '.join(others)}."
        raise HolonError("refused", problem, "Leave that out.")


def ceiling_for(
    drafted: plans.Draft,
    allowed: Sequence[str] | None,
    forbidden: Sequence[str],
    within: Collection[str] | None,
) -> Ceiling:
    """With nothing `allowed` by name, it gets what its template asks for and its maker has."""
    asked = [each.grant for each in drafted.plan.grants if not each.grant.startswith("serves:")]
    outward = ceilings.beyond(asked if allowed is None else allowed, INWARD)
    if within is not None and allowed is not None and (lacking := ceilings.beyond(outward, within)):
        fix = "It can be given only what its maker has."
        raise HolonError("refused", f"The code that makes it lacks {', '.join(lacking)} itself.", fix)
    outward = outward if within is None else ceilings.common(outward, within)
    most = ceilings.without((*INWARD, *outward), forbidden)
    return Ceiling(most=tuple(dict.fromkeys(most)), given=tuple(allowed or ()))


def outward(ceiling: Ceiling) -> list[str]:
    return ceilings.beyond(ceiling.most, INWARD)


def create(
    step: Step, name: str, kind: str, drafted: plans.Draft, ceiling: Ceiling | None, *, private: bool
) -> Step:
    """Creates the holon, connected with its maker. The maker may offer it tasks, but not the reverse."""
    made = creation.create_within(step, name, kind, _with_limits_of(step, drafted.parsed))
    if private:
        made.save_holon(made.holon.changed(parent=step.id))
    secrets = dict(drafted.secrets)
    if ceiling is not None:
        above = step.get(ceilings.CEILINGS)
        made.put(ceilings.CEILINGS, b"", ceiling.changed(plugins_of=(above and above.plugins_of) or step.id))
        named = {each.partition("@")[0] for each in scopes(ceiling.most, "secret")}
        secrets |= {key: value for key, value in step.runtime.keys.secrets(step.id).items() if key in named}
    if secrets:
        step.transaction.before_store(step.runtime.keys.stage_secrets(made.id, secrets))
    if (workspace := lent_workspace(step, made)) is not None and workspaces.of(made) is None:
        made.put(workspaces.WORKSPACES, b"", workspace.changed(read_only=True, owns=()))
    handshake.adopt(step, made.holon.card, ("message",), ("message", "task"))
    handshake.adopt(made, step.holon.card, ("message", "task"), ("message",))
    return made


def _with_limits_of(maker: Scope, parsed: Parsed) -> Parsed:
    config = config_of(maker)
    if not (names := [each for each in _HANDED_DOWN if each in config.values and each not in parsed.values]):
        return parsed
    import tomlkit

    written = tomllib.loads(config.text)
    text = f"{parsed.text}\n{tomlkit.dumps({each: written[each] for each in names})}"
    return parse(text, FILE_NAME, features_of(maker.runtime).sections, parsed.files)


def lent_workspace(maker: Scope, made: Scope) -> Workspace | None:
    ours = workspaces.of(maker)
    return ours and ours.changed(holon=made.id, name=made.holon.name, lenders=(*ours.lenders, maker.id))


def scope_of(scope: Scope, holon_id: str | None) -> Scope | None:
    """None once it has been removed, or has moved away."""
    holon = None if holon_id is None else scope.view.get(HOLONS, holon_id.encode())
    return None if holon is None or holon.is_sealed else Scope(scope.runtime, scope.view, holon.id)


def step_of(step: Step, holon_id: str | None) -> Step | None:
    found = scope_of(step, holon_id)
    return None if found is None else Step(step.runtime, step.transaction, found.id, NODE)


def run_behind(step: Step) -> runs.Run | None:
    """The run whose code makes this decision."""
    event = kept_event(step, step.cause.event) if step.cause and step.cause.event else None
    is_of_a_run = event is not None and event.type.startswith("run.") and step.source.startswith("group:")
    return runs.get(step, event.data["run"]) if event and is_of_a_run else None


def retire(made: Step, why: str) -> None:
    """Stops the holon for good and frees its name. Its history stays until KEPT later ones have ended."""
    for record in list(tasks.open_tasks(made)):
        (task_duties.give_up if record.side is Side.WORKER else task_duties.cancel)(made, record.id, why)
    for run_id in runs.open_ids(made):
        driver = RunDriver(made, runs.find(made, run_id))
        driver.cancel(why)
        driver.advance()
    for peer in peers.all_peers(made):
        if peer.state in (State.CONNECTED, State.REQUESTED, State.PENDING):
            disconnection.turn_away(made, peer, block=False)
    holon_operations.apply.within(made, {"text": '[connections]\nstrangers = "decline"\n'})
    made.put(ceilings.CEILINGS, b"", Ceiling(most=()))
    made.transaction.after_store(partial(made.runtime.keys.save_secrets, made.id, {}))
    holon = made.holon
    name = f"{holon.name[:55]}~{peers.short_id(holon.id)}"
    made.transaction.put(NAMES, name_key(holon.name), None)
    residence.enter(made.transaction, holon.changed(name=name, retired=True))


def remember_retired(maker: Step, holon_id: str, index: str) -> None:
    count = (maker.get(COUNTS, index.encode()) or 0) + 1
    maker.put(COUNTS, index.encode(), count)
    maker.put(RETIRED, index.encode() + number_key(count), holon_id)
    for key, oldest in list(islice(maker.scan(RETIRED, index.encode(), reverse=True), KEPT, None)):
        maker.put(RETIRED, index.encode() + key, None)
        if (gone := step_of(maker, oldest)) is not None:
            _remove(gone)


def _remove(step: Step) -> None:
    for _, below in list(step.scan(RETIRED)):
        if (gone := step_of(step, below)) is not None:
            _remove(gone)
    residence.remove(step)
