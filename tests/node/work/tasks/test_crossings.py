"""Hypothesis drives two real nodes through a task, with the link cut so that their moves cross."""

from contextlib import suppress

import pytest
import trio
from hypothesis import given, settings
from hypothesis import strategies as st

from holon_node import HolonError
from tests.conftest import run_on_mock_time
from tests.kit.cluster import Cluster, settle

REQUESTER = ["cancel", "revise", "revise", "input", "rate"]
WORKER = ["accept", "accept", "counter", "counter", "reject", "progress", "complete", "fail", "rate"]
STEPS = [
    *(("requester", move) for move in REQUESTER),
    *(("worker", move) for move in WORKER),
    *((side, "restart") for side in ("requester", "worker")),
    *(("world", what) for what in ("deliver", "deliver", "deliver", "deliver", "wait", "revoke")),
]


async def play(steps):
    async with trio.open_nursery() as nursery:
        cluster = Cluster(nursery)
        a, b = await cluster.pair()
        task = await a.task.offer("birch", "Water", domain="water", expires="100s", deadline="100s")

        async def deliver():
            cluster.lan.cut_off.clear()
            for each in (a, b):
                await each.machine.restart()
            await settle()

        for side, what in steps:
            cluster.lan.cut_off.add(b.machine.ip)
            holon = a if side == "requester" else b
            with suppress(HolonError):
                match what:
                    case "deliver":
                        await deliver()
                    case "wait":
                        await settle(60)
                    case "revoke":
                        await b.allow("alder", "message")
                    case "restart":
                        await holon.machine.restart()
                    case "rate":
                        await holon.task.rate(task.id, cluster.random.choice(["good", "bad"]))
                    case "revise":
                        await a.task.revise(task.id, expires="100s")
                    case _:
                        await getattr(holon.task, what)(task.id)
        await settle(110)
        await deliver()
        ours, theirs = await a.task.show(task.id), await b.task.show(task.id)
        assert (ours.state, ours.verdicts, ours.result) == (theirs.state, theirs.verdicts, theirs.result)
        assert not ours.provisional and not ours.cancelling
        assert not await a.history("channel.refused") and not await b.history("channel.refused")
        nursery.cancel_scope.cancel()


@pytest.mark.slow
@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(st.booleans(), st.lists(st.sampled_from(STEPS), min_size=3, max_size=14))
def test_both_sides_end_in_the_same_state(offer_arrives, steps):
    run_on_mock_time(lambda: play([("world", "deliver")] * offer_arrives + steps), clock=None, instruments=())
