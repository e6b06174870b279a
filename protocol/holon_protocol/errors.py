"""The peer's fault and our own fault are different exceptions."""


class Invalid(Exception):
    """What we were handed breaks the protocol. `reason` is one word, fit for counting."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason


class NotAllowed(Exception):
    """We were about to break the protocol ourselves."""
