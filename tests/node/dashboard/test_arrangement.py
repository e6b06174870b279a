"""The runs that the Arrangement page points out."""

from holon_node.dashboard.views import arrangement
from tests.kit.cluster import settle
from tests.kit.groups import group, wait
from tests.node.dashboard.visitors import visitor


async def test_a_failed_run_stays_in_reach_behind_newer_ones_and_only_an_owner_reads_why(
    cluster, monkeypatch
):
    monkeypatch.setattr(arrangement, "RUNS", 2)
    failing = group("late", wait(task="event.data.private"), on="bad")
    bed = await cluster.holon(
        "bed", config=failing + group("fine", wait(delay="1s"), on="good", may="http:https://hush.example")
    )
    for event in ("bad", "good", "good"):
        await bed.emit(event)
        await settle(5)
    for role in ("own", "operate"):
        seen = await (await visitor(bed.machine, role, role)).call("view.arrangement", "bed")
        assert {each["run"]["group"] for each in seen["runs"]} == {"fine"}
        assert "hush" not in repr(seen)
        (run,) = seen["troubled"]
        assert (run["group"], "private" in run["note"]) == ("late", role == "own")
