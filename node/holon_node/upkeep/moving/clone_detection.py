"""Detects two running copies of a home. Idle ones leave no proof, so a peer that sees both has one send."""

from contextlib import suppress
from dataclasses import dataclass

import trio

from holon_node.core.errors import HolonError
from holon_node.core.operations import Call
from holon_node.core.runtime import Runtime
from holon_node.core.steps import NODE, Entry, Step
from holon_node.peering.channels import Link, links, routes
from holon_node.peering.connections import peer_updates
from holon_protocol.frames import Twin

DEFER_S = 120.0
QUIET_S = 600.0

_EVERY = 3  # odd, so that the copies are told in turn, and the first has time to answer


@dataclass
class _Seen:
    """The two latest instances of one node. A restart never brings an earlier one back."""

    latest: bytes
    before: bytes | None = None
    returns: int = 0


class _Throttle:
    def __init__(self, runtime: Runtime) -> None:
        self.stale: set[str] = set()  # holons that have lacked envelopes since the node started
        self.silent_until: dict[str, float] = {}


async def watch_for_twins(runtime: Runtime) -> None:
    seen: dict[str, _Seen] = {}
    while True:
        for node, line in runtime.part(links.Links).up.items():
            link, last = line.link, seen.get(node)
            assert link.hello is not None
            if (instance := link.hello.instance) == (last and last.latest):
                continue
            if last is None:
                if link.known:
                    seen[node] = _Seen(instance)
            elif instance == last.before:
                if last.returns % _EVERY == 0:
                    link.post(Twin())
                seen[node] = _Seen(instance, last.latest, last.returns + 1)
            else:
                seen[node] = _Seen(instance, last.latest)
        await runtime.signals.wait(links.CHANGED, routes.CHANGED)


def note_gap(step: Step, entry: Entry) -> None:
    stale = step.runtime.part(_Throttle).stale
    step.transaction.after_commit((_Throttle, step.id), lambda: stale.add(step.id))


async def told(runtime: Runtime, link: Link, frame: Twin) -> None:
    """Sends on each channel, unless this copy looks stale: the copy that sends first is the survivor."""
    throttle, now = runtime.part(_Throttle), trio.current_time()
    for holon in [route.holon for route in routes.routes_at(runtime.view, link.node) if route.kept]:
        if now < throttle.silent_until.get(holon, now):
            continue
        if holon in throttle.stale:
            throttle.stale.remove(holon)
            throttle.silent_until[holon] = now + DEFER_S
            continue
        throttle.silent_until[holon] = now + QUIET_S
        with suppress(HolonError):
            await Call(runtime, holon, NODE).decide(_speak)


def _speak(step: Step) -> None:
    if step.holon.hold is None:
        peer_updates.send_card(step)
