"""Modbus on mock time: bad answers, dead devices and the order on a shared line."""

import random
from itertools import count

import pytest
import trio

from holon_node.api.offline import check_config
from holon_node.assembly.lifetime import running
from tests.kit.cluster import settle
from tests.kit.equipment import Equipment
from tests.kit.modbus import Bus, Device, with_crc
from tests.node.devices.setups import alerts, data, refused

PORT, GATEWAY = "/dev/ttyUSB0", "192.0.2.50"
TIMEOUT_S = 0.5
ON, OFF = 0xFF00, 0


def table(kind, name, keys, place=PORT):
    return f'[{kind}.{name}]\nmodbus = "{place}"\nanswer_within = "500ms"\n{keys}\n'


def probe(name="soil", address=0, more="", place=PORT):
    return table("sensors", name, f"device_id = 2\nholding_register = {address}\n{more}", place)


def relay(name="valve", keys="coil = 0", place=PORT):
    return table("outputs", name, keys, place)


async def wired(cluster, config, *, is_rtu=True):
    """Device 1 is a relay board, and device 2 a probe."""
    bus = Bus(cluster.nursery, {1: Device(), 2: Device(r0=100, r1=200, r2=300)}, is_rtu)
    machine = await cluster.machine()
    machine.hardware.streams.update({PORT: bus.open, (GATEWAY, 502): bus.open})
    holon = await machine.holon("bed", config=config)
    if "[outputs" in config:
        await holon.arm()
    await settle(2)
    return holon, bus


async def next_request(bus, device_id):
    seen = len(bus.log)
    while not any(each.device_id == device_id for each in bus.log[seen:]):
        await settle(0.01)


def first(times, then, otherwise):
    calls = count()
    return lambda given: then(given) if next(calls) < times else otherwise(given)


BAD_ANSWERS = {
    "silence": ("alters_frame", lambda frame: b"", "does not answer"),
    "cut short": ("alters_frame", lambda frame: frame[:-1], "cut short"),
    "exception": ("alters_pdu", lambda pdu: bytes([pdu[0] | 0x80, 4]), "exception 4 (it has failed)"),
    "busy": ("alters_pdu", lambda pdu: bytes([pdu[0] | 0x80, 6]), "exception 6 (it is busy)"),
    "no data": ("alters_pdu", lambda pdu: bytes([pdu[0], 0]), "does not match"),
    "too much data": ("alters_pdu", lambda pdu: bytes([pdu[0], 4, 0, 0, 0, 0]), "does not match"),
    "other function": ("alters_pdu", lambda pdu: bytes([pdu[0] + 1]) + pdu[1:], "does not match"),
}
BAD_RTU_ANSWERS = {
    "bad CRC": ("alters_frame", lambda frame: frame[:-1] + bytes([frame[-1] ^ 1]), "bad CRC"),
    "other device": ("alters_frame", lambda frame: with_crc(b"\x09" + frame[1:-2]), "does not match"),
    "noise": ("alters_frame", lambda frame: b"\xfe" * 2000, "check `baud`"),
}
BAD_TCP_ANSWERS = {
    "other transaction": ("alters_frame", lambda frame: b"\xee\xee" + frame[2:], "does not match"),
    "other device": ("alters_frame", lambda frame: frame[:6] + b"\x09" + frame[7:], "does not match"),
    "a web server": ("alters_frame", lambda frame: b"HTTP/1.1 400 Bad Request\r\n\r\n", "does not match"),
}


@pytest.mark.parametrize("is_rtu", [True, False], ids=["rtu", "tcp"])
async def test_a_bad_answer_is_a_fault_of_that_one_device_with_its_cause(cluster, is_rtu):
    place = PORT if is_rtu else GATEWAY
    config = probe(more='every = "5s"', place=place) + relay(place=place)
    holon, bus = await wired(cluster, config, is_rtu=is_rtu)
    for hook, alter, cause in (BAD_ANSWERS | (BAD_RTU_ANSWERS if is_rtu else BAD_TCP_ANSWERS)).values():
        for device_id in (1, 2):
            setattr(bus.devices[device_id], hook, alter)
            await settle(8)
            soil, valve = await holon.sensors.status("soil"), await holon.outputs.status("valve")
            assert (soil.value, valve.confirmed) == ((100, "unknown") if device_id == 1 else (None, "off"))
            assert cause in (valve.problem if device_id == 1 else soil.fault)
            setattr(bus.devices[device_id], hook, lambda given: given)
    await settle(60)
    assert set(await data(holon, "sensor.reading", "value")) == {100}


async def test_doctor_does_not_send_the_owner_to_a_scan_that_cannot_find_the_probe(cluster):
    holon, _ = await wired(cluster, table("sensors", "soil", "device_id = 7\ncoil = 0"))
    findings = (await holon.machine.node.doctor()).findings
    (finding,) = (each for each in findings if each.level == "problem")
    assert "device 7 does not answer" in finding.text and "data sheet" in finding.fix


async def test_one_lost_answer_and_stray_bytes_are_no_fault(cluster):
    holon, bus = await wired(cluster, probe())
    bus.devices[2].values[0] = 101
    bus.devices[2].alters_frame = first(1, lambda frame: b"", lambda frame: b"\0\x02" + frame + b"\xff")
    await settle(32)
    assert (await holon.sensors.status("soil")).value == 101
    assert await alerts(holon) == []


THREE_PROBES = "".join(probe(f"s{each}", each, 'every = "2s"') for each in range(3))


async def assert_no_mixup(holon):
    await settle(90)
    readings = {(each.data["sensor"], each.data["value"]) for each in await holon.history("sensor.reading")}
    assert readings == {("s0", 100), ("s1", 200), ("s2", 300)}
    assert [each.value for each in await holon.sensors.list()] == [100, 200, 300]


async def test_a_late_answer_is_never_taken_for_that_of_another_register(cluster):
    holon, bus = await wired(cluster, THREE_PROBES)
    for late_s in (0.51, 0.7, 1.05, 1.1, 1.6, 2.2, 3.3, 7.1, 19):
        bus.devices[2].delay_s = first(1, lambda asked, late_s=late_s: late_s, lambda asked: 0.04)
        await settle(late_s + 10)
    await assert_no_mixup(holon)


@pytest.mark.parametrize("seed", range(3))
async def test_nor_does_a_device_that_is_slow_and_loses_answers_at_random_cause_a_mixup(cluster, seed):
    holon, bus = await wired(cluster, THREE_PROBES)
    chance, device = random.Random(seed), bus.devices[2]
    device.delay_s = lambda asked: chance.choice([0.01] * 6 + [0.1, 0.3, 0.45, 0.6, 0.9, 1.7])
    device.alters_frame = lambda frame: b"" if chance.random() < 0.05 else frame
    await settle(300)
    device.delay_s, device.alters_frame = lambda asked: 0.01, lambda frame: frame
    await assert_no_mixup(holon)


async def test_a_late_answer_about_another_relay_confirms_nothing(cluster):
    holon, bus = await wired(cluster, relay(keys='coil = 0\nevery = "1s"') + relay("idle", "coil = 1"))
    board = bus.devices[1]
    await holon.outputs.on("valve", "5m")
    board.stores = lambda value: None
    board.delay_s = lambda asked: 0.6 if asked.address == 1 else 0.01
    await holon.outputs.off("valve")
    for _ in range(300):
        assert (await holon.outputs.status("valve")).confirmed != "off"
        await settle(0.1)


async def test_the_extra_reads_end_once_the_device_has_caught_up(cluster):
    _, bus = await wired(cluster, THREE_PROBES)
    bus.devices[2].alters_frame = first(1, lambda frame: b"", lambda frame: frame)
    await settle(5)
    bus.log.clear()
    await settle(10)
    assert len(bus.log) == 15


async def test_an_echo_is_no_confirmation(cluster):
    holon, bus = await wired(cluster, relay())
    await holon.outputs.on("valve", "5m")
    bus.devices[1].stores = lambda value: None
    status = await holon.outputs.off("valve")
    assert (status.evidence, status.confirmed, status.settled) == ("echoed", "on", False)
    bus.devices[1].stores = lambda value: value
    await settle(5)
    assert (await holon.outputs.status("valve")).evidence == "confirmed"
    assert await alerts(holon) == ["output.unconfirmed", "output.confirmed"]


async def test_a_refused_write_fails_the_lease_with_the_exception(cluster):
    holon, bus = await wired(cluster, relay())
    bus.devices[1].stores = lambda value: None
    bus.devices[1].alters_pdu = lambda pdu: b"\x85\x03" if pdu[0] == 5 else pdu
    with refused("exception 3 .it does not take that value"):
        await holon.outputs.on("valve", "5m")


async def test_a_register_may_read_back_other_values_than_were_written(cluster):
    keys = "holding_register = 1\nwrite_on = 0x0100\nwrite_off = 0x0200\nread_on = 1\nread_off = 0"
    holon, bus = await wired(cluster, relay(keys=keys))
    status = await holon.outputs.status("valve")
    assert status.confirmed == "unknown"
    bus.devices[1].stores = {0x0100: 1, 0x0200: 0}.get
    await settle(5)
    assert (await holon.outputs.on("valve", 3)).confirmed == "on"
    await settle(4)
    assert (await holon.outputs.status("valve")).confirmed == "off"


async def test_a_dead_probe_delays_an_off_by_one_timeout_at_most(cluster):
    probes = "".join(probe(f"s{each}", each, 'every = "1s"') for each in range(20))
    holon, bus = await wired(cluster, relay())
    await holon.machine.holon("probes", config=probes)
    bus.devices[2].is_dead = True
    for wait_s in (0.01, 0.13, 0.37, 0.49, 30):
        await holon.outputs.on("valve", "5m")
        await next_request(bus, 2)
        await settle(wait_s)
        asked_at = trio.current_time()
        assert (await holon.outputs.off("valve")).confirmed == "off"
        assert bus.writes(1)[-1].value == OFF
        assert trio.current_time() - asked_at < TIMEOUT_S + 0.1
    assert await alerts(holon) == []


async def test_a_dead_board_neither_blocks_the_line_nor_piles_up_requests(cluster):
    dead = "".join(relay(f"r{each}", f"device_id = 3\ncoil = {each}") for each in range(8))
    holon, bus = await wired(cluster, relay() + probe(more='every = "5s"\nstale_after = "20s"') + dead)
    await settle(120)
    await holon.outputs.on("valve", 5)
    await settle(10)
    on, off = bus.writes(1)[-2:]
    assert (on.value, off.value) == (ON, OFF) and off.at - on.at < 5 + TIMEOUT_S + 0.1
    assert "sensor.fault" not in await alerts(holon)
    assert set(await data(holon, "output.unconfirmed", "output")) == {f"r{each}" for each in range(8)}
    with refused("device 3 does not answer"):
        await holon.outputs.on("r0", 5)
    bus.devices[3] = Device(r4=1)
    await settle(20)
    assert {each.confirmed for each in await holon.outputs.list()} == {"off"}
    bus.log.clear()
    await settle(5)
    assert len(bus.log) <= 10


async def behind_a_dead_probe(cluster):
    holon, bus = await wired(cluster, relay() + probe())
    bus.devices[2].is_dead = True
    await next_request(bus, 2)
    await settle(0.1)
    return holon, bus


async def test_a_queued_on_is_not_written_after_a_later_off(cluster):
    holon, bus = await behind_a_dead_probe(cluster)

    async def switch_on():
        with refused("stopped first"):
            await holon.outputs.on("valve", "5m")

    async with trio.open_nursery() as nursery:
        nursery.start_soon(switch_on)
        await settle(0.2)
        await holon.outputs.off("valve")
    await settle(10)
    assert {each.value for each in bus.writes(1)} == {OFF}


async def test_a_queued_on_is_not_written_after_its_lease_even_if_the_guard_has_not_woken(cluster):
    holon, bus = await behind_a_dead_probe(cluster)

    async def sleep_through_the_lease():
        await settle(0.2)
        holon.machine.clock.slept_ms += 60_000

    cluster.nursery.start_soon(sleep_through_the_lease)
    with refused("may never have been on"):
        await holon.outputs.on("valve", 30)
    await settle(10)
    assert {each.value for each in bus.writes(1)} == {OFF}


async def test_a_connection_that_may_hold_an_on_or_has_fallen_silent_is_replaced(cluster):
    holon, bus = await wired(cluster, relay(place=GATEWAY), is_rtu=False)
    bus.devices[1].alters_frame = first(1, lambda frame: b"", lambda frame: frame)
    assert (await holon.outputs.on("valve", 5)).confirmed == "on"
    await settle(60)
    assert bus.openings == 2
    bus.devices[1].is_dead = True
    await settle(22)
    assert bus.openings == 3


async def test_the_line_goes_on_when_the_holon_that_opened_it_leaves(cluster):
    opener, bus = await wired(cluster, probe())
    shed = await opener.machine.holon("shed", config=relay())
    await shed.arm()
    await shed.outputs.on("valve", 60)
    bus.devices[2].is_dead = True
    await next_request(bus, 2)
    await opener.apply("")
    await settle(60)
    assert (await shed.outputs.status("valve")).confirmed == "off" and bus.openings == 1
    await shed.apply("")
    await settle(2)
    assert bus.stream is None


async def test_devices_on_one_line_may_differ_in_baud_rate(cluster):
    holon, bus = await wired(cluster, relay() + probe(more="baud = 4800"))
    bus.bauds = {1: 9600, 2: 4800}
    bus.devices[2].values[0] = 101
    await holon.outputs.on("valve", 60)
    await settle(65)
    assert (await holon.sensors.status("soil")).value == 101
    assert not bus.devices[1].values[0] and await alerts(holon) == []


async def test_arm_says_that_a_crash_leaves_it_on_and_make_safe_ends_that(cluster):
    holon, bus = await wired(cluster, relay())
    assert "If this node dies" in (await holon.arm()).warnings[0]
    await holon.outputs.on("valve", 60)
    machine = holon.machine
    await machine.crash()
    assert bus.devices[1].values[0]
    stopped = machine.assemble(None, Equipment(cluster.broker, machine.hardware))
    async with running(stopped) as machine.runtime:
        (safety,) = await machine.node.make_safe()
    assert safety.safe == ("valve",) and not bus.devices[1].values[0]


async def test_a_gateway_is_reserved_and_a_relay_has_one_guard(cluster):
    holon, _ = await wired(cluster, relay(place=GATEWAY), is_rtu=False)
    group = f'[groups.g]\non = "x"\nmay = ["http:http://{GATEWAY}"]\ntracks = [{{ name = "t", code = "1" }}]'
    with refused("the Modbus gateway of bed"):
        await holon.apply(relay(place=GATEWAY) + group)
    with refused("already guards as valve"):
        await holon.machine.holon("other", config=relay(keys='coil = "0x0"', place=f"{GATEWAY}:502"))


async def test_the_review_of_a_template_shows_a_sensor_that_names_a_host(cluster):
    config = probe(place=GATEWAY) + '[sensors.air]\ntopic = "air"'
    files = {"holon.toml": config, "template.toml": 'summary = "A bed."'}
    (opening,) = (await (await cluster.machine()).node.template.plan(files=files)).openings
    assert opening.startswith(f'sensors.soil = {{ modbus = "{GATEWAY}"')


async def test_an_address_that_only_looks_like_a_data_sheets_number_can_be_given(cluster):
    holon, bus = await wired(cluster, probe(address='"0x9C41"'))
    await holon.machine.restart()
    await settle(2)
    assert [each.address for each in bus.log] == [40001, 40001]


@pytest.mark.parametrize(
    ("text", "error"),
    [
        (probe(address=40019), 'so write 18. If the address really is 40019, write "0x9C53"'),
        (probe(address=400001), "so write 0"),
        (table("sensors", "s", "input_register = 30002"), "so write 1"),
        (probe(address='"0012"'), "or hexadecimal like"),
        (probe(address=-1), "from 0 to 65535"),
        (probe(address="true"), "from 0 to 65535"),
        (probe(address=65535, more='type = "float32"'), "takes two registers"),
        (probe(more="coil = 1"), "exactly one of holding_register"),
        (probe(more='word_order = "CDAB"'), "only with a `type`"),
        (probe(more="baud = 9600", place=GATEWAY), "on the gateway itself"),
        (probe(place="tcp://gateway"), "give a host"),
        (probe(place="gateway:70000"), "give a host"),
        (table("sensors", "s", 'coil = 1\ntype = "int32"'), "always 0 or 1"),
        (relay(keys=""), "exactly one of coil"),
        (relay(keys="coil = 0\ndevice_id = 0"), "every device"),
        (relay(keys="coil = 0\nwrite_on = 2"), "only with holding_register"),
        (relay(keys="holding_register = 0\nread_on = 0"), "must differ"),
        (relay(keys="coil = 0\nposition = true"), "two relays"),
        (relay() + relay("again"), "the same device"),
    ],
)
def test_a_mistake_is_named_with_its_fix(text, error):
    with refused(error):
        check_config(text, "holon.toml")
