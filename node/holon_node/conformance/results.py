"""What a check is, the exceptions that end one, and the report of a run."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, Literal

Outcome = Literal["pass", "fail", "not tested"]

SHOWN_BYTES = 2048


class RuleBroken(Exception):
    """The target broke the check's rule. The text says what came back."""


class Silence(RuleBroken):
    """An answer that the rules require did not come in time."""


class HungUp(Silence):
    """The target ended the link instead of answering."""


class Untested(Exception):
    """The check could not be carried out, and the target broke no rule. The text says why."""


@dataclass(frozen=True)
class Check:
    rule: str
    name: str
    demand: str
    # It takes the Tester. A passive check has none, and is applied to every frame that the target sends.
    run: Callable[[Any], Awaitable[None]] | None = None
    after: tuple["Check", ...] = ()  # these must have passed, so that one fault fails one rule
    vital: bool = False  # the run stops unless it passes


@dataclass(frozen=True)
class CheckResult:
    name: str
    demand: str
    outcome: Outcome
    reason: str | None = None  # why it was not tested
    sent: str | None = None
    came: str | None = None
    frame: str | None = None  # the one at issue, in hexadecimal, up to SHOWN_BYTES


@dataclass(frozen=True)
class RuleResult:
    rule: str
    outcome: Outcome
    reason: str | None
    checks: tuple[CheckResult, ...]


@dataclass(frozen=True)
class Report:
    holon: str
    node: str
    finished: bool  # false if the run had to stop early
    passed: int
    failed: int
    not_tested: int
    rules: tuple[RuleResult, ...]
    left: tuple[str, ...]  # what the run leaves on the target


@dataclass
class LastSent:
    """The latest thing that a check tried, which is what a failure reports as sent."""

    what: str = "nothing"
    frame: bytes = field(default=b"", repr=False)

    def failure(self, check: Check, came: str, frame: bytes | None = None) -> CheckResult:
        shown = (self.frame if frame is None else frame)[:SHOWN_BYTES].hex() or None
        return CheckResult(check.name, check.demand, "fail", sent=self.what, came=came, frame=shown)


def require(holds: object, came: str) -> None:
    if not holds:
        raise RuleBroken(came)


def shown(value: object) -> str:
    """A value of the target's, short and on one line."""
    if isinstance(value, bytes):
        return value[:8].hex() + "..." * (len(value) > 8)
    text = "none" if value is None else repr(value)
    return text if len(text) <= 120 else text[:117] + "..."
