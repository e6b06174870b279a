"""Keeps what each part on another node last said of its sensors and outputs, for when it is out of reach.

A part may die while nobody has the page open, so a node that has a login asks its parts in the background.
The latest answer is in memory. It is stored only now and then, to spare the card.
"""

from contextlib import suppress
from functools import partial

import trio

from holon_node.core.errors import HolonError
from holon_node.core.grants import permits
from holon_node.core.holons import HOLONS
from holon_node.core.operations import Call
from holon_node.core.runtime import Runtime
from holon_node.core.steps import NODE, Entry, Scope, Step
from holon_node.core.tables import table_of
from holon_node.dashboard import logins
from holon_node.devices import remote
from holon_node.peering.channels import direct
from holon_node.upkeep.health import parts
from holon_protocol.devices import OutputStatus, SensorStatus
from holon_protocol.values import Items, Value

ASK_EVERY_S = 30.0
STORE_EVERY_MS = 600_000

_PATIENCE_S = 10.0
_SETTLE_S = 2.0  # for a new part to be counted


class Seen(Value):
    time_ms: int
    sensors: Items[SensorStatus] = ()
    outputs: Items[OutputStatus] = ()

    @property
    def outline(self) -> object:
        """A change of this is stored at once: an open valve must not be remembered as shut.

        It leaves out a vent's position and a sensor's state, which may change with each answer.
        """
        outputs = [
            (each.name, each.armed, each.left_s > 0, each.confirmed == each.safe) for each in self.outputs
        ]
        return [each.name for each in self.sensors], outputs


SEEN = table_of("parts_last_seen", Seen)  # by the part's id


class _Latest:
    """The class is also the signal that there may be a new login or a new part."""

    def __init__(self, runtime: Runtime) -> None:
        self.of: dict[tuple[str, str], Seen] = {}  # by whole and part


def last_seen(scope: Scope, part: str) -> Seen | None:
    if (seen := scope.runtime.part(_Latest).of.get((scope.id, part))) is None:
        with suppress(HolonError):  # a damaged row costs only itself
            seen = scope.get(SEEN, part.encode())
    return seen


async def ask(runtime: Runtime, whole: str, part: str, patience_s: float) -> bool:
    """True if the part answered."""
    call = Call(runtime, whole)
    with suppress(HolonError):
        if direct.link_to(call.scope(), part) is not None:
            sight = await remote.observe.run(call, {"peer": part, "timeout": patience_s})
            seen = Seen(time_ms=runtime.clock.time_ms(), sensors=sight.sensors, outputs=sight.outputs)
            runtime.part(_Latest).of[whole, part] = seen
            return True
    return False


def wake(step: Step, entry: Entry) -> None:
    step.signal(_Latest)


def forget_part(step: Step, entry: Entry) -> None:
    """What a peer said is not kept once it has left, or has taken `observe` back."""
    part = entry.data["peer"]
    if entry.type != "connection.granted" or not permits(entry.data["granted"], "observe"):
        step.runtime.part(_Latest).of.pop((step.id, part), None)
        if step.get(SEEN, part.encode()) is not None:
            step.put(SEEN, part.encode(), None)


def on_granted(step: Step, entry: Entry) -> None:
    forget_part(step, entry)
    wake(step, entry)


async def follow_parts(runtime: Runtime) -> None:
    while True:
        has_login = True  # if that cannot be read, it is tried again
        with suppress(HolonError):
            if has_login := next(runtime.view.scan(logins.LOGINS), None) is not None:
                await trio.sleep(_SETTLE_S)
                await _ask_all(runtime)
        with trio.move_on_after(ASK_EVERY_S - _SETTLE_S if has_login else float("inf")):
            await runtime.signals.wait(_Latest)


async def _ask_all(runtime: Runtime) -> None:
    followed = {
        (whole, part): None
        for whole, its_parts in runtime.part(parts.Parts).of.items()
        for part in its_parts
        if runtime.view.get(HOLONS, part.encode()) is None
    }
    latest = runtime.part(_Latest)
    latest.of = {pair: seen for pair, seen in latest.of.items() if pair in followed}
    async with trio.open_nursery() as nursery:
        for whole, part in followed:
            nursery.start_soon(_ask_and_store, runtime, whole, part)


async def _ask_and_store(runtime: Runtime, whole: str, part: str) -> None:
    has_answered = await ask(runtime, whole, part, _PATIENCE_S)
    await _store(runtime, whole, part, is_final=not has_answered)


async def store_all(runtime: Runtime) -> None:
    """For an orderly stop."""
    async with trio.open_nursery() as nursery:
        for whole, part in runtime.part(_Latest).of:
            nursery.start_soon(partial(_store, runtime, whole, part, is_final=True))


async def _store(runtime: Runtime, whole: str, part: str, *, is_final: bool) -> None:
    call, stored = Call(runtime, whole, NODE), None
    with suppress(HolonError):
        stored = call.scope().get(SEEN, part.encode())
    if (seen := runtime.part(_Latest).of.get((whole, part))) is None or seen == stored:
        return
    if stored and seen.outline == stored.outline:
        is_recent = 0 <= seen.time_ms - stored.time_ms < STORE_EVERY_MS
        if (is_recent and not is_final) or not (seen.sensors or seen.outputs):
            return

    def put(step: Step) -> None:
        if (whole, part) in runtime.part(_Latest).of:  # it may have been forgotten meanwhile
            step.put(SEEN, part.encode(), seen)

    with suppress(HolonError):  # the disk is full, or the whole has left. Memory still has it
        await call.decide(put)
