"""Runs every feature's checks for `doctor`. Those of the machine, the holons and their peers are here."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import islice

import trio

from holon_node.core import approvals, history
from holon_node.core.addresses import is_loopback, read_address
from holon_node.core.damage import Damaged
from holon_node.core.durations import in_words
from holon_node.core.errors import HolonError, quoted
from holon_node.core.events import Filter, newest
from holon_node.core.features import features_of
from holon_node.core.holons import all_holons
from holon_node.core.hooks import Finding
from holon_node.core.reports import as_time
from holon_node.core.runtime import Runtime
from holon_node.core.steps import Event, Scope
from holon_node.peering.channels import Links, Redialler, links, outbox, routes
from holon_node.peering.connections import peers

Check = Callable[[Runtime], Iterable[Finding]]

_LOW_DISK_BYTES = 100 * 1024 * 1024
_EARLIEST_YEAR = 2026
_RECENT_DAYS = 7
_ALERTS_SHOWN = 5
_ALERTS_READ = 200
_LISTED_BY = {"approval": "approvals", "grant": "grants", "harm": "harm list"}
_SET_CLOCK = "Set it, or turn on NTP with `timedatectl set-ntp true`. Envelopes flow either way."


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
    free_bytes = runtime.store.free_bytes()
    if failure := runtime.writer.failure:
        yield Finding(level="problem", text=f"The latest write failed. {failure.problem}", fix=failure.fix)
    elif free_bytes < _LOW_DISK_BYTES:
        yield Finding(
            level="warning", text=f"Only {free_bytes >> 20} MiB of disk is free.", fix="Free some space."
        )
    else:
        yield Finding(level="ok", text=f"{free_bytes / 2**30:.1f} GiB of disk is free.")
    if failed := runtime.refused["internal"]:
        text = f"A bug kept the node from taking an envelope, {failed} times. Its sender still has it."
        yield Finding(level="problem", text=text, fix="The log has the traceback; please report it.")
    now = as_time(runtime.clock.time_ms())
    if now.year < _EARLIEST_YEAR:
        yield Finding(level="problem", text=f"This machine's clock reads {now:%Y-%m-%d}.", fix=_SET_CLOCK)
    elif not runtime.clock.stamp().synchronised:
        text = (
            "The clock is not synchronised, so a reboot will expire undelivered offers and expiring messages."
        )
        yield Finding(level="warning", text=text, fix=_SET_CLOCK, is_aside=True)
    else:
        yield Finding(level="ok", text="The clock is synchronised.")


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
        if not findings:
            yield Finding(level="ok", text=f"{holon.name} is well.")


def _of_holon(scope: Scope) -> Iterator[Finding]:
    holon = scope.holon
    try:
        scope.runtime.keys.load(holon.seat.key)
        scope.runtime.keys.find(holon.identity)
        outbox.check_not_held(scope)
    except HolonError as error:
        yield Finding(level="problem", text=error.problem, fix=error.fix)
    if holon.hold is None and holon.seat.node != scope.runtime.node:
        fix = "Put this home's own keys/node.key back."
        yield Finding(level="problem", text="its seat names another node's key.", fix=fix)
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
            )
        elif line and line.link.sighting and abs(skew_ms := line.link.sighting.skew_ms) > links.SKEW_MS:
            text = (
                f"the clock of {name} is {in_words(skew_ms)} {'ahead of' if skew_ms > 0 else 'behind'} ours."
            )
            yield Finding(level="warning", text=text, fix=f"One of the two clocks is wrong. {_SET_CLOCK}")
        if line and line.courier.is_stalled(scope.id, route.peer):
            fix = "Run `holon-node doctor` there: it may be held, or its disk full, or it no longer knows us."
            yield Finding(
                level="warning", text=f"the node of {name} is in reach, but acknowledges nothing.", fix=fix
            )
