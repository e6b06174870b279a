"""A plugin has what its owner gave it, at the moment of each call, and nothing of its caller's."""

import re

import pytest
import trio

from holon_node import HolonError
from holon_node.automation.sandbox.grant_syntax import parse_grant
from tests.node.automation.sandbox.guests import TALLY, add, data_of, error, value

BELL = """
@function(effect="once")
def ring() -> None: emit("rang", streams=["bells"])
@function(effect="read")
def quiet() -> int: return 0
"""


async def requested(holon, name):
    return [each.grant for each in (await holon.grants(name))[0].requested]


@pytest.mark.parametrize(
    ("typed", "spelled"),
    [
        ("http:HTTPS://Example.org:443/", "http:https://example.org"),
        ("https://example.org:8443", "http:https://example.org:8443"),
        (" files.read : /srv//a/../b/ ", "files.read:/srv/b"),
        ("socket:[::1]:7000", "socket:[::1]:7000"),
        ("command:git  log *  ...", "command:git log * ..."),
        ("secret:KEY@https://Example.org/", "secret:KEY@https://example.org"),
        ("task.offer:Water", "task.offer:water"),
    ],
)
def test_a_grant_has_one_spelling(typed, spelled):
    assert parse_grant(typed) == parse_grant(spelled) == spelled


@pytest.mark.parametrize(
    ("typed", "words"),
    [
        ("htp:x", "did you mean http?"),
        ("http", "like http:https://example.org"),
        ("http:example.org", "must start with https://"),
        ("http:https://example.org/docs", "whole origin"),
        ("http:https://*.example.org", "no wildcard"),
        ("files:reports", "whole path"),
        ("socket:example.org", "a port"),
        ("command:* x", "name the program"),
        ("command:echo 'a", "closing quotation"),
        ("secret:KEY", "where the secret may go"),
        ("saved:x", "takes no scope"),
        ("send:\x1b[2J", "cannot be shown"),
        ("files:/" + "a" * 400, "longer than"),
    ],
)
def test_a_wrong_grant_says_how_to_write_it(typed, words):
    with pytest.raises(ValueError, match=re.escape(words)):
        parse_grant(typed)


async def test_a_plugin_that_wants_more_waits_for_its_owner(holon):
    added = await add(holon, "bell", BELL + "needs('peers', why='to see who listens')")
    assert [(each.grant, each.why) for each in added.requested] == [("peers", "to see who listens")]
    for _ in range(2):
        assert "holon-node grant bell emit:bells" in await error(holon, "plugins.bell.ring()")
    assert set(await requested(holon, "bell")) == {"peers", "emit:bells"}
    assert len(await holon.history("grant.requested")) == (await holon.standing()).requests == 2

    await holon.grant("bell", ["emit"])
    await value(holon, "plugins.bell.ring()")
    with pytest.raises(HolonError, match="would still have emit:bells through emit"):
        await holon.revoke("bell", ["emit:bells"])
    await holon.revoke("bell", ["emit", "peers"])
    await add(holon, "bell", BELL + "needs('peers')")
    assert "lacks the grant" in await error(holon, "plugins.bell.ring()")
    assert await requested(holon, "bell") == ["emit:bells"]
    assert len(await holon.history("rang")) == 1


async def test_a_revocation_reaches_a_call_that_is_already_running(holon, nursery):
    body = "@function(effect='once')\ndef ring() -> None:\n emit('a'); sleep(5); emit('b')"
    await add(holon, "bell", body, grant=["emit"])

    async def revoke():
        await trio.sleep(2)
        await holon.revoke("bell", ["emit"])

    nursery.start_soon(revoke)
    assert "lacks the grant emit" in await error(holon, "plugins.bell.ring()")
    assert (await data_of(holon, "a"), await data_of(holon, "b")) == ([{}], [])


async def test_a_caller_lends_no_grant_and_borrows_no_function(holon):
    await add(holon, "bell", BELL)
    assert "bell lacks the grant" in await error(holon, "plugins.bell.ring()", may=["emit:bells"])
    await holon.grant("bell", ["emit:bells"])
    narrow = {"only": True, "may": ["plugins.bell.quiet"]}
    assert await value(holon, "plugins.bell.quiet(), plugins.list()[0].functions", **narrow) == [0, ["quiet"]]
    assert "this code lacks the grant plugins.bell.ring" in await error(
        holon, "plugins.bell.ring()", **narrow
    )
    await add(holon, "relay", "@function(effect='once')\ndef go() -> None: plugins.bell.ring()")
    assert "relay lacks the grant plugins.bell.ring" in await error(holon, "plugins.relay.go()")
    assert await data_of(holon, "rang") == []
    await holon.grant("relay", ["plugins.bell"])
    await value(holon, "plugins.relay.go()", only=True, may=["plugins.relay"])
    assert await data_of(holon, "rang") == [{}]


@pytest.mark.parametrize("call", ["saved['a'] = 1", "emit('a')", "plugins.tally.add(1)"])
async def test_a_read_function_cannot_change_anything(holon, call):
    await holon.plugin.add("tally.py", source=TALLY)
    body = f"@function(effect='read')\ndef peek() -> None: {call}"
    await add(holon, "sly", body, grant=["emit", "plugins", "saved"])
    assert 'effect="read" may not call' in await error(holon, "plugins.sly.peek()")


async def test_plugins_that_call_each_other_in_a_ring_are_told_so(holon):
    for name, other in (("a", "b"), ("b", "a")):
        await add(
            holon,
            name,
            f"@function(effect='read')\ndef f() -> int: return plugins.{other}.f()",
            grant=["plugins"],
        )
    assert "b > a > b" in await error(holon, "plugins.a.f()")


async def test_saved_is_apart_for_each_plugin_and_each_holon_and_can_be_revoked(holon):
    birch = await holon.machine.holon("birch")
    for owner, name in ((holon, "one"), (holon, "two"), (birch, "one")):
        await owner.plugin.add("tally.py", source=TALLY, name=name)
        assert await value(owner, f"plugins.{name}.add(1), len(saved)") == [1, 0]
    await holon.revoke("one", ["saved"])
    await holon.plugin.add("one.py", source=TALLY + "# again")
    assert "lacks the grant saved" in await error(holon, "plugins.one.add(1)")
    with pytest.raises(HolonError, match="lacks the grant saved"):
        await holon.plugin.add("one.py", source=TALLY + "total = saved.get('total')")


async def test_two_plugins_that_call_each_other_at_the_same_time_do_not_hang(holon):
    for name, other in (("a", "b"), ("b", "a")):
        body = f"""
        @function(effect="read")
        def ask() -> int:
            sleep(1)
            return plugins.{other}.answer()
        @function(effect="read")
        def answer() -> int: return 42
        """
        await add(holon, name, body, grant=["plugins"])
    outcomes = []

    async def ask(name):
        outcomes.append(await holon.plugin.call(name, "ask"))

    async with trio.open_nursery() as nursery:
        nursery.start_soon(ask, "a")
        nursery.start_soon(ask, "b")
    assert "wait for each other" in outcomes[0].error.message
    assert outcomes[1].value == 42
