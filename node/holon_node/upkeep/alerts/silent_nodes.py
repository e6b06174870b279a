"""Notices that another node has fallen silent, which that node cannot say itself."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import suppress
from functools import partial

import trio

from holon_node.core import history
from holon_node.core.concerns import Concern
from holon_node.core.durations import duration_ms, in_words
from holon_node.core.errors import HolonError
from holon_node.core.events import Filter, newest
from holon_node.core.grants import permits
from holon_node.core.operations import Call
from holon_node.core.runtime import Runtime
from holon_node.core.setting_types import Secret
from holon_node.core.steps import NODE, Entry, Event, Scope, Step
from holon_node.core.tables import text_table
from holon_node.peering.channels import links, routes
from holon_node.peering.connections import peers
from holon_node.upkeep.alerts.settings import SECTION, WAYS, Way
from holon_protocol.connections import State

SILENT = text_table("silent_nodes")  # the names of the peers there, so that a restart does not tell again

_RETRY_S = 60.0


def _watched(scope: Scope) -> dict[str, list[str]]:
    """The names of the peers that are expected to be up, by their node. A person's laptop is often shut."""
    may_sleep = {each.casefold() for each in SECTION.of(scope).may_sleep}
    found: dict[str, list[str]] = {}
    for peer in peers.all_peers(scope):
        route, card = routes.route_to(scope, peer.id), peer.card
        if peer.state is not State.CONNECTED or not route or not card or route.node == scope.runtime.node:
            continue
        if card.profile.kind != "human" and not may_sleep & {
            peer.name.casefold(),
            *card.profile.charter.domains,
        }:
            found.setdefault(route.node, []).append(peer.name)
    return found


def _address(scope: Scope, way: Way) -> str | None:
    """Resolves a secret address, since two holons' secrets of one name may lead to different phones."""
    if not isinstance(address := SECTION.of(scope).address(way), Secret):
        return address
    try:
        return address.reveal(scope)
    except HolonError:
        return scope.id


async def watch(runtime: Runtime, alerting: Callable[[], Iterable[str]], changed: Hashable) -> None:
    down_since: dict[str, float] = {}
    while True:
        now, due, down = trio.current_time(), float("inf"), {}
        news: list[tuple[str, Callable[[Step], None]]] = []
        told: set[tuple[object, ...]] = set()
        for holon_id in dict.fromkeys(alerting()):
            scope = Scope(runtime, runtime.view, holon_id)
            chosen, watched, up = SECTION.of(scope), _watched(scope), runtime.part(links.Links).up
            for key, _ in scope.scan(SILENT):
                if (node := key.decode()) in up or node not in watched:
                    news.append((holon_id, partial(_is_back, node, node in up)))
            for node in [each for each in watched if each not in up]:
                down[node] = down_since.get(node, now)
                # Parts of one machine mostly share an address, which should hear of it once.
                if (audience := (node, *(_address(scope, way) for way in WAYS))) in told:
                    continue
                told.add(audience)
                if scope.get(SILENT, node.encode()) is None:
                    if (at := down[node] + duration_ms(chosen.silent_after) / 1000) <= now:
                        news.append((holon_id, partial(_is_silent, node, watched[node], now - down[node])))
                    else:
                        due = min(due, at)
        down_since, recorded = down, 0
        for holon_id, decide in news:
            with suppress(HolonError):
                await Call(runtime, holon_id, NODE).decide(decide)
                recorded += 1
        if not recorded:
            with trio.move_on_at(min(due, now + _RETRY_S) if news else due):
                await runtime.signals.wait(changed, links.CHANGED, routes.CHANGED)


def _is_silent(node: str, names: list[str], seconds: float, step: Step) -> None:
    step.put(SILENT, node.encode(), listed := ", ".join(names[:10]))
    text = f"The node of {listed} has been silent for {in_words(seconds * 1000)}."
    history.record(step, Entry("node.silent", {"node": node, "text": text}, (history.ALERTS,)))


def silent(scope: Scope) -> Iterator[Concern]:
    """A part that is out of reach is a concern anyway. Any other peer is one if the owner was alerted."""
    for key, names in list(scope.scan(SILENT)):
        node = key.decode()
        observed = (each for each in peers.all_peers(scope) if permits(each.granted, "observe"))
        has_part = any((route := routes.route_to(scope, p.id)) and route.node == node for p in observed)
        if not has_part and node in _watched(scope) and SECTION.of(scope).ways:
            text, fix = f"the node of {names} is out of reach.", "Is its machine on, and on the network?"
            yield Concern(f"node:{node}", "warning", text, fix, has_own_alert=True, has_own_all_clear=True)


def is_over(scope: Scope, alert: Event) -> bool:
    """The node came back or is no longer watched, even if it has fallen silent once more."""
    node = alert.data["node"]
    latest = (each for each in newest(scope, Filter(type=alert.type)) if each.data["node"] == node)
    return scope.get(SILENT, node.encode()) is None or next(latest, alert).seq != alert.seq


def _is_back(node: str, answers: bool, step: Step) -> None:
    text = f"The node of {step.get(SILENT, node.encode())} is back."
    step.put(SILENT, node.encode(), None)
    if answers:
        history.record(step, Entry("node.back", {"node": node, "text": text}, (history.ALERTS,)))
