"""The table of concerns as `health` returns it."""

from datetime import datetime

from holon_node.core.concerns import Level
from holon_node.core.reports import Report, as_time
from holon_node.core.runtime import Runtime
from holon_node.core.steps import Scope
from holon_node.upkeep.health import parts, table
from holon_node.upkeep.health.records import Listed, State, state_of


class OpenConcern(Report):
    id: str
    holon: str  # its name
    holon_id: str
    key: str
    level: Level
    text: str
    detail: str  # empty for all but the owner, and for a part on another node
    fix: str
    since: datetime
    acknowledged: bool
    told_by: str | None  # the part that passed it on, if it is about a part of that part
    stale: bool  # it is the last that was heard, and may be over
    last_heard: datetime | None  # for a holon that cannot be heard now


class HolonHealth(Report):
    name: str
    id: str
    is_here: bool
    state: State
    last_state: State | None = None  # of a part that cannot be heard, as of `as_of`
    as_of: datetime | None  # None for a part that has not been heard


class HealthReport(Report):
    state: State
    as_of: datetime
    concerns: tuple[OpenConcern, ...]  # the worst first
    notices: tuple[OpenConcern, ...]  # they do not count against `fine`
    holons: tuple[HolonHealth, ...]  # each with its own parts


def report(runtime: Runtime, tables: dict[str, list[Listed]], *, with_details: bool) -> HealthReport:
    now, listed = as_time(runtime.clock.time_ms()), table.merged(tables)
    holons: dict[str, HolonHealth] = {}
    for holon_id, found in tables.items():
        scope = Scope(runtime, runtime.view, holon_id)
        holons[holon_id] = HolonHealth(
            name=scope.holon.name, id=holon_id, is_here=True, state=state_of(found), as_of=now
        )
        for part in (each for each in parts.parts_of(scope) if each.id not in tables):
            holons[part.id] = _of_part(part, [each for each in found if each.via[:1] == (part.id,)])
    shown = [open_concern(each, with_details=with_details) for each in listed]
    return HealthReport(
        # The machine's concerns are listed by its holons, so without one nothing is known of it.
        state=state_of(listed) if tables else "unknown",
        as_of=now,
        concerns=tuple(each for each in shown if each.level != "notice"),
        notices=tuple(each for each in shown if each.level == "notice"),
        holons=tuple(holons.values()),
    )


def _of_part(part: parts.Part, told: list[Listed]) -> HolonHealth:
    unheard = next((each for each in told if each.slot == (part.id, parts.UNHEARD)), None)
    heard_ms = unheard.heard_ms if unheard else part.heard_ms
    state = state_of(each for each in told if each is not unheard)
    return HolonHealth(
        name=part.name,
        id=part.id,
        is_here=False,
        state="unknown" if unheard else state,
        last_state=state if unheard and heard_ms else None,
        as_of=None if heard_ms is None else as_time(heard_ms),
    )


def open_concern(concern: Listed, *, with_details: bool) -> OpenConcern:
    return OpenConcern(
        id=concern.id,
        holon=concern.name,
        holon_id=concern.holon,
        key=concern.key,
        level=concern.level,
        text=concern.text,
        detail=concern.detail if with_details else "",
        fix=concern.fix,
        since=as_time(concern.since_ms),
        acknowledged=concern.is_acknowledged,
        told_by=concern.told_by if concern.via and concern.via[0] != concern.holon else None,
        stale=concern.is_stale,
        last_heard=None if concern.heard_ms is None else as_time(concern.heard_ms),
    )
