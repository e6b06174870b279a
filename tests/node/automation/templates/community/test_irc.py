"""The IRC plugin: against ngircd, and against a scripted server for what ngircd does not do."""

from base64 import b64encode
from functools import partial

import pytest
import trio

from tests.node.automation.sandbox.guests import add_changed, data_of, error, recorded, value
from tests.node.automation.templates.community.chat import PASSWORD, Talker


async def connect(holon, port, changes=(), **options):
    where = f"127.0.0.1:{port}"
    grants = ["emit:irc", "emit:alerts", f"socket:{where}", f"secret:KEY@{where}"]
    await holon.secret.set("KEY", PASSWORD)
    await add_changed(holon, "irc", changes, grant=grants)
    options = {"port": port, "tls": False, "password": "KEY", **options}
    return await value(holon, f"plugins.irc.connect('127.0.0.1', 'holon', ['#Garden'], **{options})")


@pytest.fixture
async def scripted(nursery):
    accepted, talkers = trio.open_memory_channel(20)

    async def hold(stream):
        await accepted.send(Talker(stream))
        await trio.sleep_forever()

    (listener,) = await nursery.start(partial(trio.serve_tcp, hold, 0, host="127.0.0.1"))
    return listener.socket.getsockname()[1], talkers.receive


async def welcome(server):
    await server.hears("USER")
    await server.send(":s 001 holon :hi")
    await server.hears("JOIN #Garden")
    await server.send(
        ":holon!u@h JOIN #garden", ":s 353 holon = #garden :@+Ann[a] holon", ":s 366 holon #garden :."
    )


async def test_text_stays_text_both_ways_and_a_taken_nick_is_won_back(live, ngircd):
    squatter, anna = await ngircd.person("holon"), await ngircd.person("anna")
    await connect(live, ngircd.port)
    assert sorted((await recorded(live, "irc.joined", channel="#Garden"))["members"]) == ["anna", "holon"]
    await value(live, r"plugins.irc.say('#garden', 'one\r\nQUIT :bye\0\x01 two\u2028three')")
    assert (await anna.hears("PRIVMSG")).endswith(
        "holon_!~holon@127.0.0.1 PRIVMSG #garden :one QUIT :bye two three"
    )
    lines = await value(live, "plugins.irc.say('anna', '水🌱' * 100)")
    assert "".join([(await anna.hears("PRIVMSG")).partition(" :")[2] for _ in range(lines)]) == "水🌱" * 100

    await anna.send(
        b"PRIVMSG #garden :HOLON_, \x0304,01caf\xe9\x0f?", "PRIVMSG #garden :\x01ACTION waves\x01"
    )
    await recorded(live, "irc.message", nick="anna", asked="café?", addressed=True)
    await recorded(live, "irc.message", text="waves", action=True, addressed=False)
    await squatter.send("KICK #garden anna :out", "QUIT")
    await recorded(live, "irc.left", nick="anna", how="kick", reason="out")
    await recorded(live, "irc.left", nick="holon", how="quit")
    await anna.send("JOIN #garden")
    while "holon" not in (await anna.hears(" 353 ")).replace(":", " ").split():
        await trio.sleep(0.2)
        await anna.send("NAMES #garden")


async def test_no_field_can_carry_a_line_break_or_a_second_target(holon):
    await holon.plugin.add("irc")
    for bad in ("a\r\nQUIT", "a\n", "a\0", "a b", "a,b", ""):
        for call in (
            f"connect('127.0.0.1', {bad!r}, [])",
            f"connect('127.0.0.1', 'holon', [{'#' * bool(bad) + bad!r}])",
            f"say({bad!r}, 'hello')",
            f"say({'#' * bool(bad) + bad!r}, 'hello')",
        ):
            assert " a nick" in (said := await error(holon, f"plugins.irc.{call}")) or "a channel" in said
    assert "one line" in await error(
        holon, r"plugins.irc.connect('127.0.0.1', 'a', [], 1, True, 'K', 'a\0b')"
    )


async def test_a_wrong_password_or_certificate_is_an_alert_that_names_it(live, ngircd):
    await ngircd.person("anna")
    assert "certificate" in (await connect(live, ngircd.tls_port, tls=True))["problem"]
    assert "certificate" in (await recorded(live, "irc.failed"))["text"]
    await connect(live, ngircd.port, password=None)
    assert "password" in (await recorded(live, "irc.failed", 2))["text"].lower()


async def test_it_logs_in_by_sasl_and_never_goes_on_without(live, scripted):
    port, accept = scripted
    await connect(live, port, account="bot")
    server = await accept()
    for heard, answer in [
        ("CAP REQ :sasl", ":s CAP * ACK :sasl "),
        ("AUTHENTICATE PLAIN", "AUTHENTICATE +"),
        ("AUTHENTICATE " + b64encode(b"\0bot\0" + PASSWORD.encode()).decode(), ":s 903 holon :ok"),
        ("CAP END", ":s 001 holon :hi"),
        ("JOIN #Garden", ":s 474 holon #garden :You are banned"),
    ]:
        await server.hears(heard)
        await server.send(answer)
    assert "banned" in (await recorded(live, "irc.refused"))["text"]
    assert not [each for each in server.lines if each.startswith("PASS")]
    for count, answer in enumerate([":s 904 holon :failed", ":s CAP * NAK :sasl", ":s 001 holon :hi"], 1):
        await connect(live, port, account=f"bot{count}")
        await (await accept()).send(answer)
        assert ("login" if count == 1 else "no SASL") in (await recorded(live, "irc.failed", count))["text"]


async def test_it_paces_itself_answers_pings_first_and_survives_odd_lines(live, scripted):
    port, accept = scripted
    await connect(live, port, {"BURST, PACE_S = 5, 2": "BURST, PACE_S = 5, 1000"})
    await welcome(server := await accept())
    await recorded(live, "irc.joined", members=["Ann[a]"])
    odd = [
        "",
        ":",
        "@a=b",
        "KICK",
        "353",
        "366",
        "NICK",
        "PRIVMSG",
        "PART",
        b"\xff\xfe",
        ":a NOTICE holon :hi",
    ]
    await server.send(*odd, ":anna!u@h PRIVMSG holon :\x01VERSION\x01", "@time=1 :ann{A}!u@h PART #GARDEN")
    assert await server.hears() == "NOTICE anna :\x01VERSION holon-node\x01"
    await recorded(live, "irc.left", nick="ann{A}", reason="")
    await value(live, "for n in range(10): plugins.irc.say('#garden', f'line {n}')")
    await server.send(*[":anna!u@h PRIVMSG holon :\x01PING 1\x01"] * 20, "PING :a b")
    await server.hears("PONG :a b")
    assert server.lines[-4:-1] == [f"PRIVMSG #garden :line {n}" for n in range(3)]
    assert (await value(live, "plugins.irc.status()"))["waiting"] == 7
    assert not await data_of(live, "irc.message") and not await data_of(live, "plugin.failed")


async def test_what_it_is_told_to_say_while_away_waits_through_a_crash(live, scripted):
    port, accept = scripted
    await connect(live, port)
    await accept()
    await value(live, "plugins.irc.say('#garden', 'still here')")
    await live.machine.restart()
    await welcome(server := await accept())
    assert await server.hears("PRIVMSG") == "PRIVMSG #garden :still here"


async def test_a_server_that_falls_silent_is_given_up(live, scripted):
    port, accept = scripted
    await connect(live, port, {"QUIET_S = 120": "QUIET_S = 0.4", "every(seconds=30)": "every(seconds=0.1)"})
    await (await accept()).send(":s 001 holon :hi")
    await recorded(live, "irc.disconnected", text="The server does not answer.")
