"""Ends a holon in one commit, and deletes what is left once its peers have been told."""

import logging
from collections.abc import Iterator
from contextlib import suppress

import trio

from holon_node.automation.sandbox import mounts
from holon_node.automation.teams import family
from holon_node.core import residence
from holon_node.core.errors import HolonError
from holon_node.core.holons import HOLONS, NAMES, name_key
from holon_node.core.hooks import Finding
from holon_node.core.runtime import Runtime
from holon_node.core.steps import NODE, OWNER, Entry, Scope, Step
from holon_node.core.tables import View, of_node, table_of
from holon_node.core.transaction import Transaction
from holon_node.dashboard import logins
from holon_node.gateways.tokens import of_holon as tokens_of
from holon_node.gateways.tokens import operations as token_operations
from holon_node.peering.channels import outbox
from holon_node.peering.connections import peers, tickets
from holon_node.upkeep.stand_ins import lifecycle as stand_ins
from holon_node.work.tasks import records as tasks
from holon_protocol.connections import State
from holon_protocol.values import Items, Value

PATIENCE_MS = 7 * 86_400_000
QUIET_S = 0.5  # for the last acknowledgement to go out

_LOOK_S = 5.0
_WHY = "Its owner removed this holon."

log = logging.getLogger(__name__)


class Goodbye(Value):
    holon: str
    peer: str
    name: str


class Removal(Value):
    name: str
    holons: Items[str]  # it, and then its private children and teams
    goodbyes: Items[Goodbye]
    time_ms: int


REMOVALS = of_node(table_of("removals", Removal))  # by the holon's id


def goodbyes_of(scope: Scope) -> list[Goodbye]:
    """Those who deal with the holon or its children now, and do not go with it."""
    members, found = {each.id for each in family.members(scope)}, []
    for own in (Scope(scope.runtime, scope.view, each) for each in sorted(members)):
        for peer in peers.all_peers(own):
            is_dealing = peer.state is State.CONNECTED or tasks.has_open(own, peer.id)
            if is_dealing and peer.id not in members and not peer.outside:
                found.append(Goodbye(holon=own.id, peer=peer.id, name=peer.name))
    return found


def begin(step: Step) -> Removal:
    """A held holon sends nothing: another copy may be the real one, and its peers must keep that."""
    members = family.members(step)
    removal = Removal(
        name=step.holon.name,
        holons=tuple(each.id for each in members),
        goodbyes=tuple(goodbyes_of(step)),
        time_ms=step.time_ms,
    )
    for own in (Step(step.runtime, step.transaction, each.id, OWNER) for each in members):
        _shut_out(own)
        if own.holon.hold is None:
            family.shut_down(own, _WHY)
        mounts.leave(own, Entry(residence.LEAVING, {}, ()))
    for each in members:  # afterwards, since a team that ends renames itself
        if (holon := step.view.get(HOLONS, each.id.encode())) is not None:
            step.transaction.put(NAMES, name_key(holon.name), None)
            step.transaction.put(HOLONS, each.id.encode(), holon.changed(retired=True))
    step.transaction.put(REMOVALS, step.id.encode(), removal)
    step.signal(REMOVALS)
    return removal


def _shut_out(step: Step) -> None:
    for name in tokens_of(step):
        token_operations.revoke.within(step, {"name": name})
    for key, login in list(step.view.scan(logins.LOGINS)):
        if login.person == step.id:
            logins.end(step.runtime, step.transaction, key, login)
    for key, _ in list(step.scan(tickets.TICKETS)):
        step.put(tickets.TICKETS, key, None)


def _scopes(runtime: Runtime, view: View, removal: Removal) -> dict[str, Scope]:
    """A parent deletes its oldest ended children by itself, so some may be gone."""
    return {each: Scope(runtime, view, each) for each in removal.holons if view.get(HOLONS, each.encode())}


def untold(runtime: Runtime, removal: Removal) -> list[Goodbye]:
    """The goodbyes that their peers have not acknowledged."""
    scopes = _scopes(runtime, runtime.view, removal)

    def is_told(each: Goodbye) -> bool:
        own = scopes.get(each.holon)
        return own is not None and not own.holon.hold and not outbox.sending(own, each.peer).undelivered

    return [each for each in removal.goodbyes if not is_told(each)]


def is_held(runtime: Runtime, removal: Removal) -> bool:
    holon = runtime.view.get(HOLONS, removal.holons[0].encode())
    return holon is not None and holon.hold is not None


def is_over(runtime: Runtime, removal: Removal) -> bool:
    """A worker answers a cancel, and would try for ever to deliver that to a holon that is gone."""
    scopes = _scopes(runtime, runtime.view, removal)
    if removal.holons[0] not in scopes or is_held(runtime, removal):  # its parent may have taken it along
        return True
    has_tasks = any(each.peer not in scopes for own in scopes.values() for each in tasks.open_tasks(own))
    return not (has_tasks or untold(runtime, removal) or any(map(family.is_supervising, scopes.values())))


async def delete_secrets(runtime: Runtime, removal: Removal) -> None:
    """All that saying goodbye does not need: identity keys, secrets and files."""
    for each in removal.holons:
        await residence.delete_files(runtime, residence.Remains(holon=each, keys=()))


async def finish(runtime: Runtime, removal: Removal) -> None:
    def decide(transaction: Transaction) -> None:
        for each in reversed(_scopes(runtime, transaction, removal)):
            stand_ins.delete_all(step := Step(runtime, transaction, each, NODE))
            residence.remove(step)
        transaction.put(REMOVALS, removal.holons[0].encode(), None)

    await runtime.writer.decide(decide)


class InHand:
    """The holons whose `remove` command has not returned."""

    def __init__(self, runtime: Runtime) -> None:
        self.holons: set[str] = set()


async def finish_removals(runtime: Runtime) -> None:
    """Ends each removal that a peer out of reach, a stopped node or a crash left open."""
    stripped: set[str] = set()
    while True:
        while not any(runtime.view.scan(REMOVALS)):
            await runtime.signals.wait(REMOVALS)
        await trio.sleep(_LOOK_S)
        for _, removal in list(runtime.view.scan(REMOVALS)):
            if (holon := removal.holons[0]) in runtime.part(InHand).holons:
                continue
            with suppress(HolonError):
                if holon not in stripped:
                    await delete_secrets(runtime, removal)
                    stripped.add(holon)
                if is_over(runtime, removal) or runtime.clock.time_ms() - removal.time_ms >= PATIENCE_MS:
                    if names := names_of(untold(runtime, removal)):
                        log.warning("%s is gone, and could not tell %s", removal.name, ", ".join(names))
                    await trio.sleep(QUIET_S)
                    await finish(runtime, removal)


def names_of(goodbyes: list[Goodbye]) -> tuple[str, ...]:
    return tuple(sorted({each.peer: each.name for each in goodbyes}.values()))


def check_removals(runtime: Runtime) -> Iterator[Finding]:
    for _, removal in runtime.view.scan(REMOVALS):
        names = ", ".join(names_of(untold(runtime, removal))[:10])
        text = f"{removal.name} was removed, and has yet to {f'tell {names}' if names else 'end its tasks'}."
        fix = f"Keep the node running, or give up with `holon-node remove {removal.holons[0]} --now`."
        yield Finding(level="warning", text=text, fix=fix, is_aside=True)
