"""The community template, in a channel of a real ngircd."""

from datetime import UTC, datetime, timedelta

import pytest

from holon_node.core.errors import HolonError
from tests.kit.cluster import Resident
from tests.kit.models import all_of, run_code
from tests.node.automation.sandbox.guests import add_changed, data_of, recorded, value
from tests.node.automation.templates.community.chat import PASSWORD


def feed(status="CONFIRMED"):
    start = datetime.now(UTC).replace(second=0) + timedelta(minutes=30)
    event = f"UID:1\nDTSTART:{start:%Y%m%dT%H%M%SZ}\nSUMMARY:Seed swap\\nQUIT\nLOCATION:Shed\nSTATUS:{status}"
    return f"BEGIN:VCALENDAR\nBEGIN:VEVENT\n{event}\nEND:VEVENT\nEND:VCALENDAR\n".encode()


async def made(machine, name, **how):
    created = await machine.node.template.new(name, **how)
    return Resident(machine, name, created.id)


async def community(live, ngircd, **more):
    answers = {"server": "127.0.0.1", "port": ngircd.tls_port, "ca": ngircd.ca, "password": PASSWORD}
    answers |= {"channel": "#garden", "timezone": "Europe/Berlin", **more}
    bot = await made(live.machine, "bot", template="community", answers=answers)
    await recorded(bot, "irc.joined")
    return bot


async def unpaced(bot):
    await add_changed(bot, "irc", {"= 5, 2": "= 5, 0"})
    await recorded(bot, "irc.joined", 2)


@pytest.mark.slow
async def test_it_welcomes_remembers_announces_and_answers_across_restarts(live, ngircd, web):
    anna = await ngircd.person("anna")
    bot = await community(live, ngircd, calendar=web.serve("/private-1234/a.ics", feed()))
    assert (await anna.hears("Coming up")).endswith(": Seed swap QUIT (Shed)")
    await unpaced(bot)
    ben = await ngircd.person("ben")
    await anna.hears("ben: Welcome")
    assert await anna.asks("seen Ben?") == "anna: Ben is here."
    assert await anna.asks("remember the shed key is under the Pot") == "anna: Noted."
    await ben.send("QUIT")
    await recorded(bot, "irc.left", nick="ben")
    assert "I will tell ben" in await anna.asks("tell ben bring beans")

    ngircd.kill()
    await recorded(bot, "irc.disconnected")
    ngircd.start()
    anna = await ngircd.person("anna")
    await recorded(bot, "irc.joined", 3)
    url = web.serve("/private-1234/a.ics", feed("CANCELLED"))
    await value(bot, f"plugins.calendar.follow({url!r}, 'Europe/Berlin')")
    await anna.hears("No longer")

    await live.machine.restart()
    await recorded(bot, "irc.joined", 4)
    assert await anna.asks("What is the shed key?") == "anna: the shed key is under the Pot (from anna)"
    assert "under the Pot" in await anna.asks("where do we keep that key to the shed")
    assert "I last saw ben" in await anna.asks("seen ben")
    await ngircd.person("ben")
    assert (await anna.hears("PRIVMSG")).endswith("ago: bring beans")
    assert "With a model" in await anna.asks("how deep do leeks go?")
    assert "can do without" in (said := str(await live.machine.node.doctor())) and "will fail" not in said
    assert "I forgot" in await anna.asks("forget me")
    assert await value(bot, "plugins.memory.search()") == []
    await anna.send(*["PRIVMSG #garden :holon: help"] * 12, "NICK ann", "PRIVMSG #garden :holon: next")
    await anna.hears("ann: I know of nothing")
    assert sum("anna: Try:" in each for each in anna.lines) == 10  # or two bots would never stop
    assert len(await data_of(bot, "calendar.soon")) == 1
    assert {each["kind"] for each in await data_of(bot, "run.failed")} <= {"interrupted"}  # by the crash
    assert not await data_of(bot, "plugin.failed")


async def test_with_a_model_it_answers_freely_and_the_model_can_change_nothing(live, ngircd):
    anna = await ngircd.person("anna")
    script = live.machine.models.script(run_code("plugins.memory.forget(1)"), "Six inches.\r\nPART #garden")
    await community(live, ngircd, model_url="http://scripted.invalid", model="m")
    assert await anna.asks("how deep do leeks go?") == "anna: Six inches. PART #garden"
    assert "how deep do leeks go?" in all_of(script.requests[0])
    assert "lacks the grant" in script.results[0]["error"]


async def test_its_export_holds_nothing_private_and_its_grants_follow_the_new_feed(cluster):
    node = (await cluster.machine()).node
    answers = {
        "server": "127.0.0.1",
        "port": 1,
        "channel": "#garden",
        "timezone": "UTC",
        "password": PASSWORD,
    }
    answers["calendar"] = "webcal://127.0.0.1:1/private-1234/a.ics"
    plan = await node.template.plan("community", answers=answers)
    with pytest.raises(HolonError, match="channel: it must start with #"):
        await node.template.plan("community", answers=answers | {"channel": "garden"})
    asked = {each.grant for each in plan.grants}
    assert {"socket:127.0.0.1:1", "secret:IRC_PASSWORD@127.0.0.1:1", "http:https://127.0.0.1:1"} < asked
    await node.template.new("bot", template="community", answers=answers)
    files = (await node.holon("bot").export()).files
    assert not [each for each in files.values() if PASSWORD in each or "private-1234" in each]
    again = await node.template.plan(files=files, answers={"url": "http://127.0.0.1:2/b.ics"})
    assert {each.grant for each in again.grants} - asked == {"http:http://127.0.0.1:2", "saved", "timers"}
