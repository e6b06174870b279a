"""What `doctor` says besides the concerns: it runs every feature's checks, and has the node's own."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Literal

import trio

from holon_node.core import approvals, history
from holon_node.core.addresses import is_loopback, read_address
from holon_node.core.concerns import Level
from holon_node.core.damage import Damaged
from holon_node.core.durations import in_words
from holon_node.core.errors import quoted
from holon_node.core.events import Filter, newest
from holon_node.core.features import features_of
from holon_node.core.holons import all_holons
from holon_node.core.hooks import Finding
from holon_node.core.reports import as_time
from holon_node.core.runtime import Runtime
from holon_node.core.steps import Event, Scope
from holon_node.peering.channels import Links, Redialler, links, outbox, routes
from holon_node.peering.connections import peers
from holon_node.upkeep.health import table
from holon_node.upkeep.health.own_concerns import SET_CLOCK
from holon_node.upkeep.health.records import Listed

Check = Callable[[Runtime], Iterable[Finding]]

_LEVELS: dict[Level, Literal["problem", "warning"]] = {
    "problem": "problem",
    "unknown": "warning",
    "warning": "warning",
    "notice": "warning",
}
_RECENT_DAYS = 7
_ALERTS_SHOWN = 5
_ALERTS_READ = 200
_LISTED_BY = {"approval": "approvals", "grant": "grants", "harm": "harm list"}


async def run_checks(runtime: Runtime) -> list[tuple[Check, Finding]]:
    """Most go through every holon, so the node's other work gets a turn between two."""
    found: list[tuple[Check, Finding]] = []
    for check in features_of(runtime).checks:
        try:
            for finding in check(runtime):
                found.append((check, finding))
        except Damaged as error:
            found.append((check, Finding(level="problem", text=error.problem, fix=error.fix)))
        await trio.lowlevel.checkpoint()
    return found


def check_machine(runtime: Runtime) -> Iterator[Finding]:
    concerns = table.of_machine(runtime)
    for each in concerns:
        yield Finding(level=_LEVELS[each.level], text=f"{each.text} {each.detail}".strip(), fix=each.fix)
    keys = {each.key for each in concerns}
    if not keys & {"machine:store", "machine:disk"}:
        yield Finding(level="ok", text=f"{runtime.store.free_bytes() / 2**30:.1f} GiB of disk is free.")
    if "machine:clock" in keys:
        return
    if runtime.clock.stamp().synchronised:
        yield Finding(level="ok", text="The clock is synchronised.")
    else:
        text = (
            "The clock is not synchronised, so a reboot will expire undelivered offers and expiring messages."
        )
        yield Finding(level="warning", text=text, fix=SET_CLOCK, is_aside=True)


def finding_of(concern: Listed) -> Finding:
    """A part's trouble is only a warning, since nothing is wrong with this node."""
    level = "warning" if concern.via else _LEVELS[concern.level]
    return Finding(level=level, text=f"{concern.sentence} {concern.detail}".strip(), fix=concern.fix)


def check_network(runtime: Runtime) -> Iterator[Finding]:
    if runtime.network is None:
        yield Finding(level="problem", text="The node is not running.", fix="Start it with `holon-node run`.")
        return
    addresses = runtime.network.addresses()
    if all((read := read_address(each)) and is_loopback(read.host) for each in addresses):
        fix = "Join a network, and leave out --listen or give /ip4/0.0.0.0/tcp/PORT."
        yield Finding(
            level="warning",
            text="Only this machine can reach the node: it is on loopback alone.",
            fix=fix,
            is_aside=True,
        )
    else:
        yield Finding(level="ok", text=f"Listening on {', '.join(addresses)}.")
    announced = runtime.network.announced()
    text = "mDNS is off." if announced is None else f"mDNS is on. Other nodes heard: {len(announced)}."
    yield Finding(level="ok", text=text)


def check_holons(runtime: Runtime) -> Iterator[Finding]:
    holons = [each for each in all_holons(runtime.view, sealed_too=True) if each.is_listed]
    if not holons:
        yield Finding(
            level="warning", text="There is no holon yet.", fix="Create one with `holon-node new NAME`."
        )
    for holon in (each for each in holons if each.hold is None or each.hold.why != "moving"):
        scope = Scope(runtime, runtime.view, holon.id)
        findings = [*_of_holon(scope), *(_of_peers(scope) if runtime.network else ())]
        yield from (each.model_copy(update={"text": f"{holon.name}: {each.text}"}) for each in findings)
        if not findings and runtime.network:  # a stopped node knows too little to say so
            yield Finding(level="ok", text=f"{holon.name} is well.")


def _of_holon(scope: Scope) -> Iterator[Finding]:
    for alert in islice(_standing_alerts(scope), _ALERTS_SHOWN):
        age_ms = 1000 * max(0, int((as_time(scope.time_ms) - alert.time).total_seconds()))
        text = f"{in_words(age_ms)} ago: {alert.data.get('text', alert.type)}"
        yield Finding(level="warning", text=text, fix=f"See `holon-node why {alert.seq}`.", is_aside=True)
    if waiting := Counter(approval.kind for _, approval in scope.scan(approvals.APPROVALS)):
        commands = dict.fromkeys(_LISTED_BY.get(kind.partition(":")[0], "requests") for kind in waiting)
        yield Finding(
            level="warning",
            text=f"waiting for you: {', '.join(f'{kind} ({count})' for kind, count in waiting.items())}.",
            fix=f"See {' and '.join(f'`holon-node {each}`' for each in commands)}.",
            is_aside=True,
        )


def _standing_alerts(scope: Scope) -> Iterator[Event]:
    for alert in islice(newest(scope, Filter(stream=history.ALERTS)), _ALERTS_READ):
        is_recent = (as_time(scope.time_ms) - alert.time).days < _RECENT_DAYS
        is_settled = features_of(scope.runtime).settled.get(alert.type)
        if is_recent and not (is_settled and is_settled(scope, alert)):
            yield alert


def _of_peers(scope: Scope) -> Iterator[Finding]:
    for _, route in scope.scan(routes.ROUTES):
        name, undelivered = (
            quoted(peers.name_of(scope, route.peer)),
            outbox.sending(scope, route.peer).undelivered,
        )
        line = scope.runtime.part(Links).up.get(route.node)
        if line is None and (route.kept or undelivered):
            why = scope.runtime.part(Redialler).failures.get(route.node, "it is being dialled")
            fix = "Start its node. If it has a new address, run `holon-node connect PEER --at HOST:PORT`."
            yield Finding(
                level="warning",
                text=f"{name} is out of reach, with {undelivered} undelivered. {why}.",
                fix=fix,
                is_aside=True,  # a peer may be away. If it is a part, that is a concern already
            )
        elif line and line.link.sighting and abs(skew_ms := line.link.sighting.skew_ms) > links.SKEW_MS:
            text = (
                f"the clock of {name} is {in_words(skew_ms)} {'ahead of' if skew_ms > 0 else 'behind'} ours."
            )
            yield Finding(level="warning", text=text, fix=f"One of the two clocks is wrong. {SET_CLOCK}")
        if line and line.courier.is_stalled(scope.id, route.peer):
            fix = "Run `holon-node doctor` there: it may be held, or its disk full, or it no longer knows us."
            yield Finding(
                level="warning", text=f"the node of {name} is in reach, but acknowledges nothing.", fix=fix
            )
