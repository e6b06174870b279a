"""The concerns that belong to no other feature: the machine's disk and clock, and a holon's keys and hold."""

from collections.abc import Iterator

from holon_node.core import residence
from holon_node.core.concerns import Concern
from holon_node.core.damage import WAY_BACK, lost_commits
from holon_node.core.errors import HolonError
from holon_node.core.events import Filter, newest
from holon_node.core.holons import held_error
from holon_node.core.reports import as_time
from holon_node.core.runtime import Runtime
from holon_node.core.steps import Scope

LOW_DISK_BYTES = 100 * 1024 * 1024
EARLIEST_YEAR = 2026
SET_CLOCK = "Set it, or turn on NTP with `timedatectl set-ntp true`. Envelopes flow either way."


def of_machine(runtime: Runtime) -> Iterator[Concern]:
    if failure := runtime.writer.failure:
        text = "The latest write failed, so the node cannot store anything on its disk."
        # Alerts send this one from memory, since it cannot be recorded.
        yield Concern("machine:store", "problem", text, failure.fix, failure.problem, has_own_alert=True)
    elif (free_bytes := runtime.store.free_bytes()) < LOW_DISK_BYTES:
        text = f"Only {free_bytes >> 20} MiB of disk is free."
        yield Concern("machine:disk", "warning", text, "Free some space.")
    if failed := runtime.refused["internal"]:
        text = f"A bug kept the node from taking an envelope, {failed} times. Its sender still has it."
        yield Concern("machine:bug", "problem", text, "The log has the traceback; please report it.")
    if (now := as_time(runtime.clock.time_ms())).year < EARLIEST_YEAR:
        yield Concern("machine:clock", "problem", f"This machine's clock reads {now:%Y-%m-%d}.", SET_CLOCK)


def of_holon(scope: Scope) -> Iterator[Concern]:
    holon = scope.holon
    if holon.hold is not None and holon.hold.why == "moving":  # the move says how far it has come
        return
    try:
        scope.runtime.keys.load(holon.seat.key)
        scope.runtime.keys.find(holon.identity)
    except HolonError as error:
        yield Concern("keys", "problem", "one of its keys cannot be read.", error.fix, error.problem)
    if holon.hold is not None:
        # A held holon records nothing, so the table has no row that would keep the time.
        began = next(newest(scope, Filter(type=residence.HELD)), None)
        since_ms = round(began.time.timestamp() * 1000) if began else None
        text = f"it is held: {holon.hold.reason}."
        fix = WAY_BACK if lost_commits(scope.runtime.disk) else held_error(holon).fix
        yield Concern("held", "problem", text, fix, since_ms=since_ms, has_own_alert=True)
    elif holon.seat.node != scope.runtime.node:
        fix = "Put this home's own keys/node.key back."
        yield Concern("seat", "problem", "its seat names another node's key.", fix)
