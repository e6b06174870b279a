"""The guest's fault and the host's refusal."""

from typing import Literal

Kind = Literal[
    "exception",  # the guest raised one, or returned an error
    "denied",  # it did not handle the lack of a grant
    "invalid",  # a file, manifest, argument or result is not what it must be
    "cpu",
    "time",
    "memory",
    "stack",
    "output",
    "trap",
    "unavailable",  # the sandbox itself cannot work on this machine just now
]

# The compiler's exit status when the fault is the component's.
REJECTED = 3


class Failure(Exception):
    """A run, a load or a call ended without a value."""

    def __init__(self, kind: Kind, message: str, traceback: str = "", line: int | None = None) -> None:
        super().__init__(message)
        self.kind: Kind = kind
        self.message = message
        self.traceback = traceback
        self.line = line


class Refusal(Exception):
    """A host raises this to answer a call with an error, which the guest may handle."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
