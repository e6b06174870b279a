"""A token bucket, which bounds what following and being followed may cost."""

import trio


class Allowance:
    """It starts full. Spending may overdraw it, since an answer's size is known only once it has come."""

    def __init__(self) -> None:
        self._owed = 0.0
        self._at = trio.current_time()

    def spend(self, amount: float) -> None:
        self._owed += amount

    def wait_s(self, capacity: float, per_second: float) -> float:
        """How long until it is no longer overdrawn. The limits may differ from call to call."""
        now = trio.current_time()
        self._owed, self._at = max(0.0, self._owed - (now - self._at) * per_second), now
        excess_s = (self._owed - capacity) / per_second
        return excess_s if excess_s > 0.001 else 0.0
