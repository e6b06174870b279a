"""The error with which the guard refuses a lease."""

from holon_node.core.errors import HolonError


class Refusal(HolonError):
    def __init__(self, reason: str, problem: str, fix: str = "", *, may_pass: bool = False) -> None:
        """`may_pass` says that news from another holon could lift it within seconds."""
        super().__init__("unreachable" if reason == "unreachable" else "refused", problem, fix)
        self.reason = reason
        self.may_pass = may_pass
