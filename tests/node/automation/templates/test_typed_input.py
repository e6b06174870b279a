"""Values as people type them reach the node as they were meant: in answers, holon.toml and commands."""

import textwrap
import tomllib

import pytest

from holon_node import HolonError
from holon_node.automation.templates.plans import draft
from holon_node.automation.templates.questions import Question
from holon_node.core.config import CONFIGS
from holon_node.core.steps import Scope
from tests.kit.cluster import settle
from tests.kit.relays import Tasmota

BED = {"soil": "zigbee2mqtt=bed1 field=soil_moisture", "valve": "tasmota=valve1"}
VENTS = {"air": "topic=air", "vent": "tasmota=fan", "timezone": "Europe/Berlin"}


def values_of(holon):
    runtime = holon.machine.runtime
    return Scope(runtime, runtime.view, holon.id).get(CONFIGS).values


async def test_an_answer_means_the_same_however_it_is_typed(cluster):
    runtime = (await cluster.machine()).runtime

    def made(template, answers):
        drafted = draft(runtime, template, answers=answers)
        return drafted.parsed.values, drafted.secrets

    for template, needed, spellings in (
        (
            "irrigation",
            BED,
            {
                "dry_below": ("35 %", 35),
                "max_on": ("7,5m", "7m30s"),
                "seconds": ("2 min", 120),
                "flow": ("300 l/h", 5),
                "latitude": ("52,520", 52.52),
                "longitude": ("13,405° W", -13.405),
                "valve": ("tasmota=cmnd/valve1/POWER", "tasmota=valve1"),
                "soil": ("topic=soil scale=0,5, offset=-1,25", "topic=soil scale=0.5 offset=-1.25"),
                "broker": ("mqtt://pi.local:1883", "pi.local"),
                "ntfy": ("ntfy.example.org/beds", "https://ntfy.example.org/beds"),
            },
        ),
        (
            "ventilation",
            VENTS,
            {
                "day": ("27 °C", 27),
                "night": ("59 °F", 15),
                "band": ("5,4 °F", 3),
                "day_from": ("6.30", "06:30"),
                "day_until": ("6:00 pm", 18),
                "timezone": ("zürich", "Europe/Zurich"),
            },
        ),
    ):
        typed, clean = ({key: both[place] for key, both in spellings.items()} for place in (0, 1))
        assert made(template, needed | typed) == made(template, needed | clean)


async def test_an_answer_that_cannot_work_is_refused(cluster):
    runtime = (await cluster.machine()).runtime
    for key, answer, problem in (
        ("night", "55", 'write "55 °F"'),
        ("ntfy", "my-greenhouse", "whole address"),
        ("timezone", "GMT+1", "Europe/Berlin.*Etc/GMT-1"),
        ("broker", "pi.local:8883", "port = 8883, but `port` says 1883"),
        ("vent", "tasmota=cmnd/fan/POWER2 relay=1", "says 2"),
    ):
        with pytest.raises(HolonError, match=problem):
            draft(runtime, "ventilation", answers=VENTS | {key: answer})


def test_a_question_of_an_older_template_takes_the_unit_that_it_names():
    assert Question(ask="Open above, in °C", type="number").read("77 °F") == 25


async def test_a_whole_topic_stands_for_its_device(cluster):
    bed = await cluster.holon("bed")
    for table, typed, meant in (
        ("outputs", 'tasmota = "stat/v/POWER2"', 'tasmota = "v"\nrelay = 2'),
        ("outputs", 'tasmota = "v/cmnd/Power"', 'tasmota = "v"\nfull_topic = "%topic%/%prefix%/"'),
        ("sensors", 'tasmota = "tele/house/air/SENSOR"\nfield = "a"', 'tasmota = "house/air"\nfield = "a"'),
        ("outputs", 'zigbee2mqtt = "zigbee2mqtt/garden/v/set"', 'zigbee2mqtt = "garden/v"'),
        ("sensors", 'zigbee2mqtt = "zigbee2mqtt/bed"\nfield = "a"', 'zigbee2mqtt = "bed"\nfield = "a"'),
        ("outputs", 'esphome = "n/switch/v/command"', 'esphome = "n/v"'),
        ("sensors", 'esphome = "n/binary_sensor/door/state"', 'esphome = "n/door"\nbinary = true'),
        ("outputs", 'shelly = "s/command/switch:1"', 'shelly = "s"\nchannel = 1'),
        ("outputs", 'tasmota = "television"', 'tasmota = "television"'),
        ("outputs", 'topic = "cmnd/v/POWER"', 'topic = "cmnd/v/POWER"'),
    ):
        await bed.apply(f"[{table}.it]\n{typed}")
        assert values_of(bed)[table]["it"] == tomllib.loads(meant)
    await bed.apply('mqtt.zigbee2mqtt = "garden"\noutputs.it.zigbee2mqtt = "garden/pump"')
    assert values_of(bed)["outputs"]["it"] == {"zigbee2mqtt": "garden/pump"}


async def test_a_relay_named_by_its_whole_topic_switches(cluster):
    relay = await cluster.plug(Tasmota("valve1"))
    bed = await cluster.holon("bed", config='outputs.valve.tasmota = "cmnd/valve1/POWER"')
    await settle()
    await bed.arm()
    await settle(5)
    await bed.outputs.on("valve", "1,5m")
    await settle(100)
    assert relay.lengths() == [pytest.approx(90, abs=0.1)]


async def test_numbers_in_a_devices_table_may_have_units(cluster):
    config = """
        sensors.air = { topic = "air", unit = "°C", offset = "-1,8 °F", range = ["32 °F", "50 °C"] }
        sensors.ph = { topic = "ph", unit = "pH", calibrate = [["2,03", "pH 4"], ["1,5", "6,86"]] }
        outputs.vent = { topic = "v", position = true, safe = "20 %", only_while.air.above = "41 °F" }
    """
    values = values_of(await cluster.holon("bed", config=config))
    air, ph, vent = values["sensors"]["air"], values["sensors"]["ph"], values["outputs"]["vent"]
    assert (air["offset"], air["range"], ph["calibrate"]) == (-1, [0, 50], [[2.03, 4], [1.5, 6.86]])
    assert (vent["safe"], vent["only_while"]) == (20, {"air": {"above": 5}})


async def test_a_value_that_toml_cannot_take_bare_is_shown_as_it_must_be_written(cluster):
    bed = await cluster.holon("bed")
    for typed, written in {"6,4": "6.4", "30 %": '"30 %"', "5m  # or so": '"5m"', "6:00": '"6:00"'}.items():
        with pytest.raises(HolonError, match=f"Write dry = {written}:"):
            await bed.apply(f"[settings]\ndry = {typed}\n")


async def test_a_measurement_by_hand_may_have_a_comma_or_a_unit(cluster):
    config = """
        sensors.ph = { manual = true }
        sensors.air = { manual = true, unit = "°C" }
        sensors.co2 = { manual = true, unit = "ppm", range = [300, 5000] }
        sensors.level = { manual = true, unit = "%", scale = 2 }
    """
    bed = await cluster.holon("bed", config=config)
    for name, typed in {"ph": "6,4", "air": "77 °F", "co2": "1,200"}.items():
        await bed.sensors.add(name, typed)
    assert [each.value for each in await bed.sensors.list()] == [6.4, 25, 1200, None]
    for name, typed, problem in (
        ("ph", "6,400", "6.4 or 6400"),
        ("air", "3 L", "°C"),
        ("level", "40 %", "no unit"),
    ):
        with pytest.raises(HolonError, match=problem):
            await bed.sensors.add(name, typed)


async def test_a_ticket_is_found_in_a_mail(cluster):
    anna = await cluster.holon("anna")

    def wrapped(ticket, between):
        return between.join(textwrap.wrap(ticket, 60))

    mails = (
        lambda ticket: f"holon-node join {ticket} --allow message",
        lambda ticket: f"Grüß dich! It starts with holon1, as ever: “{ticket}”. See you at 8",
        lambda ticket: (
            "On Monday, Anna wrote:\r\n>> " + wrapped(ticket, "\r\n>> ") + "\r\n>> Best\r\n>> Anna"
        ),
        lambda ticket: "<p>Hi<br>" + wrapped(ticket, "<wbr>") + "</p>" + "A long signature. " * 600,
        lambda ticket: wrapped(ticket, "=\r\n") + f"\n| {ticket[:40]}...\n| {ticket}",
    )
    for number, mail in enumerate(mails):
        guest = await anna.machine.holon(f"guest{number}")
        assert (await guest.join(mail((await anna.invite()).ticket))).id == anna.id


async def test_a_mail_without_one_good_ticket_says_what_it_has(cluster):
    anna, ben = await cluster.holon("anna"), await cluster.holon("ben")
    first, second = (await anna.invite()).ticket, (await anna.invite()).ticket
    for mail, problem in {
        f"Take {first} or {second}": "2 different tickets",
        f"Here: {first[:-20]} Bye": "typo or is cut short",
        f"Run {(await anna.machine.node.move.here()).ticket}": "one for `holon-node move`",
        "Hello, I forgot it": "starts with 'holon1'",
    }.items():
        with pytest.raises(HolonError, match=problem):
            await ben.join(mail)


async def test_a_file_from_a_mac_is_found_by_its_typed_name(cluster):
    mac, pi = await cluster.pair()
    on_the_mac, typed = "Gewa\u0308chshaus.txt", "Gew\u00e4chshaus.txt"
    await mac.send("birch", "The plan", files=[await mac.attachment.add(on_the_mac, b"Tomatoes")])
    await settle()
    assert (await pi.attachment.wait(typed)).name == on_the_mac
    assert await pi.attachment.read(typed) == "Tomatoes"
