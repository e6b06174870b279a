"""The one error that a user sees."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

Code = Literal[
    "invalid",  # the input is wrong
    "unknown",  # no such holon, peer, task or event
    "ambiguous",
    "refused",  # the input is fine, but not now or not here
    "unreachable",
    "timeout",
    "storage",  # nothing was stored
    "stopped",  # no node is running
    "interrupted",  # the node went away before it answered
    "internal",
]


class HolonError(Exception):
    """Says what went wrong, and the next step."""

    def __init__(self, code: Code, problem: str, fix: str = "") -> None:
        super().__init__(code, problem, fix)
        self.code = code
        self.problem = problem
        self.fix = fix

    def plain(self) -> dict[str, str]:
        return {"code": self.code, "problem": self.problem, "fix": self.fix}

    def __str__(self) -> str:
        return f"{self.problem} {self.fix}".strip()


def quoted(text: str) -> str:
    """Someone's text inside an error: on one line, and short."""
    return repr(text if len(text) <= 80 else text[:77] + "...")


@contextmanager
def as_invalid(about: str = "", fix: str = "") -> Iterator[None]:
    """Turns a ValueError, such as a reader or a check raises, into an error for the user."""
    try:
        yield
    except ValueError as error:
        raise HolonError("invalid", f"{about}: {error}." if about else f"{error}.", fix) from None


@contextmanager
def os_error_as(code: Code, about: object, fix: str) -> Iterator[None]:
    """Turns an OSError into an error for the user, which gives the system's reason."""
    try:
        yield
    except OSError as error:
        raise HolonError(code, f"{about}: {error.strerror}.", fix) from None


@contextmanager
def unwrapped() -> Iterator[None]:
    """Unwraps the groups that nurseries put around a single exception, so that callers can catch it."""
    try:
        yield
    except BaseExceptionGroup as group:
        error: BaseException = group
        while isinstance(error, BaseExceptionGroup) and len(error.exceptions) == 1:
            error = error.exceptions[0]
        if error is group:
            raise
        raise error from error.__cause__
