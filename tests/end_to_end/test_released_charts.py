"""Today's dashboard charts a peer that runs a released version."""

import httpx
import pytest

from tests.end_to_end.processes import Node
from tests.end_to_end.releases import ReleasedNode
from tests.end_to_end.test_releases import connect, start

pytestmark = pytest.mark.timeout(1200)  # with an empty cache, uv downloads every dependency


def test_a_released_peer_gives_its_last_day_and_the_chart_says_so(release, tmp_path):
    with ReleasedNode(tmp_path / "old", release) as old, Node(tmp_path / "new") as new:
        start(old, new)
        connect(old, new)
        for level in (70, 12, 71):
            old.call("sensors.add", name="level", value=str(level))
        origin, _, link = new.call("web.link", person="anna")["url"].partition("/#login=")
        with httpx.Client(base_url=origin, timeout=60, trust_env=False) as page:
            token = page.post("/login", headers={"authorization": f"Bearer {link}"}).json()["token"]
            asked = {"peer": "old", "sensor": "level", "span": "season"}
            login = {"authorization": f"Bearer {token}"}
            chart = page.post("/v1/view/sensor_chart?as=new", json=asked, headers=login).json()
        (curve,), (note,) = chart["curves"], chart["runs"]["notes"]
        *_, lows, highs = zip(*curve["points"], strict=True)
        assert (min(lows), max(highs), curve["unit"]) == (12, 71, "%")
        assert note.startswith("old runs an earlier version") and not old.call("status")["refused"]
