"""Concerns on the wire: the account that a part gives, and how a whole reads one."""

import unicodedata
from collections.abc import Iterator

from holon_node.core.concerns import Level
from holon_node.core.steps import Scope
from holon_node.upkeep.health.records import LEVELS, Listed
from holon_protocol.devices import CONCERNS, HOPS, WORDS, ObservedContent, ToldConcern

_INVISIBLE = frozenset({"Cc", "Cf", "Zl", "Zp"})
_JOINERS = "\u200c\u200d"


def account_for(scope: Scope, asker: str, table: list[Listed], sends_alerts: bool) -> tuple[ToldConcern, ...]:
    """Leaves out the owner's details, and whatever is the asker's own or came through it."""
    kept = [each for each in table if asker not in (each.holon, *each.via) and len(each.via) <= HOPS]
    if len(kept) > CONCERNS:
        kept, rest = kept[: CONCERNS - 1], kept[CONCERNS - 1 :]
        more = Listed(
            holon=scope.id,
            name=scope.holon.name,
            key="more",
            level=min((each.level for each in rest), key=LEVELS.index),
            text=f"it has {len(rest)} more concerns than it can tell.",
            fix="Run `holon-node health` on its machine.",
            since_ms=min(each.since_ms for each in rest),
        )
        kept.append(more)

    def age_s(time_ms: int) -> float:
        return max(0, scope.time_ms - time_ms) / 1000

    return tuple(
        ToldConcern(
            holon=each.holon,
            name=each.name,
            key=each.key,
            level=each.level,
            text=each.text[:WORDS],
            fix=each.fix[:WORDS] or None,
            age_s=age_s(each.since_ms),
            via=each.via,
            heard_s=None if each.heard_ms is None else age_s(each.heard_ms),
            stale=each.is_stale,
            acknowledged=each.is_acknowledged,
            alerted=sends_alerts or each.is_alerted_there,
        )
        for each in kept
    )


def read_account(scope: Scope, part: str, name: str, account: tuple[ToldConcern, ...]) -> Iterator[Listed]:
    def time_ms(age_s: float) -> int:
        return round(max(0, scope.time_ms - 1000 * age_s))

    for each in account:
        if scope.id not in (each.holon, *each.via):  # or it has come round a circle
            yield Listed(
                holon=each.holon,
                name=name if each.holon == part else _plain(each.name),
                key=_plain(each.key),
                level=next((level for level in LEVELS if level == each.level), "unknown"),
                text=_plain(each.text),
                fix=_plain(each.fix or ""),
                since_ms=time_ms(each.age_s),
                via=(part, *each.via),
                told_by=name,
                heard_ms=None if each.heard_s is None else time_ms(each.heard_s),
                is_stale=each.stale,
                is_acknowledged=each.acknowledged,
                is_alerted_there=each.alerted,
            )


def read_devices(part: str, name: str, seen: ObservedContent) -> Iterator[Listed]:
    """What can be gathered from a part that gives no account. It does not say since when, so that is 0."""
    for key, level, text in _in_devices(seen):
        yield Listed(
            holon=part,
            name=name,
            key=key,
            level=level,
            text=_plain(text)[:WORDS],
            fix="Run `holon-node doctor` on its machine.",
            since_ms=0,
            via=(part,),
            told_by=name,
        )


def _in_devices(seen: ObservedContent) -> Iterator[tuple[str, Level, str]]:
    if seen.health == "cannot-store":
        yield "machine:store", "problem", "its machine cannot store anything."
    elif seen.health != "ok":
        yield "health", "unknown", f"it gives its health as {seen.health or 'nothing'}."
    for sensor in seen.sensors:
        if sensor.state in ("stale", "fault"):
            why = (sensor.fault or f"{sensor.name} has failed").rstrip(".")
            yield f"sensor:{sensor.name}", "problem", f"the sensor {why}."
        elif sensor.state != "ok":
            yield f"no-reading:{sensor.name}", "unknown", f"the sensor {sensor.name} has no reading."
    for output in seen.outputs:
        if output.problem:
            yield f"output:{output.name}", "problem", f"{output.name}: {output.problem.rstrip('.')}."
        elif not output.armed:
            yield f"unarmed:{output.name}", "notice", f"{output.name} only watches."
    yield "limited", "notice", "its node tells only of its sensors, outputs and disk, until it is upgraded."


def _plain(text: str) -> str:
    """One line without control characters, since a peer's text goes on to logs, phones and code."""
    shown = (" " if unicodedata.category(c) in _INVISIBLE and c not in _JOINERS else c for c in text)
    return " ".join((text if text.isprintable() else "".join(shown)).split())
