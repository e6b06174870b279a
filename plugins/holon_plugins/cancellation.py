"""Stops one call into a plugin, and spares the instance if it can.

Cancelling the trio task would end the instance, with the variables and sockets that other callers rely on.
So the guest is asked first: the host call that it waits in is cancelled and raises in the guest, and so does
each later one. Only a guest that has not returned after `GRACE_S`, such as one in a busy loop, is ended.
"""

from collections.abc import Collection

import trio

GRACE_S = 0.5


class Cancellation:
    """`tidying` names the host's functions that go on working, so that a `finally` block can do its job."""

    def __init__(self, tidying: Collection[str] = ()) -> None:
        self.requested = False
        self._tidying = tidying
        self._limit: trio.CancelScope | None = None
        self._host_call: trio.CancelScope | None = None

    def request(self) -> None:
        self.requested = True
        if self._limit is not None:
            self._limit.deadline = min(self._limit.deadline, trio.current_time() + GRACE_S)
        if self._host_call is not None:
            self._host_call.cancel()

    def time_limit(self, seconds: float) -> trio.CancelScope:
        """The scope of the whole call, which a request shortens to the grace."""
        self._limit = trio.CancelScope(deadline=trio.current_time() + seconds)
        if self.requested:
            self.request()
        return self._limit

    def host_call(self, name: str) -> trio.CancelScope:
        """The scope of one call of the host, which a request cancels."""
        scope = trio.CancelScope()
        self._host_call = None if name in self._tidying else scope
        if self.requested and self._host_call is not None:
            scope.cancel()
        return scope
