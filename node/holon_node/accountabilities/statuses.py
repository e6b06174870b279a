"""A holon's accountabilities as they are shown: to its owner, to peers, to its agents, and as concerns."""

from collections.abc import Iterator

from holon_node.accountabilities.monitors import Monitors, Standing
from holon_node.accountabilities.settings import SECTION, Accountability
from holon_node.accountabilities.tables import MEMORIES, series_of
from holon_node.core.concerns import Concern
from holon_node.core.config import zone_of
from holon_node.core.steps import Scope
from holon_node.upkeep.statistics import periods, series
from holon_protocol import devices
from holon_protocol.devices import AccountabilityStatus

WEEK_MS = 7 * 86_400_000

_BY_HOUR_MS = 2 * 86_400_000


def _standings(scope: Scope) -> dict[str, Standing]:
    monitor = scope.runtime.part(Monitors).find(scope.id)
    return monitor.standings if monitor else {}


def _says(name: str, check: Accountability) -> str:
    return check.says or name


def statuses(scope: Scope, last_ms: int = WEEK_MS) -> Iterator[AccountabilityStatus]:
    """Statistics are by hour and by day, so the shares reach back to the start of one."""
    declared, standings = SECTION.of(scope).named, _standings(scope)
    zone, is_by_hour = zone_of(scope), last_ms <= _BY_HOUR_MS
    hour_ms, day = periods.hour_and_day(max(0, scope.time_ms - last_ms), zone)
    start_ms = hour_ms if is_by_hour else periods.start_of(day, zone)
    stored = list(
        series.read(scope, list(map(series_of, declared)), "hour" if is_by_hour else "day", start_ms)
    )
    for name, check in declared.items():
        standing, memory = standings.get(name), scope.get(MEMORIES, name.encode())
        counted = [tallies[series_of(name)].sums for _, tallies in stored if series_of(name) in tallies]
        counted += (
            [each for at_ms, each in standing.unstored.items() if at_ms >= start_ms] if standing else []
        )
        kept_s, broken_s = sum(each[0] for each in counted), sum(each[1] for each in counted)
        elapsed_s = (scope.time_ms - max(start_ms, memory.declared_ms if memory else 0)) / 1000
        over_s = max(elapsed_s, kept_s + broken_s)  # more was counted if the clock has been set back
        yield AccountabilityStatus(
            name=name,
            says=_says(name, check),
            state=standing.verdict.state if standing else "unknown",
            evidence=(standing.verdict.evidence if standing else "the node is not running")[: devices.WORDS],
            age_s=max(0, scope.time_ms - standing.since_ms) / 1000 if standing else None,
            over_s=round(over_s, 3),
            kept=round(kept_s / over_s, 4) if over_s else 0,
            broken=round(broken_s / over_s, 4) if over_s else 0,
        )


def concerns(scope: Scope) -> Iterator[Concern]:
    for name, each in _standings(scope).items():
        says, (state, evidence, *_) = _says(name, each.check).rstrip("."), each.verdict
        key, fix = f"accountability:{name}", f"`holon-node {_where_to_look(each.check)}` shows more."
        if state == "broken":
            yield Concern(key, "problem", f'"{says}" is broken: {evidence}.', fix)
        elif state == "unknown":
            # Whatever blinds the check, such as a failed sensor, sends an alert of its own.
            yield Concern(key, "unknown", f'"{says}" cannot be checked: {evidence}.', fix, has_own_alert=True)


def _where_to_look(check: Accountability) -> str:
    return "sensors" if check.sensor else "runs" if check.group else "task list"
