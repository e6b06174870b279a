"""What one entry of `while_open` or `interlock` amounts to now, and the words for it."""

import math
from dataclasses import dataclass
from shlex import quote
from typing import NamedTuple

from holon_node.devices.outputs.guard import Guard
from holon_node.devices.outputs.refusal import Refusal
from holon_node.devices.outputs.ties.states import Key
from holon_node.devices.outputs.ties.watched import Watched
from holon_node.devices.outputs.ties.watcher import Watcher
from holon_protocol import devices
from holon_protocol.devices import INTERLOCK, LEASED, SAFE, UNSAFE, WANTED, WHILE_OPEN, TieAnswer

MARGIN_MS = 1000  # a pump's lease ends this long before its valve's

_LISTED = 4  # valves in one refusal


class Trouble(NamedTuple):
    """Why a tie cannot work at all. It is a concern."""

    text: str
    fix: str
    may_pass: bool = False


def out_of_reach(holon: str) -> Trouble:
    return Trouble(f"{holon} is out of reach", "See `holon-node doctor`.", may_pass=True)


@dataclass
class Entry:
    written: str  # as in holon.toml
    key: Key
    own_name: str  # of the holon that declares it
    holon: str  # as written, or the holon's own name
    watcher: Watcher | None
    obstacle: Trouble | None  # to asking that holon

    @property
    def answer(self) -> TieAnswer | None:
        return self.watcher.answer(self.key) if self.watcher else None

    @property
    def is_informed(self) -> bool:
        return self.watcher is not None and self.watcher.is_informed(self.key)

    @property
    def trouble(self) -> Trouble | None:
        if self.watcher is None or self.obstacle:
            return self.obstacle
        if self.watcher.is_lost:
            return out_of_reach(self.holon)
        holon, answer = self.holon, self.answer
        match self.watcher.refusal or (answer.refused if answer else None):
            case None:
                return None
            case devices.NOT_ALLOWED:
                needed = "observe,stop" if self.key.rule == INTERLOCK else "observe"
                text = f"{holon} has not allowed {self.own_name} {needed.replace(',', ' and ')}"
                command = f"holon-node allow {quote(self.own_name)} --add {needed} --as {quote(holon)}"
                fix = f"Its owner can run `{command}`."
            case devices.NO_OUTPUT:
                text = f"{holon} has no output called {self.key.output}"
                fix = f"Correct `{self.key.rule}`. `holon-node outputs --peer {quote(holon)}` lists them."
            case devices.NOT_A_VALVE:
                text = f"{self.written} is not safe when off, so no lease holds it open"
                fix = "Take it out of `while_open`."
            case devices.CANNOT_STORE:
                text, fix = f"{holon} cannot write to its disk", "Run `holon-node doctor` on its node."
            case _:
                text, fix = f"{holon} refuses the tie", "Run `holon-node doctor` on its node."
        return Trouble(text, fix, may_pass=not self.is_informed)  # it may have been mended just now

    @property
    def lease_limit_ms(self) -> float:
        """The latest end of a pump's lease that this valve allows."""
        if self.watcher is None or self.obstacle:
            return -math.inf
        return self.watcher.open_until_ms(self.key) - MARGIN_MS

    @property
    def pumps_until_ms(self) -> float:
        """When a pump that relies on this valve must stop, unless there is news."""
        if self.watcher is None or not self.is_informed:
            return -math.inf
        return min(self.lease_limit_ms, self.watcher.trusted_until_ms)

    def valve_state(self, now_ms: int) -> tuple[str, str | None]:
        """Open, shut or unknown, and for the last the cause."""
        if trouble := self.trouble:
            return "unknown", trouble.text
        if self.watcher is None or (answer := self.answer) is None or self.watcher.is_silent:
            return "unknown", f"{self.holon} does not answer"
        if self.watcher.open_until_ms(self.key) > now_ms:
            return "open", None
        return (
            ("shut", None) if answer.state == SAFE else ("unknown", "it is confirmed neither open nor shut")
        )


def no_open_valve(pump: str, valves: list[Entry], now_ms: int) -> Refusal:
    found, may_pass = [], False
    for each in valves:
        state, why = each.valve_state(now_ms)
        if state == "open":
            is_closing = each.lease_limit_ms <= now_ms
            state, why = (
                ("about to close", None) if is_closing else ("unknown", f"{each.holon} is slow to answer")
            )
        found.append(f"{each.written} is {state}" + (f" ({why})" if why else ""))
        trouble = each.trouble
        may_pass |= trouble.may_pass if trouble else state == "unknown" or not each.is_informed
    more = [f"and {len(found) - _LISTED} more"] if len(found) > _LISTED else []
    listed = ", ".join([*found[:_LISTED], *more]) or "it names only itself"
    fixes = ["Open a valve first.", *[each.trouble.fix for each in valves if each.trouble][:1]]
    problem = f"{pump} runs only while one of its valves is open (while_open): {listed}."
    return Refusal(WHILE_OPEN, problem, " ".join(fixes), may_pass=may_pass)


def interlock_objects(entry: Entry, *, is_running: bool) -> Refusal | None:
    begins, answer = f"{entry.key.by} is interlocked with {entry.written}", entry.answer
    if trouble := entry.trouble:
        return Refusal(INTERLOCK, f"{begins}, and {trouble.text}.", trouble.fix, may_pass=trouble.may_pass)
    if answer is None or not entry.is_informed:
        problem = f"{begins}, and {entry.holon} does not answer."
        return Refusal(INTERLOCK, problem, "See `holon-node doctor`.", may_pass=True)
    if answer.kept and (answer.state not in (LEASED, UNSAFE) if is_running else answer.state == SAFE):
        return None
    if answer.state == SAFE:
        problem = f"{begins}, and {entry.holon} has not yet agreed to keep that safe."
        return Refusal(INTERLOCK, problem, "Ask again.", may_pass=True)
    known = "is running" if answer.state == LEASED else "is not known to be safe"
    fix = f"Run `holon-node output {entry.key.output} off --as {quote(entry.holon)}` first, on its node."
    return Refusal(INTERLOCK, f"{begins}, which {known}.", fix, may_pass=answer.state != LEASED)


def kept_safe(guard: Guard, watched: Watched, by: str) -> Refusal:
    """For the output that an interlock names."""
    state = watched.states_at(guard, INTERLOCK).get(by, "") if watched.is_in_touch else ""
    known = {LEASED: "is running", WANTED: "is about to start"}.get(state, "is not known to be safe")
    problem = f"{guard.name} is interlocked with {watched.name}.{by}, which {known}."
    fix = f"Run `holon-node output {by} off --as {quote(watched.name)}` first, on its node."
    return Refusal(INTERLOCK, problem, fix if state else kept_for_lost(watched, by).fix, may_pass=True)


def kept_for_lost(watched: Watched, by: str) -> Trouble:
    name = watched.name
    text = f"is kept safe for {name}.{by}, which may be on, and {name} is out of reach"
    fix = f"If {name} is gone for good, see that {by} is off, and run `holon-node disconnect {quote(name)}`."
    return Trouble(text, fix)
