"""What the node has yet to look at or begin. It is only memory: each start rebuilds it from the store."""

from dataclasses import dataclass, field
from functools import cached_property, partial

import trio

from holon_node.automation.workflows.router import Listener, Router
from holon_node.core.holons import HOLONS
from holon_node.core.runtime import Runtime
from holon_node.core.steps import Step


@dataclass
class Desk:
    """One holon's. A listener that is not `behind` wants nothing between its cursor and `seen`."""

    seen: int = 0
    router: Router = field(default_factory=Router)
    due: dict[Listener, None] = field(default_factory=dict)
    behind: dict[Listener, int] = field(default_factory=dict)  # it wants nothing up to that event
    looking: dict[Listener, int] = field(default_factory=dict)
    followed: bool = False
    following: trio.CancelScope = field(default_factory=trio.CancelScope)

    def position(self, listener: Listener) -> int:
        return min(self.behind.get(listener, self.seen), self.looking.get(listener, self.seen))

    def fall_behind(self, listener: Listener, position: int) -> None:
        self.behind[listener] = min(position, self.behind.get(listener, position))


@dataclass(frozen=True)
class Job:
    holon: str
    run: int
    track: str
    turn: int


class Agenda:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self.desks: dict[str, Desk] = {}
        self.fresh: list[Job] = []
        self.jobs: dict[Job, trio.CancelScope] = {}

    @cached_property
    def life(self) -> bytes:
        """Tells a track that is running from one that was when the node stopped."""
        return self._runtime.random(8)

    def stir(self, holon_id: str, listener: Listener, anew: bool) -> None:
        if (holon := self._runtime.view.get(HOLONS, holon_id.encode())) is None or holon.is_sealed:
            return
        desk = self.desks.setdefault(holon_id, Desk())
        desk.due[listener] = None
        if anew:
            desk.fall_behind(listener, 0)
        self._runtime.signals.fire((Desk, holon_id) if desk.followed else Agenda)

    def begin(self, job: Job) -> None:
        self.jobs[job] = trio.CancelScope()
        self.fresh.append(job)
        self._runtime.signals.fire(Job)

    def forget(self, holon_id: str) -> None:
        if (desk := self.desks.pop(holon_id, None)) is not None:
            desk.following.cancel()
        for job, scope in self.jobs.items():
            if job.holon == holon_id:
                scope.cancel()

    def stop(self, job: Job) -> None:
        if job in self.jobs:
            self.jobs[job].cancel()


def stir(step: Step, listener: Listener, *, anew: bool = False) -> None:
    """Has it looked at after the commit. `anew` if what it listens for has changed."""
    act = partial(step.runtime.part(Agenda).stir, step.id, listener, anew)
    step.transaction.after_commit((Agenda, step.id, listener, anew), act)


def begin(step: Step, job: Job) -> None:
    step.transaction.after_commit((job, "begin"), partial(step.runtime.part(Agenda).begin, job))


def stop(step: Step, job: Job) -> None:
    step.transaction.after_commit((job, "stop"), partial(step.runtime.part(Agenda).stop, job))
