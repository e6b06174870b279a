"""The dead man's switch: a request to `[alerts] ping` at intervals, whose absence another service notices.

The request carries nothing. It is withheld while alerts cannot be sent, since silence then proves nothing.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import trio

from holon_node.core.concerns import Concern, look_again
from holon_node.core.damage import retry_on_damage
from holon_node.core.durations import duration_ms
from holon_node.core.errors import HolonError
from holon_node.core.holons import all_holons
from holon_node.core.runtime import Runtime
from holon_node.core.steps import Entry, Scope, Step
from holon_node.upkeep.alerts import SECTION, Post, is_sending, ping_request
from holon_node.upkeep.health import table

FAILURES = 3  # in a row, before that is a concern
_RETRY_S = 30.0
_KEY = "ping"


@dataclass
class _Pinger:
    cancel_scope: trio.CancelScope = field(default_factory=trio.CancelScope)
    wait: trio.CancelScope = field(default_factory=trio.CancelScope)
    problem: HolonError | None = None


class _Pingers:
    def __init__(self, runtime: Runtime) -> None:
        self.of: dict[str, _Pinger] = {}


def reconfigure(step: Step, entry: Entry) -> None:
    if SECTION.of(step).ping is not None or step.id in step.runtime.part(_Pingers).of:
        step.signal(_Pingers)


async def run_pingers(runtime: Runtime) -> None:
    running = runtime.part(_Pingers).of
    running.clear()
    async with trio.open_nursery() as nursery:
        while True:
            scopes = (Scope(runtime, runtime.view, h.id) for h in all_holons(runtime.view) if h.hold is None)
            wanted = [each.id for each in scopes if SECTION.of(each).ping is not None]
            for holon_id in running.keys() - wanted:
                running.pop(holon_id).cancel_scope.cancel()
            for holon_id in wanted:
                if holon_id in running:
                    running[holon_id].wait.cancel()  # its address or interval may have changed
                else:
                    running[holon_id] = _Pinger()
                    nursery.start_soon(_run, runtime, holon_id, running[holon_id])
            await runtime.signals.wait(_Pingers)


async def _run(runtime: Runtime, holon_id: str, pinger: _Pinger) -> None:
    with pinger.cancel_scope:
        await retry_on_damage(_keep_pinging, runtime, holon_id, pinger)


async def _keep_pinging(runtime: Runtime, holon_id: str, pinger: _Pinger) -> None:
    failures = 0
    while True:
        await trio.lowlevel.checkpoint()
        scope, began = Scope(runtime, runtime.view, holon_id), trio.current_time()
        pinger.wait = trio.CancelScope()
        every_s, retry_s = duration_ms(SECTION.of(scope).ping_every) / 1000, _RETRY_S
        try:
            if _is_due(scope):
                await runtime.part(Post).send(ping_request(scope))
                failures, retry_s = 0, math.inf
                if pinger.problem is not None:
                    pinger.problem = None
                    look_again(runtime, holon_id)
        except HolonError as error:
            if (failures := failures + 1) >= FAILURES:
                pinger.problem = error
                look_again(runtime, holon_id)
            retry_s *= failures
        with pinger.wait:
            await trio.sleep_until(began + min(every_s, retry_s))


def _is_due(scope: Scope) -> bool:
    chosen = SECTION.of(scope)
    if chosen.ways and not is_sending(scope):
        return False
    # Its own failure must not keep it from trying again.
    return chosen.ping_while == "running" or all(
        each.level == "notice" or each.is_acknowledged or each.slot == (scope.id, _KEY)
        for each in table.of_holon(scope)
    )


def failing_ping(scope: Scope) -> Iterator[Concern]:
    if (pinger := scope.runtime.part(_Pingers).of.get(scope.id)) and (error := pinger.problem):
        fix = f"{error.fix} Then try `holon-node alerts test`."
        yield Concern(_KEY, "warning", "its ping does not get through.", fix, error.problem)
