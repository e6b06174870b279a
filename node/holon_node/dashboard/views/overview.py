"""How everything is doing now. It reads current state only, so a long history does not slow it."""

import math
from contextlib import suppress
from itertools import islice

import trio

from holon_node.automation.agents import MODELS, spending
from holon_node.core import history
from holon_node.core.errors import HolonError
from holon_node.core.events import Filter, newest
from holon_node.core.holons import HOLONS, Holon, all_holons
from holon_node.core.hooks import Finding
from holon_node.core.operations import Call
from holon_node.core.reports import Report
from holon_node.core.runtime import Runtime
from holon_node.core.steps import Event, Scope
from holon_node.dashboard import logins, page_calls, roles
from holon_node.dashboard.page_calls import PageCall, view
from holon_node.dashboard.redaction import redacted
from holon_node.dashboard.views.network import connected
from holon_node.devices import readings, remote, switching
from holon_node.peering.connections import peer_list
from holon_node.upkeep.health import Check, Listed, ask_afresh, check_holons, check_machine, run_checks, table
from holon_protocol.devices import OutputStatus, SensorStatus

ALERTS = 5
OBSERVED = 50
CHECKS_CACHED_S = 30.0
_TIMEOUT_S = 2.0
# Their findings are shown to every role. Other checks may quote what code or a server said.
_PUBLIC_CHECKS = (check_holons,)
_FOR_AN_OWNER = "Something needs an owner's attention."
_OUT_OF_SIGHT = "A holon that this login cannot see has a concern. An owner can see which."


class Part(Report):
    id: str
    name: str
    purpose: str
    seen_by: str | None = None  # the holon here that observes it; None if it lives here
    answers: bool = True
    health: str = "ok"
    sensors: tuple[SensorStatus, ...] = ()
    outputs: tuple[OutputStatus, ...] = ()


class Alert(Report):
    holon: str
    name: str
    event: Event


class Spent(Report):
    name: str
    today: spending.Cost
    budget: spending.Cost


class Overview(Report):
    problems: tuple[Finding, ...]  # the worst first
    parts: tuple[Part, ...]
    alerts: tuple[Alert, ...]
    free_bytes: int
    clock_is_synchronised: bool
    spent: tuple[Spent, ...]


async def _local_part(call: Call) -> Part:
    holon = call.scope().holon
    return Part(
        id=holon.id,
        name=holon.name,
        purpose=holon.card.profile.charter.purpose,
        sensors=tuple(await readings.list_sensors.run(call, {})),
        outputs=tuple(await switching.list_outputs.run(call, {})),
    )


async def _observe_part(call: Call, peer: peer_list.Peer, parts: dict[str, Part]) -> None:
    with suppress(HolonError):
        sight = await remote.observe.run(call, {"peer": peer.id, "timeout": _TIMEOUT_S})
        seen = {"answers": True, "health": sight.health, "sensors": sight.sensors, "outputs": sight.outputs}
        parts[peer.id] = parts[peer.id].model_copy(update=seen)


async def _parts(call: PageCall, scopes: list[Scope]) -> list[Part]:
    runtime = call.runtime
    parts = {s.id: await _local_part(Call(runtime, s.id)) for s in scopes if not logins.is_person(s.holon)}
    for scope in (each for each in scopes if logins.is_person(each.holon)):
        if (part := await _local_part(Call(runtime, scope.id))).sensors or part.outputs:
            parts[scope.id] = part
    observable = {
        peer.id: (scope, peer)
        for scope in scopes
        for peer in connected(scope)
        if "observe" in peer.granted and runtime.view.get(HOLONS, peer.id.encode()) is None
    }
    async with trio.open_nursery() as nursery:
        nursery.start_soon(ask_afresh, runtime, [each.id for each in scopes], _TIMEOUT_S)
        for scope, peer in islice(observable.values(), OBSERVED):
            purpose = peer.charter.purpose if peer.charter else ""
            parts[peer.id] = Part(
                id=peer.id, name=peer.name, purpose=purpose, seen_by=scope.id, answers=False
            )
            if peer.online:
                nursery.start_soon(_observe_part, Call(runtime, scope.id), peer, parts)
    return list(parts.values())


class _CheckCache:
    """Caches `doctor`'s findings on a large node, where running them after each event would take a core."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._stale_at = -math.inf
        self.found: list[tuple[Check, Finding]] = []
        self.concerns: dict[str, list[Listed]] = {}
        self.people: list[
            Holon
        ] = []  # kept with the findings, so that those of a person who left stay private

    async def refresh(self) -> None:
        if trio.current_time() < self._stale_at:
            return
        holons = all_holons(self._runtime.view, sealed_too=True)
        self.found = [each for each in await run_checks(self._runtime) if each[1].level != "ok"]
        self.concerns = await table.of_each_holon(self._runtime)
        self.people = list(filter(logins.is_person, (*holons, *all_holons(self._runtime.view))))
        if len(holons) > page_calls.HOLONS_SHOWN:
            self._stale_at = trio.current_time() + CHECKS_CACHED_S


async def _problems(call: PageCall) -> list[Finding]:
    """The table of concerns, and whatever else `doctor` finds: a problem first, a warning last."""
    await (checks := call.runtime.part(_CheckCache)).refresh()
    private = [each for each in checks.people if not roles.is_shared_with(call.login, each)]
    hidden, is_owner = {each.id for each in private}, call.login.has("own")
    found = []
    shown = table.merged({id: each for id, each in checks.concerns.items() if id not in hidden})
    for concern in shown:
        if concern.holon not in hidden:
            text = concern.sentence + (" That is the last that was heard." if concern.is_stale else "")
            found.append(
                Finding(
                    level="problem" if concern.level == "problem" else "warning",
                    text=f"{text} {concern.detail}".strip() if is_owner else text,
                    fix=concern.fix if is_owner else "",
                )
            )
    # What a person watches is private, but the page must not call it fine.
    slots = {each.slot for each in shown}
    unseen = (each for id in hidden for each in checks.concerns.get(id, ()) if each.slot not in slots)
    if any(each.level != "notice" and not each.key.startswith(table.MACHINE) for each in unseen):
        found.append(Finding(level="warning", text=_OUT_OF_SIGHT))
    for check, each in checks.found:
        if (
            each.is_aside
            or check is check_machine
            or each.text.startswith(tuple(f"{x.name}:" for x in private))
        ):
            continue
        if not is_owner:
            each = Finding(level=each.level, text=each.text if check in _PUBLIC_CHECKS else _FOR_AN_OWNER)
        found.insert(0 if each.level == "problem" else len(found), each)
    return list(dict.fromkeys(found))


def _alerts(call: PageCall, scopes: list[Scope]) -> list[Alert]:
    found = [
        Alert(holon=scope.id, name=scope.holon.name, event=redacted(call, each))
        for scope in scopes
        for each in islice(newest(scope, Filter(stream=history.ALERTS)), ALERTS)
    ]
    return sorted(found, key=lambda each: each.event.time, reverse=True)[:ALERTS]


@view("overview", role="view", holons="any")
async def overview(call: PageCall) -> Overview:
    runtime, scopes, spent = call.runtime, call.scopes(), []
    parts = await _parts(call, scopes)
    for scope in (each for each in scopes if MODELS.of(each).named):
        cost = await spending.spending.run(Call(runtime, scope.id), {"days": 1})
        spent.append(Spent(name=scope.holon.name, today=cost.total, budget=cost.day_budget))
    return Overview(
        problems=tuple(await _problems(call)),
        parts=tuple(parts),
        alerts=tuple(_alerts(call, scopes)),
        free_bytes=runtime.store.free_bytes(),
        clock_is_synchronised=runtime.clock.stamp().synchronised,
        spent=tuple(spent),
    )
