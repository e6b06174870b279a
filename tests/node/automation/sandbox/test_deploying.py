"""Adding, replacing, rolling back and removing plugins on a running node."""

import hashlib
import re
from base64 import b64encode

import pytest
import trio

from holon_node import HolonError
from tests.kit.cluster import settle
from tests.node.automation.sandbox.guests import TALLY, add, data_of, error, value


def version(number):
    return TALLY + f'\n@function(effect="once")\ndef count() -> list[int]:\n    return [{number}, add(1)]\n'


def sha256(source):
    return hashlib.sha256(source.encode()).hexdigest()


@pytest.mark.slow
async def test_a_plugin_is_replaced_under_a_thousand_concurrent_calls_and_none_is_lost(live):
    await live.plugin.add("tally.py", source=version(1))
    answers, midway = [], trio.Event()

    async def caller():
        for _ in range(2):
            outcome = await live.plugin.call("tally", "count")
            assert outcome.error is None
            answers.append(outcome.value)
            if len(answers) == 100:
                midway.set()

    async with trio.open_nursery() as nursery:
        for _ in range(1000):
            nursery.start_soon(caller)
        await midway.wait()
        await live.plugin.add("tally.py", source=version(2))
    versions, totals = zip(*sorted(answers, key=lambda each: each[1]), strict=True)
    assert list(totals) == list(range(1, 2001))
    assert list(versions) == sorted(versions)
    assert set(versions) == {1, 2}


async def test_each_change_is_recorded_with_its_hash_and_saved_outlasts_them_all(holon):
    for number in (1, 2, 2):
        added = await holon.plugin.add("tally.py", source=version(number))
    assert added.change == "unchanged"
    assert await value(holon, "plugins.tally.count()") == [2, 1]
    await holon.machine.restart()
    assert (await holon.plugin.rollback("tally")).sha256 == sha256(version(1))
    assert await value(holon, "plugins.tally.count()") == [1, 2]
    with pytest.raises(HolonError, match="no earlier version"):
        await holon.plugin.rollback("tally")
    await holon.grant("tally", ["peers"])
    assert (await holon.plugin.remove("tally")).saved_keys == 1
    assert "no plugin called 'tally'" in await error(holon, "plugins.tally.count()")
    assert [(each.type, each.data["sha256"]) for each in await holon.history("plugin.*")] == [
        ("plugin.added", sha256(version(1))),
        ("plugin.replaced", sha256(version(2))),
        ("plugin.rolled_back", sha256(version(1))),
        ("plugin.removed", sha256(version(1))),
    ]
    assert (await holon.plugin.add("tally.py", source=TALLY)).granted == ("saved",)
    assert await value(holon, "plugins.tally.add(0)") == 2
    await holon.plugin.remove("tally", forget=True)
    await holon.plugin.add("tally.py", source=TALLY)
    assert await value(holon, "plugins.tally.add(0)") == 0


async def test_five_versions_are_kept(holon):
    for number in range(7):
        added = await holon.plugin.add("tally.py", source=version(number))
    assert [each.sha256 for each in added.versions] == [sha256(version(n)) for n in (6, 5, 4, 3, 2)]
    assert len(holon.machine.store.contents()["plugin_contents"]) == 5


COUNTER = (
    "from holon import *\nn = 0\n@function(effect='once')\ndef bump() -> int:\n global n; n += 1; return n\n"
)


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"source": COUNTER + "def (:"}, 'File "counter.py", line 6'),
        ({"source": COUNTER + "1 / 0"}, "ZeroDivisionError"),
        ({"source": COUNTER + "while True: pass"}, "of CPU"),
        ({"source": COUNTER + "sleep(99)"}, "time limit"),
        ({"source": COUNTER + "saved['a'] = 1"}, "while a plugin loads"),
        ({"source": COUNTER + "needs('internet')"}, "'internet' is not a grant"),
        ({"source": COUNTER + "@on_start\ndef begin(): raise ValueError('no')"}, "ValueError: no"),
        (
            {"file": "counter.wasm", "base64": b64encode(b"\0asm\r\0\1\0junk").decode()},
            "not a valid WebAssembly",
        ),
    ],
)
async def test_a_bad_version_leaves_the_old_instance_serving(holon, given, words):
    await holon.apply('[sandbox]\ncpu = "1s"')
    await holon.plugin.add("counter.py", source=COUNTER)
    assert await value(holon, "plugins.counter.bump()") == 1
    with pytest.raises(HolonError, match=re.escape(words)) as raised:
        await holon.plugin.add(**{"file": "counter.py", **given})
    assert "goes on serving" in raised.value.fix
    assert await value(holon, "plugins.counter.bump()") == 2
    assert len(await holon.history("plugin.*")) == 1


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"file": "tally.txt", "source": TALLY}, "Give a .py or a .wasm file"),
        ({"file": "2nd.py", "source": TALLY}, "give --name"),
        ({"file": "list.py", "source": TALLY}, "reserved"),
        ({"file": "tally.py", "base64": "?"}, "not Base64"),
        ({"file": "memry"}, "one of: .*fetcher, .*memory"),
        ({"file": "http://127.0.0.1:1/tally.py"}, "pinned by its hash"),
    ],
)
async def test_what_is_not_a_plugin_is_refused_in_words(holon, given, words):
    with pytest.raises(HolonError, match=words):
        await holon.plugin.add(**given)
    assert await holon.plugin.list() == []


async def test_a_replacement_ends_the_old_versions_watching(holon):
    for mark in ("old", "new"):
        body = f"@every(seconds=10)\ndef look(): emit('seen', dict(by={mark!r}))"
        await add(holon, "eye", body, grant=["emit"])
        await settle(15)
    await holon.plugin.remove("eye")
    await settle(60)
    assert [each["by"] for each in await data_of(holon, "seen")] == ["old", "old", "new", "new"]


async def test_a_plugin_comes_from_a_granted_url_only_with_its_hash(live, web):
    url = web.serve("/tally.py", TALLY.encode()) + "?token=private"
    with pytest.raises(HolonError, match=f"holon-node grant installer {web.grant}"):
        await live.plugin.add(url, sha256=sha256(TALLY))
    assert web.requests == []
    assert [each.grant for each in (await live.grants())[0].requested] == [web.grant]
    await live.grant("installer", [web.grant])
    with pytest.raises(HolonError, match="not the one that was given"):
        await live.plugin.add(url, sha256=sha256("another"))
    assert await live.plugin.list() == []
    await live.plugin.add(url, sha256=sha256(TALLY).upper())
    assert await value(live, "plugins.tally.add(2)") == 2
    assert (await data_of(live, "plugin.added"))[0]["origin"] == f"{web.origin}/tally.py"


async def test_a_new_version_may_begin_to_use_timers_and_saved_at_its_start(holon):
    await holon.plugin.add("counter.py", source=COUNTER)
    handlers = "@on_start\ndef begin(): timers.set('t', 5)\n@on_timer\ndef due(name): saved[name] = 1"
    await holon.plugin.add("counter.py", source=COUNTER + handlers)
    await settle(10)
    shown = await holon.plugin.show("counter")
    assert (shown.state, shown.saved_keys, shown.requested) == ("running", 1, ())
