"""The guards on the operations with which code changes its own holon: `apply`, `connect` and the plugins'.

The rule is that code can pass on only what it holds: whatever it adds, or gains control of, may do no more
than it may itself. The sandbox's policy runs a guard just before its operation.
"""

from collections.abc import Iterable, Iterator
from pathlib import PurePosixPath
from typing import Any

from holon_node.automation.agents import finding
from holon_node.automation.agents.settings import Agent, Limits
from holon_node.automation.agents.track import agent_of, withheld_moves
from holon_node.automation.sandbox import Caller, Denied, deployment, grants, records, saved
from holon_node.automation.workflows import Group, Subscription, groups, section_in
from holon_node.core.config import config_of
from holon_node.core.durations import duration_ms
from holon_node.core.errors import as_invalid
from holon_node.core.features import features_of
from holon_node.core.plugin_names import plugin_name
from holon_node.core.steps import OWNER
from holon_node.peering.connections import POLICY, peers
from holon_node.peering.connections import operations as connection_operations
from holon_node.upkeep.holons import apply, parse
from holon_protocol.connections import State

# The tables that can be changed at all, each with its scope of the grant `configure`.
_TABLES = {"charter": "charter", "agent": "instructions", "groups": "groups"}
_HARMLESS = ("saved", "timers")  # they reach nothing outside their holder


def _check_holds(caller: Caller, needed: Iterable[str], whose: str) -> None:
    for grant in sorted(needed):
        permission, _, scope = grant.partition(":")
        if grant not in _HARMLESS and not caller.holds(permission, scope or None):
            raise Denied(f"{whose} the grant {grant}. {caller.name} lacks it.", "Only the owner can do this.")


def guard_apply(caller: Caller, arguments: dict[str, Any]) -> None:
    scope, given = caller.call.scope(), apply.check(arguments)
    old = config_of(scope)
    files = old.files | (given["files"] or {})
    new = parse(
        given["text"], given["file"], features_of(scope.runtime).sections, files, replacing=old
    ).values
    for table in sorted(key for key in {*old.values, *new} if old.values.get(key) != new.get(key)):
        if table not in _TABLES:
            raise Denied(f"Only the owner can change {table}.", "Leave it as config() gives it.")
        caller.require("configure", _TABLES[table])
    if new.get("charter", {}).get("publish") and not old.values.get("charter", {}).get("publish"):
        raise Denied("Only the owner can publish the charter.", "Leave publish as it is.")
    before, after = old.values.get("groups", {}), new.get("groups", {})
    model = section_in(scope).group
    for name in sorted(name for name in {*before, *after} if before.get(name) != after.get(name)):
        was, now = (model.model_validate(each[name]) if name in each else None for each in (before, after))
        _check_group(caller, name, was, now)
    # The check was against this text, so `apply` must fail if the configuration has changed meanwhile.
    arguments["replacing"] = given["replacing"] or old.text


def _own_group(caller: Caller) -> Group | None:
    scope = caller.call.scope()
    kind, _, name = caller.call.source.partition(":")
    standing = groups.get(scope, name) if kind == "group" else None
    return None if standing is None else groups.definition(scope, standing.definition)


def _check_group(caller: Caller, name: str, was: Group | None, now: Group | None) -> None:
    own = _own_group(caller)
    for group, whose in ((was, f"The group {name} has"), (now, f"The group {name} would have")):
        if group is not None:
            _check_holds(caller, _powers(group, own, whose), whose)
    if now is not None:
        _check_budgets(name, now, [each for each in (own, was) if each is not None])


def _powers(group: Group, own: Group | None, whose: str) -> Iterator[str]:
    """Its grants, and those that its settings amount to unless the caller's own group has the same."""
    serves = () if own is None else own.serves
    yield from group.grants - set(withheld_moves(serves))
    same = [] if own is None else list(_implied(own))
    for setting, grant in _implied(group):
        if (setting, grant) in same:
            continue
        if grant is None:
            raise Denied(f"{whose} the track {setting.name}, of a kind that only the owner can set up.")
        yield grant


def _implied(group: Group) -> Iterator[tuple[Any, str | None]]:
    """Each setting with the grant that it amounts to, or with None for an unknown kind of track."""

    def reading(wanted: Subscription) -> tuple[Any, str]:  # a group sees whatever wakes it
        return wanted, "events" if wanted.stream is None else f"events:{wanted.stream}"

    yield from map(reading, group.on)
    for track in group.tracks:
        agent, wait = agent_of(track), getattr(track, "wait_for", None)
        if agent is not None and agent.reply:
            yield "reply", "send"
        if wait is not None and wait.event is not None:
            yield reading(wait.event)
        if wait is not None and wait.approval not in (None, OWNER):
            yield wait.approval, "task.offer:approval"
        if agent is None and wait is None and getattr(track, "code", None) is None:
            yield track, None


def _check_budgets(name: str, group: Group, bounds: list[Group]) -> None:
    """A track's own budget can only tighten the holon's, so it is enough that none is loosened or shed."""
    for bound in bounds:
        limits = [each.budget for each in _agents(bound)]
        if not limits or any(each == Limits() for each in limits):
            continue
        for what in ("turns", "tokens", "money", "time"):
            if sum(_amount(each.budget, what) for each in _agents(group)) > sum(
                _amount(each, what) for each in limits
            ):
                raise Denied(
                    f"The agents of {name} would have a larger budget of {what}.",
                    "Only the owner can raise one.",
                )


def _agents(group: Group) -> list[Agent]:
    return [agent for agent in map(agent_of, group.tracks) if agent is not None]


def _amount(limits: Limits, what: str) -> float:
    amount = getattr(limits, what)
    return float("inf") if amount is None else duration_ms(amount) if what == "time" else amount


def guard_plugin(caller: Caller, arguments: dict[str, Any]) -> None:
    """New code under an old name would inherit that plugin's grants, and what it has saved."""
    if arguments.get("grant"):
        raise Denied(
            "Only the owner can give a plugin grants.", "Declare them with needs(...), to ask for them."
        )
    file = str(arguments.get("file", ""))
    if "://" in file:
        raise Denied("Only the owner can add a plugin from a URL.", "Give its text as `source`.")
    with as_invalid():
        arguments["name"] = name = plugin_name(str(arguments.get("name") or PurePosixPath(file).stem))
    if arguments.get("forget"):
        raise Denied("Only the owner can erase what a plugin has saved.", "Leave out forget.")
    scope = caller.call.scope()
    _check_holds(caller, grants.granted_to(scope, name), f"The plugin {name} has")
    if records.get(scope, name) or saved.totals_of(scope, f"plugin:{name}").keys:
        caller.require(f"plugins.{name}")


def guard_connection(caller: Caller, arguments: dict[str, Any]) -> None:
    """A new peer gets what the owner's policy gives any, and an old one keeps what it has."""
    if arguments.get("allow") is not None:
        raise Denied("Only the owner can say what a peer may do here.", "Leave out allow.")
    if arguments.get("at") is not None:
        raise Denied("Only the owner can name an address to contact.", "Leave out at.")
    scope = caller.call.scope()
    known = peers.matching(scope, str(arguments["peer"]))
    if any(each.turned_away for each in known):
        raise Denied("That peer was turned away, so only the owner can let it in.")
    connected = [each for each in known if each.state is State.CONNECTED]
    arguments["allow"] = list(
        connected[0].allowed if len(connected) == len(known) == 1 else POLICY.of(scope).allow
    )


GUARDS = {
    apply.name: guard_apply,
    "find": finding.guard_find,
    connection_operations.connect.name: guard_connection,
    **{each.name: guard_plugin for each in (deployment.add, deployment.rollback, deployment.remove)},
}
