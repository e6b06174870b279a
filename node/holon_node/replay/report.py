"""What a replay found, read from its scratch history."""

import heapq
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from itertools import groupby
from typing import Any

from holon_node.core import history
from holon_node.core.config import config_of
from holon_node.core.errors import quoted
from holon_node.core.events import Filter, read_page
from holon_node.core.features import features_of
from holon_node.core.reports import Report, as_time
from holon_node.core.steps import Event, Scope
from holon_node.core.typed import units
from holon_node.devices import length, replayed, state_in_words
from holon_node.replay.isolation import Isolation
from holon_node.replay.recording import PastEvent, Recording
from holon_protocol.devices import State

DECISIONS = 20_000  # that a report lists. Its totals count them all

_STREAMS = ("outputs", "decisions", history.ALERTS)
_FLOW = "litres_a_minute"
_ENDINGS = {"time": "its time was over", "code": "a rule ended it", "sensor": "a sensor that it needs failed"}


class Decision(Report):
    time: datetime
    type: str  # of the event
    text: str
    output: str | None = None
    state: State | None = None
    seconds: float | None = None


class Stretch(Report):
    """For so long an output stayed in one state other than its safe one."""

    start: datetime
    seconds: float
    state: State


class OutputTotal(Report):
    name: str
    runs: int
    seconds: float
    hours: float
    moves: int  # each change of its state, as a vent makes several in one run
    litres: float | None = None
    measured: str | None = None  # "estimated" wherever there are litres
    stretches: tuple[Stretch, ...] = ()


class Outcome(Report):
    settings: dict[str, Any]  # by name, for each that was set: old, new and unit
    outputs: tuple[OutputTotal, ...]
    decisions: tuple[Decision, ...]
    unlisted_decisions: int
    failed_runs: int
    not_reproduced: tuple[str, ...]


def outcome_of(scope: Scope, recording: Recording, changed: dict[str, Any], isolation: Isolation) -> Outcome:
    config = config_of(scope)
    outputs, decisions, count, switched = replayed.outputs_in(config.values), [], 0, []
    streams = (_events(scope, Filter(stream=each)) for each in _STREAMS)
    for _, (event, *_) in groupby(heapq.merge(*streams, key=_seq), _seq):
        if event.type in ("output.on", "output.off"):
            switched.append(PastEvent(round(event.time.timestamp() * 1000), event.type, "", [], event.data))
        declared = features_of(scope.runtime).declaration_of(event.type)
        is_routine = declared is not None and declared.routine and history.ALERTS not in event.streams
        if not is_routine and (count := count + 1) <= DECISIONS:
            decisions.append(_decision(event, declared.meaning if declared else event.type))
    failures = Counter((each.data["group"], _cause(each)) for each in _events(scope, Filter("run.failed")))
    return Outcome(
        settings=changed,
        outputs=totals(outputs, switched, recording, _flows(scope, list(outputs))),
        decisions=tuple(decisions),
        unlisted_decisions=count - len(decisions),
        failed_runs=failures.total(),
        not_reproduced=tuple(_not_reproduced(config.values, recording, isolation, failures)),
    )


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _seq(event: Event) -> int:
    return event.seq


def _events(scope: Scope, wanted: Filter) -> Iterator[Event]:
    page = read_page(scope, wanted, 0)
    yield from page.events
    while page.more:
        page = read_page(scope, wanted, page.cursor)
        yield from page.events


def _decision(event: Event, meaning: str) -> Decision:
    data = event.data if isinstance(event.data, dict) else {}  # a large one is still packed
    text, facts = data.get("text", meaning), {}
    if event.type.startswith("output."):
        facts = {key: data.get(key) for key in ("output", "state", "seconds")}
        text = data.get("text", f"{data.get('output')}: {meaning}")
    if event.type == "output.on":
        lease = length(data["seconds"] * 1000)
        text = f"{data['output']} is {state_in_words(data['state'])}, for up to {lease}."
    elif event.type == "output.off":
        why = _ENDINGS.get(data["reason"], data["reason"])
        text = f"{data['output']} is back at rest after {length(data['seconds'] * 1000)} ({why})."
    return Decision(time=event.time, type=event.type, text=str(text)[:500], **facts)


def _cause(failure: Event) -> str:
    return str(failure.data["text"]).partition(": ")[2][:300]


def totals(
    names: Iterable[str], switched: Iterable[PastEvent], recording: Recording, flows: Mapping[str, float]
) -> tuple[OutputTotal, ...]:
    """From `output.on` and `output.off` events. A run counts for as long as it lies within the recording."""
    stretches: dict[str, list[Stretch]] = {name: [] for name in names}
    running: dict[str, tuple[int, State]] = {}
    runs, moves = Counter[str](), Counter[str]()

    def end(name: str, time_ms: int) -> None:
        since_ms, state = running.pop(name)
        seconds = (time_ms - since_ms) / 1000
        stretches[name].append(Stretch(start=as_time(since_ms), seconds=seconds, state=state))

    for event in switched:
        if (name := event.data["output"]) not in stretches:
            continue
        if event.type == "output.off" and not moves[name] and event.data["seconds"]:
            running[name], runs[name] = (recording.start_ms, "on"), 1  # it began earlier
        runs[name] += event.type == "output.on" and name not in running
        moves[name] += event.type == "output.on" or name in running
        if name in running:
            end(name, event.time_ms)
        if event.type == "output.on":
            running[name] = event.time_ms, event.data["state"]
    for name in list(running):
        end(name, recording.end_ms)

    def total(name: str) -> OutputTotal:
        seconds = round(sum(each.seconds for each in stretches[name]), 3)
        return OutputTotal(
            name=name,
            runs=runs[name],
            seconds=seconds,
            hours=round(seconds / 3600, 3),
            moves=moves[name],
            litres=round(seconds / 60 * flows[name], 1) if name in flows else None,
            measured="estimated" if name in flows else None,
            stretches=tuple(stretches[name][:DECISIONS]),
        )

    return tuple(map(total, stretches))


def _flows(scope: Scope, outputs: list[str]) -> dict[str, float]:
    """Litres a minute, from the setting OUTPUT_litres_a_minute, or else the holon's one flow."""
    config = config_of(scope)
    settings, found = config.settings.for_code(scope.time_ms), {}
    for name, value in settings.items():
        unit = config.values.get("controls", {}).get(name, {}).get("unit") or "L/min" * name.endswith(_FLOW)
        if (way := units.conversion(unit, "L/min")) and type(value) in (int, float):
            found[name] = way.of(value)
    flows = {name: found[key] for name in outputs if (key := f"{name}_{_FLOW}") in found}
    usual = found.get(_FLOW, next(iter(found.values())) if len(found) == 1 and not flows else None)
    if usual is not None and (len(outputs) == 1 or "valve" in outputs):
        flows.setdefault("valve" if "valve" in outputs else outputs[0], usual)
    return flows


def _not_reproduced(
    values: dict[str, Any], recording: Recording, isolation: Isolation, failures: Counter[tuple[str, str]]
) -> Iterator[str]:
    for name, sensor in replayed.sensors_in(values).items():
        if name not in recording.series and not replayed.is_computed(sensor):
            yield f"The sensor {name} has no readings, so it counts as silent."
    serves = any(group.get("serves") for group in values.get("groups", {}).values())
    if isolation.asked_about_peers or serves:
        yield "There are no peers. The rules ran as they do with none connected, and nobody offered a task."
    if isolation.refused:
        listed = ", ".join(sorted(isolation.refused))
        yield f"There is no forecast, model or anything else outside, so these failed: {listed}."
    if values.get("mcp"):
        yield "No MCP server is started, so calls of their tools fail."
    for name, output in replayed.outputs_in(values).items():
        if elsewhere := replayed.of_other_holons(output):
            yield f"The conditions of {name} on other holons' outputs count as met: {', '.join(elsewhere)}."
    for group in dict.fromkeys(group for group, _ in failures):
        causes = Counter({cause: count for (each, cause), count in failures.items() if each == group})
        runs = counted(causes.total(), "run")
        yield f"{runs} of the group {quoted(group)} failed, most often with: {causes.most_common(1)[0][0]}"
