"""A program with today's library serves tasks on a node that has not been upgraded."""

import pytest
import trio

import holon_node
from tests.end_to_end.releases import ReleasedNode

pytestmark = pytest.mark.timeout(1200)  # with an empty cache, uv downloads every dependency


def test_todays_serve_works_on_a_released_node(release, tmp_path):
    async def water(litres: int, job: holon_node.Job) -> int:
        await job.progress("Pouring")
        return 100 // litres

    async def serve_and_offer(home):
        async with holon_node.attach(home) as node, trio.open_nursery() as nursery:
            await nursery.start(node.holon("tank").serve, "water", water)
            ended, bed = [], node.holon("bed")
            for litres in (4, 0, "many"):
                task = await bed.task.offer("tank", "Water", domain="water", input={"litres": litres})
                ended.append(await bed.task.wait(task.id, timeout="1m"))
            nursery.cancel_scope.cancel()
        return [(each.state, each.result) for each in ended]

    with ReleasedNode(tmp_path / "old", release) as old:
        old.start()
        for name in ("tank", "bed"):
            old.call("new", name=name)
        old.call("join", "bed", ticket=old.call("invite", "tank", allow=["task"])["ticket"])
        assert trio.run(serve_and_offer, old.home) == [
            ("completed", 25),
            ("failed", None),
            ("rejected", None),
        ]
