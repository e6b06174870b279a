"""Makes a Recording of a holon's own history, through the `events` operation."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Collection, Iterator
from datetime import datetime
from typing import Any

from holon_node.assembly.features import FEATURES
from holon_node.core.durations import in_words
from holon_node.core.errors import HolonError
from holon_node.core.features import Features
from holon_node.core.typed import units
from holon_node.replay.recording import DAY_MS, READINGS, SPAN_DAYS, PastEvent, Recording, Series, too_many
from holon_node.replay.subject import Ask

EVENTS = 50_000  # other than readings

_DECIDED_AGAIN = ("range", "stuck", "input")  # the faults that the replay finds by itself
# What changed the live holon's decisions, and does not happen in the replay.
_INTERVENTIONS = {
    "config.changed": "its configuration was changed",
    "output.armed": "an output was armed",
    "output.disarmed": "an output was disarmed",
    "output.overridden": "the owner took an output over",
    "output.unconfirmed": "a device did not confirm a command",
    "output.interrupted": "the node stopped during a run",
    "group.paused": "a group was paused",
    "message.received": "a peer sent a message",
    "task.offered": "a task was offered",
}


def _time_ms(rfc3339: str) -> int:
    return round(datetime.fromisoformat(rfc3339).timestamp() * 1000)


def _events_since(ask: Ask, since_ms: int) -> Iterator[Any]:
    def is_late_enough(after: int) -> bool:
        first = ask("events", after=after, limit=1)["events"]
        return not first or _time_ms(first[0]["time"]) >= since_ms

    beyond = 1024
    while not is_late_enough(beyond):
        beyond *= 8
    # A page holds a thousand events, so there is no use in searching more finely.
    pages = range(0, beyond, 1000)
    page = {"more": True, "cursor": pages[max(0, bisect_left(pages, True, key=is_late_enough) - 1)]}
    while page["more"]:
        page = ask("events", after=page["cursor"])
        yield from page["events"]


def read_history(ask: Ask, sensors: Collection[str], since_ms: int, now_ms: int) -> Recording:
    """`sensors` are those to feed. It looks a day further back, for the value that each had at the start."""
    if now_ms - since_ms > SPAN_DAYS * DAY_MS:
        raise HolonError("invalid", f"A replay covers at most {SPAN_DAYS} days.", "Give a shorter --last.")
    features, happened = Features(FEATURES), Counter[str]()
    recording = Recording(since_ms, now_ms, {}, switched=[])
    found: list[tuple[int, PastEvent]] = []
    others: set[str] = set()
    for event in _events_since(ask, since_ms - DAY_MS):
        past = PastEvent(
            _time_ms(event["time"]), event["type"], event["source"], event["streams"], event["data"]
        )
        is_by_code = past.source.startswith(("group:", "plugin:"))
        if past.time_ms > now_ms:
            continue
        if past.type == "sensor.reading":
            if past.data["sensor"] not in sensors:
                others.add(past.data["sensor"])
            elif not past.source.startswith("group:"):  # a group records its readings again
                _add_reading(recording, past)
        elif past.time_ms >= since_ms and (
            past.type
            in (
                "schedule.due",
                "output.on",
                "output.off",
                "sensor.fault",
                "sensor.recovered",
                *_INTERVENTIONS,
            )
            or (features.declaration_of(past.type) is None and not is_by_code)
        ):
            if past.type != "schedule.due":
                found.append((event["seq"], past))
            else:
                recording.first_due_ms.setdefault(past.data["group"], _time_ms(past.data["due"]))
            if len(found) > EVENTS:
                problem = f"A replay takes at most {EVENTS:,} events other than readings."
                raise HolonError("invalid", problem, "Give a shorter --last.")
    _begin_with_the_readings(recording, sensors, others)
    for _, past in sorted(found, key=lambda each: (each[1].time_ms, each[0])):
        if past.time_ms >= recording.start_ms:
            _add_event(recording, past, sensors, happened)
    if happened:
        listed = ", ".join(f"{what} ({count:,})" for what, count in happened.items())
        recording.notes.append(
            f"The replay has one configuration and armed outputs throughout, while in that time {listed}."
        )
    return recording


def _add_reading(recording: Recording, past: PastEvent) -> None:
    unit, value = past.data.get("unit", ""), past.data["value"]
    series = recording.series.setdefault(past.data["sensor"], Series("history", unit))
    if unit != series.unit and (way := units.conversion(unit, series.unit)):
        value = way.of(value)
    if past.time_ms < recording.start_ms:
        series.before = past.time_ms, value
    else:  # the clock may have been set back, and the readings still came in this order
        series.add(max(past.time_ms, series.times_ms[-1]) if series.times_ms else past.time_ms, value)
    if len(series.values) % 1000 == 0 and recording.count > READINGS:
        raise too_many("Give a shorter --last.")


def _begin_with_the_readings(recording: Recording, sensors: Collection[str], others: set[str]) -> None:
    asked = in_words(recording.end_ms - recording.start_ms)
    if not sensors:  # its rules only follow the clock
        return
    if not recording.count:
        but = f", only of {', '.join(sorted(others))}" if others else ""
        problem = f"The last {asked} hold no readings of {', '.join(sensors)}{but}."
        raise HolonError("unknown", problem, "Give a longer --last, or a file with --readings.")
    if not any(each.before for each in recording.series.values()):
        first_ms = min(each.times_ms[0] for each in recording.series.values())
        if first_ms - recording.start_ms > (recording.end_ms - recording.start_ms) / 20:
            kept = in_words(recording.end_ms - first_ms)
            recording.notes.append(f"The history has readings of only {kept} of the last {asked}.")
        recording.start_ms = first_ms


def _add_event(recording: Recording, past: PastEvent, sensors: Collection[str], seen: Counter[str]) -> None:
    assert recording.switched is not None
    if past.type in ("output.on", "output.off"):
        recording.switched.append(past)
        if past.type == "output.on" and past.data.get("by") == "owner":
            seen["the owner switched an output"] += 1
    elif past.type == "sensor.fault":
        if past.data["sensor"] in sensors and past.data.get("reason") not in ("stale", *_DECIDED_AGAIN):
            recording.events.append(past)
    elif past.type == "sensor.recovered":
        last = next(
            (e for e in reversed(recording.events) if e.data.get("sensor") == past.data["sensor"]), None
        )
        if last and last.data.get("reason") == "offline":  # any other fault ends with a reading
            recording.events.append(past)
    elif past.type in _INTERVENTIONS:
        seen[_INTERVENTIONS[past.type]] += 1
        if past.type == "output.armed":  # groups wake on it
            recording.events.append(past)
    else:
        recording.events.append(past)
