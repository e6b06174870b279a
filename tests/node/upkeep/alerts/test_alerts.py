import json

import pytest
import trio

from holon_node import HolonError
from holon_node.upkeep.alerts.delivery import Post
from tests.kit.cluster import Cluster, settle
from tests.kit.doctor import standing
from tests.node.automation.sandbox.servers import WebServer

HOOK = '[alerts]\nwebhook = "http://127.0.0.1:9/hook"\n'


class Phone:
    def __init__(self):
        self.messages = []
        self.online = True

    async def send(self, request):
        if not self.online:
            raise HolonError("unreachable", "No internet.")
        self.messages.append(json.loads(request.body)["alerts"])

    @property
    def texts(self):
        return [each["text"] for message in self.messages for each in message]


@pytest.fixture
def phone(monkeypatch):
    phone = Phone()
    monkeypatch.setattr(Post, "send", phone.send)
    return phone


async def alert(holon, text):
    await holon.emit("tank.low", {"text": text}, streams=["alerts"])


async def test_alerts_wait_through_an_outage_and_a_restart_and_come_once(cluster, phone):
    tank = await cluster.holon("tank")
    await alert(tank, "before there was an address")
    await tank.apply(HOOK)
    await alert(tank, "one")
    await settle(5)
    phone.online = False
    await alert(tank, "two")
    await settle(60)
    assert any("No internet" in each.text for each in (await tank.machine.node.doctor()).findings)
    await tank.machine.restart()
    await alert(tank, "three")
    await settle(600)
    phone.online = True
    await settle(301)
    await tank.machine.restart()
    await settle(60)
    assert phone.texts == ["one", "two", "three"]


async def test_a_flood_comes_whole_in_few_messages(cluster, phone):
    tank = await cluster.holon("tank", config=HOOK)
    for number in range(150):
        await alert(tank, str(number))
        await settle(3)
    assert len(phone.messages) == 10
    await settle(1200)
    assert len(phone.messages) == 12 and phone.texts == [str(each) for each in range(150)]


async def test_a_silent_node_is_told_once_and_a_shut_laptop_is_not(cluster, phone):
    bed = await cluster.holon("bed", config=HOOK + 'may_sleep = ["greenhouse"]')
    vent = await bed.machine.holon("vent", config=HOOK)
    tank, anna = await cluster.holon("tank"), await cluster.holon("anna", human=True)
    whole = await anna.machine.holon("whole", domains=["greenhouse"])
    for one, other in ((bed, tank), (vent, tank), (bed, anna), (bed, whole)):
        await cluster.connect(one, other)
    await anna.machine.crash()
    await tank.machine.crash()
    await settle(500)
    assert not phone.texts
    await settle(200)
    await bed.machine.restart()
    await settle(700)
    assert phone.texts == ["The node of tank has been silent for 10 minutes."]
    assert await standing(bed) == {"node.silent"}
    await tank.machine.start()
    await settle(60)
    assert phone.texts[1:] == ["The node of tank is back."]
    assert await standing(bed) == set()
    await tank.machine.crash()
    await settle(700)
    assert repr(await bed.machine.node.doctor()).count("has been silent") == 1


async def test_two_addresses_under_one_secrets_name_both_hear_of_a_silent_node(cluster, phone):
    tank, machine = await cluster.holon("tank"), await cluster.machine()
    for name in ("bed", "vent"):
        holon = await machine.holon(name, config='[alerts]\nwebhook = { secret = "HOOK" }')
        await holon.secret.set("HOOK", f"http://127.0.0.1:9/{name}")
        await cluster.connect(holon, tank)
    await tank.machine.crash()
    await settle(700)
    assert len(phone.texts) == 2


async def test_a_full_disk_is_told_though_nothing_can_be_stored(cluster, phone):
    """Misbehaviour on a full disk, as reported at https://github.com/kizniche/Mycodo/issues/814"""
    tank = await cluster.holon("tank", config=HOOK)
    tank.machine.store.full = True
    with pytest.raises(HolonError):
        await tank.emit("anything")
    await settle(3600)
    ((told,),) = phone.messages
    assert told["type"] == "store.failed"


async def test_other_events_can_be_alerts_and_a_peers_words_stay_marked(cluster, phone):
    anna, tank = await cluster.pair()
    await anna.apply(HOOK + 'also = ["message.received", "task.*"]')
    await tank.send("alder", "All is\nwell")
    await anna.emit("other")
    await tank.task.offer("alder", "Look", domain="eyes")
    await settle(5)
    assert phone.texts == ["message.received birch 'All is\\nwell'", "task.offered birch 'Look'"]


async def test_ntfy_gets_text_title_and_token_and_no_error_shows_the_topic(nursery):
    config = '[alerts]\nntfy = { secret = "NTFY" }\ntoken = { secret = "TOKEN" }'
    bed = await Cluster(nursery).holon("Gewächshaus", config=config)
    with WebServer() as server:
        await bed.secret.set("TOKEN", "tk_1")
        await bed.secret.set("NTFY", server.serve("/private", status=403))
        with pytest.raises(HolonError, match="status 403") as caught:
            await bed.test_alerts()
        assert "private" not in str(caught.value)
        for status, advice in ((429, "250 a day"), (502, "trouble of its own"), (301, "redirects")):
            server.serve("/private", status=status)
            with pytest.raises(HolonError, match=advice):
                await bed.test_alerts()
        del server.requests[1:]
        server.serve("/private")
        await alert(bed, "Zu heiß")
        with trio.fail_after(60):
            while len(server.requests) < 2:
                await trio.sleep(0.05)
    request = server.requests[1]
    assert (request.path, request.body.decode()) == ("/private?title=Gew%C3%A4chshaus", "Zu heiß")
    assert request.headers["authorization"] == "Bearer tk_1"


@pytest.mark.parametrize(
    "line", ['ntfy = "my-topic"', 'ntfy = "https://a:b@x/y"', "ntfy = 1", 'also = ["*"]']
)
async def test_a_bad_setting_is_refused_in_one_line(cluster, line):
    with pytest.raises(HolonError, match=r"^holon.toml:2: alerts.[^\n]*$"):
        await cluster.holon("tank", config=f"[alerts]\n{line}")


async def test_doctor_names_a_mistyped_secret_address_before_any_alert_needs_it(cluster):
    tank = await cluster.holon("tank", config='alerts.ntfy = { secret = "NTFY" }')
    await tank.secret.set("NTFY", "my-topic")
    (found,) = [each for each in (await tank.machine.node.doctor()).findings if "alerts" in each.text]
    assert found.level == "problem" and "whole address" in found.text and "my-topic" not in found.text
