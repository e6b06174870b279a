"""The table of concerns as a login may see it, in the page's words, with what else `doctor` finds."""

import math
import re
from collections.abc import Iterator, Mapping
from datetime import datetime

import trio

from holon_node.core.concerns import Level
from holon_node.core.holons import Holon, all_holons
from holon_node.core.hooks import Finding
from holon_node.core.reports import Report, as_time
from holon_node.core.runtime import Runtime
from holon_node.dashboard import advice, logins, page_calls, roles
from holon_node.dashboard.page_calls import PageCall
from holon_node.devices import last_stop
from holon_node.upkeep.health import Check, Listed, check_holons, check_machine, parts, run_checks, table

CHECKS_CACHED_S = 30.0

# Their findings are shown to every role. Other checks may quote what code or a server said.
_PUBLIC_CHECKS = (check_holons,)
# The advice on these may quote the configuration.
_PRIVATE_FIXES = ("model", "webhook:", "mcp:", "a2a:", "telemetry", "work:", table.MACHINE)
_FOR_AN_OWNER = "Something needs an owner's attention."
_OUT_OF_SIGHT = "A holon that this login cannot see has a concern. An owner can see which."
_POINTS_HERE = re.compile(r"(See the Overview|The Overview shows more)\. ?")
_ASK_THE_OWNER = "Ask the node's owner."


class Shown(Report):
    level: Level
    text: str
    fix: str = ""
    detail: str = ""
    key: str = ""
    holon: str | None = None
    ids: tuple[str, ...] = ()  # of the concerns that it stands for, by which they are acknowledged
    since: datetime | None = None
    last_heard: datetime | None = None  # of a part that cannot be heard now
    is_stale: bool = False  # it is the last that was heard, and may be over
    is_acknowledged: bool = False
    stopped_by: str | None = None
    stopped_through: str | None = None  # the peer that gave that name


class Checks:
    """Caches the findings on a large node, where looking again after each event would take a core."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._stale_at = -math.inf
        self.time_ms = 0
        self.found: list[tuple[Check, Finding]] = []
        self.concerns: dict[str, list[Listed]] = {}
        # Kept with the findings, so that those of a person who left stay private.
        self.people: list[Holon] = []

    async def refresh(self) -> None:
        if trio.current_time() < self._stale_at:
            return
        holons = all_holons(self._runtime.view, sealed_too=True)
        self.found = [each for each in await run_checks(self._runtime) if each[1].level != "ok"]
        self.concerns, self.time_ms = await table.of_each_holon(self._runtime), self._runtime.clock.time_ms()
        self.people = list(filter(logins.is_person, (*holons, *all_holons(self._runtime.view))))
        if len(holons) > page_calls.HOLONS_SHOWN:
            self._stale_at = trio.current_time() + CHECKS_CACHED_S


def listed_for(call: PageCall, checks: Checks, nodes: Mapping[str, str]) -> list[Shown]:
    """In the order of `health`, after any damage that a check met. `nodes` says where the parts live."""
    private = [each for each in checks.people if not roles.is_shared_with(call.login, each)]
    hidden = {each.id for each in private}
    merged = table.merged({id: each for id, each in checks.concerns.items() if id not in hidden})
    found = [_shown(call, each) for each in _by_cause([c for c in merged if c.holon not in hidden], nodes)]
    # What a person watches is private, but the page must not call it fine.
    slots = {each.slot for each in merged if each.holon not in hidden}
    unseen = (each for id in hidden for each in checks.concerns.get(id, ()) if each.slot not in slots)
    if any(each.level != "notice" and not each.key.startswith(table.MACHINE) for each in unseen):
        found.append(Shown(level="unknown", text=_OUT_OF_SIGHT))
    findings = list(dict.fromkeys(_findings(call, checks, private)))
    return [
        *(each for each in findings if each.level == "problem"),
        *found,
        *(each for each in findings if each.level != "problem"),
    ]


def _by_cause(concerns: list[Listed], nodes: Mapping[str, str]) -> list[list[Listed]]:
    """The outage of a machine is one item, whatever number of parts and streams it took along."""
    away = {each.holon for each in concerns if each.key == parts.UNHEARD and each.has_own_alert}
    groups: dict[object, list[Listed]] = {}
    streams = []
    for each in concerns:
        kind, _, subject = each.key.partition(":")
        if each.key == parts.UNHEARD and each.holon in away and each.via == (each.holon,):
            groups.setdefault(nodes.get(each.holon, each.holon), []).append(each)
        elif kind == "subscription" and each.has_own_alert and (peer := subject.partition("/")[0]) in away:
            streams.append((nodes.get(peer, peer), each))
        else:
            groups[each.slot] = [each]
    for node, each in streams:
        groups.setdefault(node, []).append(each)
    return list(groups.values())


def _shown(call: PageCall, group: list[Listed]) -> Shown:
    first, is_owner = group[0], call.login.has("own")
    text, fix = first.sentence, advice.for_the_page(first.fix, call.login)
    if not first.via:
        fix = _POINTS_HERE.sub("", fix)
    *others, last = sorted(each.name for each in group if each.key == first.key)
    if others:
        text = f"{', '.join(others)} and {last} are out of reach."
        fix = "Look at their machine: is it on, and on the network?"
    elif not is_owner and first.fix and first.key.startswith(_PRIVATE_FIXES):
        fix = _ASK_THE_OWNER
    elif first.via and first.key != parts.UNHEARD and "`holon-node " in first.fix and fix != _ASK_THE_OWNER:
        fix = f"On the node of {first.name}: {fix[0].lower()}{fix[1:]}"
    heard_ms = max((each.heard_ms for each in group if each.heard_ms), default=None)
    by, through = last_stop.named_in(first.text if first.key == last_stop.KEY else "")
    return Shown(
        level=first.level,
        text=text,
        fix=fix,
        detail=first.detail if is_owner else "",
        key=first.key,
        holon=first.holon,
        ids=tuple(each.id for each in group),
        since=as_time(min(each.since_ms for each in group)),
        last_heard=None if heard_ms is None else as_time(heard_ms),
        is_stale=first.is_stale,
        is_acknowledged=all(each.is_acknowledged for each in group),
        stopped_by=by,
        stopped_through=through,
    )


def _findings(call: PageCall, checks: Checks, private: list[Holon]) -> Iterator[Shown]:
    """As in `health`, mere advice does not count against "fine"."""
    of_others = tuple(f"{each.name}:" for each in private)
    for check, each in checks.found:
        if each.is_aside or check is check_machine or each.text.startswith(of_others):
            continue
        level: Level = "problem" if each.level == "problem" else "notice"
        if call.login.has("own") or check in _PUBLIC_CHECKS:
            yield Shown(level=level, text=each.text, fix=advice.for_the_page(each.fix, call.login))
        elif level == "problem":
            yield Shown(level=level, text=_FOR_AN_OWNER)
