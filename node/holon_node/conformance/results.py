"""What a check is, how it can end, and the report that the endings add up to."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from holon_node.conformance.visits import Visit

Outcome = Literal["pass", "fail", "not tested"]
Run = Callable[["Visit"], Awaitable[None]]

SHOWN_BYTES = 2048


class Broken(Exception):
    """The target broke the check's rule. The text says what came back."""


class Silence(Broken):
    """What the target owed did not come."""


class HungUp(Silence):
    """The target ended the link instead."""


class Untested(Exception):
    """The check can say nothing, through no breach by the target. The text says why."""


@dataclass(frozen=True)
class Check:
    rule: str
    name: str
    demand: str
    run: Run | None = None  # none for one that is held against all that the target sends
    after: tuple["Check", ...] = ()  # these must have passed, so that one fault fails one rule
    vital: bool = False  # every later check leans on it


def check(rule: str, demand: str, *after: Check, vital: bool = False) -> Callable[[Run], Check]:
    return lambda run: Check(rule, run.__name__, demand, run, after, vital)


@dataclass(frozen=True)
class Finding:
    name: str
    demand: str
    outcome: Outcome
    reason: str | None = None  # why it was not tested
    sent: str | None = None
    came: str | None = None
    frame: str | None = None  # the one at issue, in hexadecimal, up to SHOWN_BYTES


@dataclass(frozen=True)
class Ruling:
    rule: str
    outcome: Outcome
    reason: str | None
    checks: tuple[Finding, ...]


@dataclass(frozen=True)
class Report:
    holon: str
    node: str
    finished: bool  # false if the target left the run no way to go on
    passed: int
    failed: int
    not_tested: int
    rules: tuple[Ruling, ...]
    left: tuple[str, ...]  # what the run leaves on the target


@dataclass
class Trail:
    """The latest thing that a check tried, which is what a failure reports as sent."""

    what: str = "nothing"
    frame: bytes = field(default=b"", repr=False)

    def failure(self, check: Check, came: str, frame: bytes | None = None) -> Finding:
        shown = (self.frame if frame is None else frame)[:SHOWN_BYTES].hex() or None
        return Finding(check.name, check.demand, "fail", sent=self.what, came=came, frame=shown)


def require(holds: object, came: str) -> None:
    if not holds:
        raise Broken(came)


def shown(value: object) -> str:
    """A value of the target's, short and on one line."""
    if isinstance(value, bytes):
        return value[:8].hex() + "..." * (len(value) > 8)
    text = "none" if value is None else repr(value)
    return text if len(text) <= 120 else text[:117] + "..."
