"""Keeps each inbox's indexes in memory: always for a person with a login, and for others on demand."""

from functools import partial

import trio

from holon_node.core import history
from holon_node.core.damage import Damaged
from holon_node.core.hooks import Expired
from holon_node.core.operations import Call
from holon_node.core.runtime import Runtime
from holon_node.core.steps import Scope, Step
from holon_node.dashboard import logins
from holon_node.dashboard.inbox import marks
from holon_node.dashboard.inbox.conversations import Conversations
from holon_node.dashboard.inbox.waiting import WaitingTasks
from holon_node.work.tasks import records

OTHERS = 4  # holons with no login whose indexes are kept: the latest that were looked at
SLICES_IN_A_CALL = 50
PAUSE_S = 1.0  # so that a busy person's events are read in batches

# So far behind, reading a busy holon's open tasks again costs less than reading its events.
_FAR_BEHIND = 10_000


class Index:
    def __init__(self, scope: Scope) -> None:
        self.made_for = _identity(scope)
        self.tasks = WaitingTasks(scope)
        self.conversations = Conversations(scope)
        self.is_current = False
        self.is_damaged = False

    def advance(self, scope: Scope) -> bool:
        """Does one slice of work, and returns whether that was all that can be done."""
        if not logins.is_person(scope.holon) and history.head(scope).seq - self.tasks.through > _FAR_BEHIND:
            self.tasks = WaitingTasks(scope)
        done = []
        for part in (self.tasks, self.conversations):
            try:
                done.append(part.advance(scope))
            except Damaged:  # every page counts what waits, and must not fail for that
                continue
        self.is_damaged = len(done) < 2
        self.is_current = all(done)
        return self.is_current


def _identity(scope: Scope) -> object:
    """A holon that has left and come back, or was restored, has a new seat and maybe another history."""
    return scope.prefix, scope.holon.seat.hash, logins.is_person(scope.holon)


class Indexes:
    def __init__(self, runtime: Runtime) -> None:
        self.by_holon: dict[str, Index] = {}  # the most recently used is last
        self.people: set[str] = set()


def index_of(scope: Scope) -> Index:
    known = scope.runtime.part(Indexes)
    index = known.by_holon.pop(scope.id, None)
    if index is None or index.made_for != _identity(scope):
        index = Index(scope)
    known.by_holon[scope.id] = index
    for each in [each for each in known.by_holon if each not in known.people][:-OTHERS]:
        del known.by_holon[each]
    return index


async def current(call: Call) -> tuple[Scope, Index]:
    """As current as a bounded amount of work makes it. `is_current` says whether that was enough."""
    for _ in range(SLICES_IN_A_CALL):
        if (index := index_of(scope := call.scope())).advance(scope):
            return scope, index
        await trio.lowlevel.checkpoint()
    return call.scope(), index


async def follow_people(runtime: Runtime) -> None:
    """So that an inbox is ready before its page asks. On a node with no login it only waits."""
    known = runtime.part(Indexes)
    while True:
        known.people = {each.person for _, each in logins.active(runtime, runtime.view)}
        scopes = [Scope(runtime, runtime.view, each) for each in known.people]
        if all(index_of(each).advance(each) for each in scopes):
            await runtime.signals.wait(logins.LOGINS, *map(history.topic, known.people))
            await trio.sleep(PAUSE_S)
        else:
            await trio.lowlevel.checkpoint()


def forget_task(step: Step, event: Expired) -> None:
    """A task that was never agreed goes with its last event."""
    if event.task is None or not logins.is_person(step.holon) or records.get(step, event.task) is not None:
        return
    step.clear(marks.MARKS, marks.of_task(event.task))
    if (index := step.runtime.part(Indexes).by_holon.get(step.id)) is not None:
        step.transaction.after_commit((Index, step.id, event.task), partial(index.tasks.forget, event.task))
