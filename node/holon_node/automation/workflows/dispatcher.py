"""What the node has yet to look at or begin. It is only memory: each start rebuilds it from the store."""

from dataclasses import dataclass, field
from functools import cached_property, partial

import trio

from holon_node.automation.workflows.router import Listener, Router
from holon_node.core.holons import HOLONS
from holon_node.core.runtime import Runtime
from holon_node.core.steps import Step


@dataclass
class Reader:
    """One holon's. A listener that is not `behind` wants nothing between its cursor and `seen`."""

    seen: int = 0
    router: Router = field(default_factory=Router)
    due: dict[Listener, None] = field(default_factory=dict)
    behind: dict[Listener, int] = field(default_factory=dict)  # it wants nothing up to that event
    evaluating: dict[Listener, int] = field(default_factory=dict)
    followed: bool = False
    following: trio.CancelScope = field(default_factory=trio.CancelScope)

    def position(self, listener: Listener) -> int:
        return min(self.behind.get(listener, self.seen), self.evaluating.get(listener, self.seen))

    def fall_behind(self, listener: Listener, position: int) -> None:
        self.behind[listener] = min(position, self.behind.get(listener, position))


@dataclass(frozen=True)
class Execution:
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
        """Tells a track that is running from one that was when the node stopped."""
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
    """Has it looked at after the commit. `anew` if what it listens for has changed."""
    act = partial(step.runtime.part(Dispatcher).reevaluate, step.id, listener, anew)
    step.transaction.after_commit((Dispatcher, step.id, listener, anew), act)


def begin(step: Step, execution: Execution) -> None:
    step.transaction.after_commit(
        (execution, "begin"), partial(step.runtime.part(Dispatcher).begin, execution)
    )


def stop(step: Step, execution: Execution) -> None:
    step.transaction.after_commit((execution, "stop"), partial(step.runtime.part(Dispatcher).stop, execution))
