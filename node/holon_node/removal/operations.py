"""`remove`, and what it would take along."""

from datetime import datetime

import trio

from holon_node.automation.teams import family
from holon_node.core import residence
from holon_node.core.errors import HolonError, unwrapped
from holon_node.core.holons import find_holon, held_error
from holon_node.core.operations import Call, procedure
from holon_node.core.reports import Reference, Report, as_time
from holon_node.core.runtime import Runtime
from holon_node.core.steps import Scope, Step
from holon_node.devices import parting
from holon_node.peering.channels import Redialler, routes
from holon_node.removal import goodbyes
from holon_node.removal.goodbyes import REMOVALS, InHand, Removal
from holon_node.upkeep.backups import left_stranded
from holon_node.work.tasks import records as tasks

TELLING_S = 10.0

_POLL_S = 0.05


class RemovalPlan(Report):
    name: str
    id: str
    children: tuple[str, ...]  # its private children and teams, which go with it
    outputs: tuple[str, ...]
    peers: tuple[str, ...]
    tasks: int  # that are open


class RemovedHolon(Report):
    name: str
    id: str
    children: tuple[str, ...]
    tasks: int
    safe: tuple[str, ...]  # the outputs that confirmed their safe state
    told: tuple[str, ...]  # the peers that acknowledged its goodbye
    untold: tuple[str, ...]
    until: datetime | None  # up to when the node goes on trying. None if nothing of the holon is left
    warnings: tuple[str, ...]


@procedure("remove.plan", on_node=True, offline=True, has_method=False)
async def plan(call: Call, name: Reference) -> RemovalPlan:
    """What `remove` would take off the node, and whom it would tell."""
    return _plan(_find(call.runtime, name))


def _find(runtime: Runtime, name: str) -> Scope:
    try:
        return Scope(runtime, runtime.view, find_holon(runtime.view, name))
    except HolonError as error:
        fix = error.fix.replace("Choose with --as:", "It has") if "--as" in error.fix else "Check --home."
        raise HolonError(error.code, error.problem, fix if error.code == "unknown" else error.fix) from None


def _plan(scope: Scope) -> RemovalPlan:
    if scope.holon.stands_in:
        problem = f"{scope.holon.name} only stands in for an outside program."
        raise HolonError("refused", problem, "Use `holon-node a2a remove`, or revoke the program's token.")
    members = family.members(scope)
    for each in members:
        if each.hold is not None and each.hold.why == "moving":
            raise held_error(each)
    scopes = [Scope(scope.runtime, scope.view, each.id) for each in members]
    begun = scope.view.get(REMOVALS, scope.id.encode())
    return RemovalPlan(
        name=begun.name if begun else scope.holon.name,
        id=scope.id,
        children=tuple(each.name for each in members[1:] if each.is_listed),
        outputs=tuple(name for each in scopes for name in parting.outputs_of(each)),
        peers=goodbyes.names_of(goodbyes.goodbyes_of(scope)),
        tasks=0 if begun or scope.holon.hold else sum(1 for _ in tasks.open_tasks(scope)),
    )


@procedure("remove", on_node=True, offline=True)
async def remove(call: Call, name: Reference, *, force: bool = False, now: bool = False) -> RemovedHolon:
    """Deletes a holon for good, after making its outputs safe, ending its tasks and telling its peers.

    It is refused if an output does not confirm its safe state, unless `force` is given. The node goes on
    trying to tell a peer that is out of reach for a week, unless `now` is given.
    """
    runtime, in_hand = call.runtime, call.runtime.part(InHand).holons
    planned = _plan(_find(runtime, name))
    if planned.id in in_hand:
        raise HolonError("refused", f"{planned.name} is being removed already.", "Wait for that to end.")
    in_hand.add(planned.id)
    try:
        removal, outputs = runtime.view.get(REMOVALS, planned.id.encode()), parting.Parting()
        if removal is None:
            removal, outputs = await _begin(Call(runtime, planned.id, call.source), planned, force)
        warnings = [f"{each} Nothing guards it now, so go and look." for each in outputs.doubts]
        if outputs.unarmed:
            warnings.append(f"Not armed, and so left as they were: {', '.join(outputs.unarmed)}.")
        if removal.goodbyes and goodbyes.is_held(runtime, removal):
            warnings.append("It was held, so it sent nothing. If another copy runs, its peers keep that one.")
        warnings += left_stranded(runtime, removal.holons)
        await goodbyes.delete_secrets(runtime, removal)
        is_over = await _tell(runtime, removal)
        untold = goodbyes.untold(runtime, removal)
        if is_over or now:
            await goodbyes.finish(runtime, removal)
            await _purge(runtime)
    finally:
        in_hand.remove(planned.id)
    unreached = {each.peer for each in untold}
    return RemovedHolon(
        name=planned.name,
        id=planned.id,
        children=planned.children,
        tasks=planned.tasks,
        safe=tuple(outputs.safe),
        told=goodbyes.names_of([each for each in removal.goodbyes if each.peer not in unreached]),
        untold=goodbyes.names_of(untold),
        until=None if is_over or now else as_time(removal.time_ms + goodbyes.PATIENCE_MS),
        warnings=tuple(warnings),
    )


async def _begin(call: Call, planned: RemovalPlan, force: bool) -> tuple[Removal, parting.Parting]:
    def decide(step: Step) -> Removal:
        _plan(step)  # a move may have begun meanwhile
        return goodbyes.begin(step)

    if not planned.outputs:
        return await call.decide(decide), parting.Parting()
    with unwrapped():
        async with parting.made_safe(
            call.runtime, [each.id for each in family.members(call.scope())]
        ) as outputs:
            if outputs.doubts and not force:
                fix = "Go and look. Once you know that it is safe, add --force."
                raise HolonError(
                    "refused", f"{planned.name} was not removed. {' '.join(outputs.doubts)}", fix
                )
            return await call.decide(decide), outputs


async def _tell(runtime: Runtime, removal: Removal) -> bool:
    """Waits a little for the peers that are in reach. Returns whether nothing is left to wait for."""

    def is_out_of_reach(each: goodbyes.Goodbye) -> bool:
        route = routes.route_to(Scope(runtime, runtime.view, each.holon), each.peer)
        return route is None or runtime.part(Redialler).is_out_of_reach(route.node)

    if runtime.network is not None:
        with trio.move_on_after(TELLING_S):
            while not goodbyes.is_over(runtime, removal):
                await trio.sleep(_POLL_S)
                if (untold := goodbyes.untold(runtime, removal)) and all(map(is_out_of_reach, untold)):
                    break
        if removal.goodbyes:
            await trio.sleep(goodbyes.QUIET_S)
    return goodbyes.is_over(runtime, removal)


async def _purge(runtime: Runtime) -> None:
    """So that the keys are gone when the command returns. A running node's own service does the work."""
    if runtime.network is None:
        parting.describe_the_rest(runtime)
        for prefix, remains in list(runtime.view.scan(residence.REMAINS)):
            await residence.purge(runtime, prefix, remains)
    else:
        with trio.move_on_after(TELLING_S):
            for _, remains in list(runtime.view.scan(residence.REMAINS)):
                await residence.purged(runtime, remains.holon)
