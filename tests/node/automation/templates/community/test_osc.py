"""The OSC plugin and the installation template, against liblo's oscsend and oscdump."""

import socket
import struct
import subprocess
from functools import partial

import pytest
import trio

from tests.needs import need_program
from tests.node.automation.sandbox.guests import data_of, error, recorded, until, value
from tests.node.automation.sandbox.servers import free_port
from tests.node.automation.templates.community.test_community import made


def datagram(port, data):
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        sender.sendto(data, ("127.0.0.1", port))


async def oscsend(port, *words):
    await trio.run_process([need_program("oscsend"), "127.0.0.1", str(port), *words])


async def packet(*words):
    return (await trio.run_process([need_program("oscsend"), "-", *words], capture_stdout=True)).stdout


def bundle(*parts, tag=1):
    return b"#bundle\0" + struct.pack(">Q", tag) + b"".join(struct.pack(">i", len(e)) + e for e in parts)


class Dump:
    def __init__(self, port, process):
        self.port, self.output, self.unread = port, process.stdout, b""

    async def line(self, address):
        with trio.fail_after(60):
            while True:
                while b"\n" not in self.unread:
                    self.unread += await self.output.receive_some()
                line, self.unread = self.unread.split(b"\n", 1)
                self.tag, found, *rest = line.decode().split(" ", 2)
                if found == address:
                    return "".join(rest)


@pytest.fixture
async def dump(nursery):
    port = free_port(socket.SOCK_DGRAM)
    command = [need_program("oscdump"), "-L", str(port)]
    dump = Dump(port, await nursery.start(partial(trio.run_process, command, stdout=subprocess.PIPE)))
    while True:
        datagram(port, b"/up\0,\0\0\0")
        with trio.move_on_after(0.05):
            await dump.line("/up")
            return dump


async def listening(holon, record=None):
    port = free_port(socket.SOCK_DGRAM)
    await holon.plugin.add("osc", grant=["emit:osc", f"listen:127.0.0.1:{port}"])
    await value(holon, f"plugins.osc.listen({port}, record={record})")
    return port


async def test_every_type_that_liblo_sends_is_read_and_a_bad_packet_costs_nothing(live):
    port = await listening(live)
    good, deep = await packet("/inner", "s", "four"), bundle()
    for _ in range(20):
        deep = bundle(deep)
    bad = [b"abc", b"nope\0\0\0\0", b"/a\0\0,i\0\0", b"/a\0\0,b\0\0\xff\xff\xff\xfc", b"/a\0\0,x\0\0", deep]
    for each in [
        *bad,
        bundle(good, b"/abc"),
        bundle(good)[:-4],
        bundle(bundle(good), tag=(2**31 * 2 - 1) << 32),
    ]:
        datagram(port, each)
    words = ["-7", "5000000000", "0.1", "2.5", "Grüße", "sym", "x", "00904060", "nan"]
    await oscsend(port, "/all", "ihfdsScmTFNIf", *words)
    expected = [-7, 5_000_000_000, 0.1, 2.5, "Grüße", "sym", "x", 0x904060, True, False, None, None, None]
    assert (await recorded(live, "osc.message", address="/all"))["args"] == expected
    inner, _ = await data_of(live, "osc.message")
    assert (inner["args"], inner["at"]) == (["four"], 2**32 - 1 - 2_208_988_800)
    assert (await value(live, "plugins.osc.status()"))["malformed"] == 8


async def test_patterns_match_both_ways_and_a_fader_cannot_crowd_out_a_button(live):
    port = await listening(live, ["/door/a1", "/door/b2", "/fader/*"])
    fader = [b"/fader/1\0\0\0\0,i\0\0" + struct.pack(">i", n) for n in range(200)]
    datagram(port, bundle(*fader))
    sent = ["/door/[!b-z]?", "/*", "/" + "*a" * 90, "/fader/1/x", "/{wall,door}/*2"]
    for address in sent:
        await oscsend(port, address, "s", address)
    await recorded(live, "osc.message", address="/door/b2")
    heard = await data_of(live, "osc.message")
    others = [(each["address"], *each["args"]) for each in heard if each["address"] != "/fader/1"]
    assert others == [("/door/a1", sent[0]), ("/door/b2", sent[-1])]
    assert 50 <= len(heard) - 2 < 200
    assert await value(live, "plugins.osc.latest('/fader/?')") == {"/fader/1": [199]}


async def test_liblo_reads_what_it_sends(live, dump):
    await live.plugin.add("osc", grant=[f"socket:127.0.0.1:{dump.port}"])
    send = f"plugins.osc.send('127.0.0.1', {dump.port}, "
    await value(live, send + "'/a', [1, 2**40, 0.5, 'four', {'hex': '0102ff'}, True, None, 'é'])")
    assert await dump.line("/a") == 'ihfsbTNs 1 1099511627776 0.500000 "four" [3b 0x1 0x2 0xff] #T Nil "é"'
    messages = [{"address": "/b", "args": [1], "types": "f"}, {"address": "/c"}]
    await value(live, f"plugins.osc.send_bundle('127.0.0.1', {dump.port}, {messages}, at=1_000_000_000.5)")
    assert (await dump.line("/b"), dump.tag) == ("f 1.000000", "bf454880.80000000")
    await dump.line("/c")
    for call, words in [
        ("'a b')", "not an OSC address"),
        (r"'/a', ['\0'])", "NUL"),
        ("'/a', [1.5], 'i')", "type"),
    ]:
        assert words in await error(live, send + call)


async def test_the_installation_remembers_visitors_and_changes_over_time(live, dump):
    port, machine = free_port(socket.SOCK_DGRAM), live.machine
    answers = {"listen_port": port, "send_port": dump.port, "mature_visits": 2}
    work = await made(machine, "work", template="installation", answers=answers)

    async def is_listening():
        return (await value(work, "plugins.osc.status()"))["listening"]

    async def visit(*who):
        await until(is_listening)
        await oscsend(port, "/visitor/arrive", *who)
        _, name, visits, familiarity, _, _ = (await dump.line("/holon/greet")).split()
        _, energy, maturity, hue, present = (await dump.line("/holon/mood")).split()
        await oscsend(port, "/visitor/leave", *who)
        assert (await dump.line("/holon/farewell")).split()[1] == name and present == "1"
        return int(visits), float(familiarity), float(energy), float(maturity), hue

    first = await visit("s", "anna")
    assert first[:3] == (1, 0, 0.25)
    await machine.restart()
    second = await visit("s", "anna")
    assert second[:2] == (2, pytest.approx(1 / 3, abs=0.01)) and second[2] > first[2]
    machine.clock.offset_ms += 60 * 86_400_000
    later = await visit("s", "anna")
    assert later[:3] == (3, pytest.approx(0.2, abs=0.01), 0.25)
    await oscsend(port, "/visitor/arrive", "f", "0")  # a button that is let go
    stranger = await visit("f", "1")
    assert stranger[:2] == (1, 0)
    visits = (first, second, later, stranger)
    assert [each[3] for each in visits] == pytest.approx([1 / 3, 2 / 4, 3 / 5, 4 / 6], abs=1e-5)
    assert len({each[4] for each in visits[:3]}) == 3
    files = (await work.export()).files
    assert "anna" not in str(files)
    assert f"listen:127.0.0.1:{port}" in {
        e.grant for e in (await machine.node.template.plan(files=files)).grants
    }


async def test_the_installation_sends_its_mood_with_nobody_there(live, dump):
    answers = {"listen_port": free_port(socket.SOCK_DGRAM), "send_port": dump.port, "pulse": "1s"}
    await made(live.machine, "work", template="installation", answers=answers)
    assert await dump.line("/holon/mood") == "fffi 0.000000 0.000000 0.000000 0"
