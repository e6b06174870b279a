"""A plugin's named timers, on the core's timer table. One is kept until its handler has had it."""

from typing import Annotated

from pydantic import Field

from holon_node.automation.sandbox.capabilities import capability
from holon_node.automation.sandbox.policy import Caller
from holon_node.core.durations import duration_ms
from holon_node.core.errors import HolonError
from holon_node.core.reports import Duration
from holon_node.core.steps import Scope, Step
from holon_node.core.tables import table_of
from holon_node.core.timers import move_timer
from holon_protocol.values import Value

KIND = "plugin"
TIMERS_EACH = 100
SOONEST_MS = 1000  # each costs commits

TimerName = Annotated[str, Field(pattern=r"^[ -~]{1,100}$")]


class Pending(Value):
    name: str
    due_ms: int
    fired: bool = False


PENDING = table_of("plugin_timers", Pending)


def _subject(plugin: str, name: str = "") -> str:
    return f"{plugin} {name}"


def topic(holon_id: str, plugin: str) -> tuple[str, str, str]:
    return "plugin timers", holon_id, plugin


def pending(scope: Scope, plugin: str) -> list[Pending]:
    return sorted(
        (each for _, each in scope.scan(PENDING, _subject(plugin).encode())), key=lambda e: e.due_ms
    )


def _move(step: Step, plugin: str, name: str, due_ms: int | None) -> None:
    subject = _subject(plugin, name)
    old = step.get(PENDING, subject.encode())
    move_timer(step, KIND, subject, None if old is None or old.fired else old.due_ms, due_ms)
    step.put(PENDING, subject.encode(), None if due_ms is None else Pending(name=name, due_ms=due_ms))


def fire(step: Step, subject: str) -> None:
    if (timer := step.get(PENDING, subject.encode())) is not None:
        step.put(PENDING, subject.encode(), timer.changed(fired=True))
        step.signal(topic(step.id, subject.partition(" ")[0]))


def handled(step: Step, plugin: str, timer: Pending) -> None:
    """Leaves a timer that its handler has set again."""
    if step.get(PENDING, _subject(plugin, timer.name).encode()) == timer:
        _move(step, plugin, timer.name, None)


def forget(step: Step, plugin: str) -> None:
    for each in pending(step, plugin):
        _move(step, plugin, each.name, None)


def drop_due(step: Step, plugin: str) -> list[str]:
    names = [each.name for each in pending(step, plugin) if each.fired or each.due_ms <= step.time_ms]
    for name in names:
        _move(step, plugin, name, None)
    return names


def _plugin(caller: Caller) -> str:
    if caller.holder is None or not caller.takes_timers:
        raise HolonError("refused", "Timers are for a plugin that has an @on_timer handler.", "Give it one.")
    caller.require("timers")
    caller.check_may_change("timers")
    return caller.holder


@capability("timers.set", "idempotent")
async def set_timer(caller: Caller, name: TimerName, after: Duration) -> None:
    """Calls the plugin's timer handler with `name`, a second or more from now, also after a restart."""
    plugin = _plugin(caller)

    def decide(step: Step) -> None:
        _move(step, plugin, name, step.time_ms + max(duration_ms(after), SOONEST_MS))
        if len(pending(step, plugin)) > TIMERS_EACH:
            raise HolonError("refused", f"A plugin may have {TIMERS_EACH} timers.", "Cancel one first.")

    await caller.call.decide(decide)


@capability("timers.cancel", "idempotent")
async def cancel_timer(caller: Caller, name: TimerName) -> None:
    """Removes the timer, if it is set."""
    plugin = _plugin(caller)
    await caller.call.decide(lambda step: _move(step, plugin, name, None))


CAPABILITIES = (set_timer, cancel_timer)
