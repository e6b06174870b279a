"""The daily summary and the ping, which tell silence from health."""

import json
from zoneinfo import ZoneInfo

import pytest

from holon_node import HolonError
from holon_node.upkeep.alerts.delivery import Post
from tests.kit.cluster import Cluster, settle
from tests.node.automation.sandbox.servers import WebServer
from tests.node.upkeep.alerts.test_alerts import HOOK
from tests.node.upkeep.health.setups import PAUSED, WATER, listed

PING = 'ping = "http://127.0.0.1:9/ping"\n'
DAY = 86_400


class Internet:
    def __init__(self):
        self.pings, self.texts, self.down = 0, [], set()

    async def send(self, request):
        if request.method in self.down:
            raise HolonError("unreachable", "No internet.")
        self.pings += request.method == "GET"
        self.texts += [each["text"] for each in json.loads(request.body)["alerts"]] if request.body else []

    async def pings_in(self, seconds):
        before = self.pings
        await settle(seconds)
        return self.pings - before


@pytest.fixture
def internet(monkeypatch):
    internet = Internet()
    monkeypatch.setattr(Post, "send", internet.send)
    return internet


async def test_the_summary_comes_once_a_day_at_the_local_time_and_once_after_an_outage(cluster, phone):
    bed = await cluster.holon("bed", config=f'timezone = "Asia/Kolkata"\n{HOOK}summary = "7:30 am"\n{WATER}')
    await settle(DAY)
    await bed.group.pause("water")
    await settle(DAY)
    times = [each.time.astimezone(ZoneInfo("Asia/Kolkata")) for each in await bed.history("concern.summary")]
    assert [f"{each:%H:%M}" for each in times] == ["07:30"] * 2
    await bed.machine.crash()
    await settle(3 * DAY)
    await bed.machine.start()
    await settle(120)
    assert [each for each in phone.texts if each.startswith("Daily")] == [
        "Daily summary. All fine.",
        *[f"Daily summary. Open concerns: 1. bed: {PAUSED}"] * 2,
    ]


async def test_pings_go_on_through_a_concern_and_stop_while_alerts_cannot_be_sent(cluster, internet):
    bed = await cluster.holon("bed", config=HOOK + PING + WATER)
    await bed.group.pause("water")
    assert await internet.pings_in(1000) >= 3
    internet.down = {"POST"}
    await bed.group.resume("water")
    await settle(100)
    assert await internet.pings_in(1000) == 0
    internet.down = {"GET"}
    await settle(1000)
    assert await listed(bed) == ("attention", ["bed: its ping does not get through."])
    internet.down = set()
    assert await internet.pings_in(400) > 0 and await listed(bed) == ("fine", [])


async def test_pings_while_fine_stop_until_a_concern_is_acknowledged(cluster, internet):
    bed = await cluster.holon("bed", config=f'[alerts]\n{PING}ping_while = "fine"\n{WATER}')
    await settle()
    await bed.group.pause("water")
    assert internet.pings == 1 and await internet.pings_in(1000) == 0
    await bed.machine.node.acknowledge((await bed.machine.node.health()).concerns[0].id)
    assert await internet.pings_in(60) == 1


async def test_a_ping_is_a_bare_get_and_an_unknown_check_is_an_error(nursery):
    config = '[alerts]\nping = { secret = "PING" }\ntoken = { secret = "TOKEN" }'
    bed = await Cluster(nursery).holon("bed", config=config)
    with WebServer() as server:
        await bed.secret.set("TOKEN", "tk_1")
        await bed.secret.set(
            "PING", server.serve("/api/push/k3y", b'{"ok":true}') + "?status=up&msg=OK&ping="
        )
        assert await bed.test_alerts() == ["ping"]
        request = server.requests[0]
        assert (request.command, request.path) == ("GET", "/api/push/k3y?status=up&msg=OK&ping=")
        assert not request.body and "authorization" not in request.headers
        server.serve("/api/push/k3y", b"OK (not found)")
        with pytest.raises(HolonError, match="knows no check") as caught:
            await bed.test_alerts()
        assert "k3y" not in str(caught.value)


@pytest.mark.parametrize(
    "line", ['summary = "25:00"', 'ping = "k3y"', 'ping_every = "1s"', 'ping_while = "up"']
)
async def test_a_bad_setting_is_refused_by_its_key(cluster, line):
    with pytest.raises(HolonError, match=rf"^holon.toml:2: alerts.{line.split()[0]}"):
        await cluster.holon("tank", config=f"[alerts]\n{line}")
