"""A program serves tasks with a function, which keeps its own record of each call."""

from collections import Counter
from contextlib import suppress

import trio

from holon_node.api.handles import Holon
from holon_node.core.errors import HolonError
from holon_node.core.history import EVENTS
from tests.simulation.hosts import Down
from tests.simulation.oracles.tasks import AGREED
from tests.simulation.parts.part import Part
from tests.simulation.world import ACKNOWLEDGED

_NAME = "serving"
_DOMAIN = "echo"
_ATTEMPTS = 5  # at a task, if the function is idempotent


class Serving(Part):
    async def set_up(self):
        self._worker = self._world.members[1]
        self._is_idempotent, self._slots = self._chance.random() < 0.3, self._chance.choice([1, 2, 32])
        self._calls, self._returned = Counter(), set()  # by goal
        self._program = trio.CancelScope()
        self._ended_s = []  # when the program did
        self._world.nursery.start_soon(self._keep_serving)
        self._worker.host.store.watch = self._count_shared_commits

    def _count_shared_commits(self, changes):
        events = b"".join(each or b"" for each in changes.get(EVENTS.name, {}).values())
        if all(each in events for each in (b"task.offered", b"task.accepted", _DOMAIN.encode())):
            self._count("served: accepted in the offer's commit")

    async def _keep_serving(self):
        async def echo(goal: str, seconds: float, fails: bool) -> str:
            self._world.trace.note(self._worker.name, "served: function called", goal)
            self._calls[goal] += 1
            await trio.sleep(seconds)
            if fails:
                raise ValueError("as ordered")
            self._returned.add(goal)
            return goal.upper()

        def serve(transport):
            holon = Holon(transport, self._worker.id)
            return holon.serve(_DOMAIN, echo, idempotent=self._is_idempotent, concurrency=self._slots)

        while True:
            await self._worker.host.wait_until_up()
            with suppress(Down, HolonError), trio.CancelScope() as self._program:
                await self._worker.host.while_up(serve)
            self._ended_s.append(trio.current_time())
            await trio.sleep(self._world.luck.choice([0.1, 3]))

    async def work(self):
        async with trio.open_nursery() as orders:
            for _ in range(self._chance.choice([1, 1, 1, 3])):
                orders.start_soon(self._order)

    async def _order(self):
        world, chance, worker, goal = self._world, self._chance, self._worker, self._world.text()
        requester = chance.choice([each for each in world.members if each is not worker])
        given = {"goal": goal, "seconds": chance.choice([0, 0, 0.05, 4]), "fails": chance.random() < 0.1}
        if chance.random() < 0.1:
            given["seconds"] = "unfit"
        if chance.random() < 0.2:  # an older node does not answer that
            await world.command(requester, "ask for skills", lambda holon: holon.skill.list(worker.id))
        # The node leaves an offer with a stake for the program to accept.
        terms = {"input": given, "price": chance.choice([0, 1]), "stake": chance.choice([0, 0, 0, 1])}
        command = await world.keyed_command(
            requester,
            "offer",
            lambda holon: holon.task.offer(worker.id, goal, domain=_DOMAIN, key=goal, anyway=True, **terms),
            to=worker,
            goal=goal,
            **terms,
        )
        # At any other time, a fault seldom meets a task that is being served.
        luck = chance.random()
        if luck < 0.15 and world.is_stormy:
            await self._faults.crash_at_commit(worker.host)
        await trio.sleep(world.plan.hop_s * chance.random())
        if luck > 0.9 and command.outcome == ACKNOWLEDGED:
            await self._owners.make_move(requester, command.reply.id, "cancel")
        elif luck > 0.8 and world.is_stormy:
            world.trace.note(worker.name, "fault: program killed")
            self._program.cancel()

    async def check(self, views):
        worker, most = self._worker, _ATTEMPTS if self._is_idempotent else 1
        served = {each.goal: each for each in views[worker].tasks.values() if each.domain == _DOMAIN}
        for order in [each for each in self._world.asked("offer") if "input" in each.details]:
            goal, given = order.details["goal"], order.details["input"]
            calls, task = self._calls[goal], served.get(goal)
            if calls > most and not worker.was_reset_since(order.began_s):
                yield _NAME, f"the function was called {calls} times for {goal!r}"
            if calls and not (task and task.state in AGREED) and not worker.was_reset_since(order.began_s):
                yield _NAME, f"the function was called for {goal!r}, which is {task and task.state}"
            if task is None:
                continue
            self._count(f"served: {task.state}")
            if given["seconds"] == "unfit" and task.state in AGREED:
                yield _NAME, f"{goal!r} was accepted, though its input does not fit"
            is_right = task.result == goal.upper() or (worker.restored_s and order.by.restored_s)
            if task.state == "completed" and not (goal in self._returned and is_right):
                yield _NAME, f"{goal!r} has the result {task.result!r}, which the function never gave"
            was_cut_short = any(each >= order.began_s for each in self._ended_s)
            if task.state == "failed" and not (given["fails"] or was_cut_short):
                yield _NAME, f"{goal!r} failed for no reason: {task.text}"
