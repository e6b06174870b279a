"""Work that a look cannot do, because it takes time: git, and checks. After a crash it is done again."""

import logging
from collections.abc import Awaitable, Callable, Mapping

import trio

from holon_node.core.errors import HolonError
from holon_node.core.holons import HOLONS
from holon_node.core.operations import Call
from holon_node.core.runtime import Runtime
from holon_node.core.steps import NODE, Step
from holon_node.core.tables import PREFIX_BYTES, text_table

_RETRY_S = 30.0

CHORES = text_table("team_chores")  # the holon's id

# It returns the decision that stores what it found.
Chore = Callable[[Call, str], Awaitable[Callable[[Step], object]]]

log = logging.getLogger(__name__)


def add_chore(step: Step, kind: str, subject: str) -> None:
    step.put(CHORES, f"{kind} {subject}".encode(), step.id)
    step.signal(CHORES)


def drop_chore(step: Step, kind: str, subject: str) -> None:
    step.put(CHORES, f"{kind} {subject}".encode(), None)


async def run_chores(chores: Mapping[str, Chore], runtime: Runtime) -> None:
    running: set[bytes] = set()

    async def carry_out(key: bytes, call: Call) -> None:
        kind, _, subject = key[PREFIX_BYTES:].decode().partition(" ")

        def store(step: Step) -> None:
            drop_chore(step, kind, subject)
            conclude(step)

        try:
            conclude = await chores[kind](call, subject)
            await call.decide(store)
        except Exception as error:
            if not isinstance(error, HolonError):
                log.exception("The %s of %s failed", kind, subject)
            await trio.sleep(_RETRY_S)
        running.remove(key)
        runtime.signals.fire(CHORES)

    async with trio.open_nursery() as nursery:
        while True:
            for key, holon_id in list(runtime.view.scan(CHORES)):
                holon = runtime.view.get(HOLONS, holon_id.encode())
                if key not in running and holon is not None and holon.hold is None:
                    running.add(key)
                    nursery.start_soon(carry_out, key, Call(runtime, holon_id, NODE))
            await runtime.signals.wait(CHORES)
