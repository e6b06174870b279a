"""In memory: the groups and runs that are due to be evaluated, and the tracks that are being executed.

None of it is stored. Each start of the node evaluates every group and open run, which rebuilds it.
"""

from dataclasses import dataclass, field
from functools import cached_property, partial

import trio

from holon_node.automation.workflows.router import Listener, Router
from holon_node.core.holons import HOLONS
from holon_node.core.runtime import Runtime
from holon_node.core.steps import Step


@dataclass
class Reader:
    """How far the follower has read one holon's history, and which listeners have yet to catch up.

    A listener that is not `behind` subscribes to no event between its stored cursor and `seen`.
    """

    seen: int = 0  # the last event that was read
    router: Router = field(default_factory=Router)
    due: dict[Listener, None] = field(default_factory=dict)
    behind: dict[Listener, int] = field(default_factory=dict)  # with the last event that it can ignore
    evaluating: dict[Listener, int] = field(default_factory=dict)
    followed: bool = False
    following: trio.CancelScope = field(default_factory=trio.CancelScope)

    def position(self, listener: Listener) -> int:
        return min(self.behind.get(listener, self.seen), self.evaluating.get(listener, self.seen))

    def fall_behind(self, listener: Listener, position: int) -> None:
        self.behind[listener] = min(position, self.behind.get(listener, position))


@dataclass(frozen=True)
class Execution:
    """Identifies one turn of a working track."""

    holon: str
    run: int
    track: str
    turn: int


class Dispatcher:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self.readers: dict[str, Reader] = {}
        self.fresh: list[Execution] = []
        self.executions: dict[Execution, trio.CancelScope] = {}

    @cached_property
    def life(self) -> bytes:
        """Identifies this start of the node. A running track with another value was cut short."""
        return self._runtime.random(8)

    def reevaluate(self, holon_id: str, listener: Listener, anew: bool) -> None:
        if (holon := self._runtime.view.get(HOLONS, holon_id.encode())) is None or holon.is_sealed:
            return
        reader = self.readers.setdefault(holon_id, Reader())
        reader.due[listener] = None
        if anew:
            reader.fall_behind(listener, 0)
        self._runtime.signals.fire((Reader, holon_id) if reader.followed else Dispatcher)

    def begin(self, execution: Execution) -> None:
        self.executions[execution] = trio.CancelScope()
        self.fresh.append(execution)
        self._runtime.signals.fire(Execution)

    def forget(self, holon_id: str) -> None:
        if (reader := self.readers.pop(holon_id, None)) is not None:
            reader.following.cancel()
        for execution, scope in self.executions.items():
            if execution.holon == holon_id:
                scope.cancel()

    def stop(self, execution: Execution) -> None:
        if execution in self.executions:
            self.executions[execution].cancel()


def reevaluate(step: Step, listener: Listener, *, anew: bool = False) -> None:
    """Has the follower evaluate it after the commit. Pass `anew` if its subscriptions have changed."""
    act = partial(step.runtime.part(Dispatcher).reevaluate, step.id, listener, anew)
    step.transaction.after_commit((Dispatcher, step.id, listener, anew), act)


def begin(step: Step, execution: Execution) -> None:
    step.transaction.after_commit((begin, execution), partial(step.runtime.part(Dispatcher).begin, execution))


def stop(step: Step, execution: Execution) -> None:
    step.transaction.after_commit((stop, execution), partial(step.runtime.part(Dispatcher).stop, execution))
