"""Controls: what `check` catches, `settings` and `set`, and a faulty configuration that is already stored."""

import tomllib

import pytest

from holon_node.api.offline import check_config
from holon_node.core.config import CONFIGS
from holon_node.core.errors import HolonError
from holon_node.core.operations import Call
from holon_node.upkeep.holons import config_warnings
from tests.kit.cli import InProcessCli
from tests.kit.cluster import settle
from tests.node.dashboard.visitors import visitor

BED = """\
[charter]
purpose = "Keep the soil above {settings.dry_below} %"

[settings]
dry_below   = 30   # what the tomatoes like
pause = "5m"
crop = "tomato"
target = [
    { from = "20:00", value = 16 },  # night
    { from = "06:00", value = 22, ramp = "1h" },
]
server = "private.example"

[controls]
dry_below = { label = "Water below", unit = "%", range = [0, 100] }
pause = { range = ["1m", "1d"] }
crop = { choices = ["tomato", "Möhre"] }
target = { unit = "°C", range = [-10, 40] }
greeting = { type = "text", optional = true }

[sensors.soil]
manual = true

[groups.water]
on = { type = "sensor.reading", where = { sensor = "soil", value = { below = { setting = "dry_below" } } } }
rest = { setting = "pause" }
tracks = [{ name = "look", code = "event.data.value < settings.dry_below" }]
"""

# As the first release's template wrote it: no controls, and the number in two places.
RELEASED = """\
[settings]
dry_below = 30
[sensors.soil]
manual = true
[groups.water]
on = { type = "sensor.reading", where = { sensor = "soil", value = { below = 30 } } }
tracks = [{ name = "look", code = "event.data.value < settings.dry_below" }]
"""
VALVE = '[outputs.valve]\ntasmota = "v"\nmax_on = { setting = "pause" }\n[groups.water]'


def edited(text, old, new):
    assert old in text
    return text.replace(old, new, 1)


@pytest.mark.parametrize("written", ['"40"', '"40 %"', '"40,0"', "40.0"])
def test_a_number_in_quotes_is_read_as_meant_everywhere(written):
    values = check_config(edited(BED, "= 30", f"= {written}"), "f")
    assert (
        values["settings"]["dry_below"] == values["groups"]["water"]["on"][0]["where"]["value"]["below"] == 40
    )
    assert values["charter"]["purpose"] == "Keep the soil above 40 %"


MISTAKES = [
    ("= 30", "= 400", "f:5: settings.dry_below: it must be from 0 to 100 %"),
    ("= 30", '= "wet"', "settings.dry_below: 'wet' is not a number"),
    ("= 30", "= true", "settings.dry_below: 'True' is not a number"),
    ("= 30", "= nan", "settings.dry_below: 'nan' is not a number"),
    ("dry_below   =", "dry_belo =", "f:5: settings.dry_belo: .* Did you mean dry_below?"),
    ('pause = "5m"', 'pause = "5m"\ndry_belo = 40', "settings.dry_belo: .* Did you mean dry_below?"),
    ('"5m"', "5", "settings.pause: give the unit too"),
    ('"5m"', '"2d"', "settings.pause: it must be from 1m to 1d"),
    ('crop = "tomato"', 'crop = "tomatoe"', "settings.crop: .* Did you mean tomato?"),
    (
        'sensor = "soil"',
        'sensor = "soill"',
        r"f:25: groups.water.on\[0\].where.sensor: .* Did you mean soil?",
    ),
    ('sensor = "soil"', 'sensor = { one_of = ["soil", "siol"] }', "there is no sensor siol"),
    ("rest =", 'may = "sensors.sol"\nrest =', "groups.water.may: there is no sensor sol"),
    ('"dry_below" }', '"dry_blow" }', "where.value.below: there is no setting .* Did you mean dry_below?"),
    ("{settings.dry_below}", "{settings.dry}", "f:2: charter.purpose: there is no setting 'dry'"),
    ("< settings.dry_below", "< settings.dry_beloww", "line 1 of the code, there is no setting dry_beloww"),
    ('setting = "dry_below"', 'setting = "crop"', "the setting crop is tomato. Here, this must be a number"),
    (
        'rest = { setting = "pause" }',
        'rest = { setting = "dry_below" }',
        "dry_below is 30. Here, give the unit",
    ),
    ('rest = { setting = "pause" }', 'concurrency = { setting = "target" }', "must be a whole number"),
    ("[groups.water]", VALVE, "outputs.valve.max_on: a device's keys and limits never refer to a setting"),
    ("rest =", 'may = { setting = "crop" }\nrest =', "groups.water.may: this key cannot refer to a setting"),
    ("[0, 100]", "[100, 0]", "controls.dry_below.range: give the lowest value first"),
    ("[0, 100]", "100", "controls.dry_below.range: give the lowest and the highest"),
    ("label =", "lable =", "controls.dry_below.lable: unknown key. Did you mean label?"),
    ("value = 22", "value = 72", r'f:10: settings.target\[1\].value: .* write "72 °F"'),
    ('"20:00"', '"sunset"', r"settings.target\[0\].from: .* Add \[location\]"),
    ('"20:00"', '"6 am"', "two steps are from 06:00"),
    ('"20:00"', '"1 May"', "mix dates and times of day"),
    ('"20:00"', '"03-04"', "with the name of its month"),
    ("value = 16", 'value = { setting = "target" }', "in a circle"),
    ("value = 16", 'value = { setting = "dry_below" }', "the same type and unit"),
    ("rest =", 'schedule.daily = "sunset"\nrest =', r"schedule.daily\[0\]: .* Add \[location\]"),
]


@pytest.mark.parametrize(("old", "new", "error"), MISTAKES, ids=range(len(MISTAKES)))
def test_a_mistake_is_refused_by_its_key(old, new, error):
    with pytest.raises(HolonError, match=error):
        check_config(edited(BED, old, new), "f")


SLIPS = [
    ("dry_below = 30", 'dry_below = "40"', "dry_below is used as a number, but it is text"),
    ("dry_below = 30", "dry_belo = 40", "no setting dry_below. Did you mean dry_belo?"),
    ('sensor = "soil"', 'sensor = "soill"', "no sensor soill. Did you mean soil?"),
]


async def store_unchecked(holon, old, new):
    """Puts the configuration into the store as the first release did, which took these slips."""
    await holon.apply(RELEASED)
    text = edited(RELEASED, old, new)

    def put(step):
        values = check_config(RELEASED, "f") | {"settings": tomllib.loads(text)["settings"]}
        values["groups"]["water"]["on"] = [tomllib.loads(text)["groups"]["water"]["on"]]
        step.put(CONFIGS, b"", step.get(CONFIGS).changed(text=text, values=values))

    await Call(holon.machine.runtime, holon.id).decide(put)
    await holon.machine.restart()
    return text


@pytest.mark.parametrize(("old", "new", "words"), SLIPS, ids=["text", "setting", "sensor"])
async def test_a_slip_is_refused_but_one_that_is_already_stored_loads_with_a_warning(
    cluster, old, new, words
):
    holon = await cluster.holon("bed")
    with pytest.raises(HolonError, match=words):
        await holon.apply(edited(RELEASED, old, new))
    text = await store_unchecked(holon, old, new)
    (concern,) = config_warnings.concerns(Call(holon.machine.runtime, holon.id).scope())
    assert concern.level == "warning" and words in concern.detail

    applied = await holon.apply(f"# Another change can still be made.\n{text}")
    assert applied.seq and words in applied.warnings[0]
    with pytest.raises(HolonError, match="no sensor sol"):
        await holon.apply(text + 'may = "sensors.sol"')
    assert not (await holon.apply(RELEASED)).warnings
    assert not list(config_warnings.concerns(Call(holon.machine.runtime, holon.id).scope()))


async def test_a_number_that_stands_twice_is_not_changed_in_one_place_without_a_word(cluster):
    holon = await cluster.holon("bed", config=RELEASED)
    (warning,) = (await holon.apply(edited(RELEASED, "dry_below = 30", "dry_below = 40"))).warnings
    assert "where.value.below is still 30" in warning and '{ setting = "dry_below" }' in warning


async def test_the_owner_sets_a_setting_without_a_control_and_its_trigger_follows(cluster):
    charter = '[charter]\npurpose = "Keep the soil above 30 %"\n'
    holon = await cluster.holon("bed", config=charter + RELEASED)
    ben = await visitor(holon.machine, "ben", "operate")
    assert (await ben.post("set", "bed", name="dry_below", value=40)).is_client_error
    with pytest.raises(HolonError, match="not a number"):
        await holon.set("dry_below", "damp")
    await holon.sensors.add("soil", 35)
    (warning,) = (await holon.set("dry_below", "40,0")).warnings
    assert "charter still says 30" in warning
    await settle(5)
    assert await holon.history("run.started")
    assert not (await holon.set("dry_below", 45)).warnings


async def test_set_leaves_a_trigger_alone_whose_number_may_be_a_coincidence(cluster):
    holon = await cluster.holon("bed", config=RELEASED.replace("dry_below", "seconds"))
    (warning,) = (await holon.set("seconds", 40)).warnings
    assert "where.value.below is still 30" in warning


def test_what_only_looks_like_a_reference_or_a_fault_stays_as_it_is():
    values = check_config(
        """
        [settings]
        scene = { setting = "forest" }
        trips = [{ from = "Bonn", value = 3 }]
        [groups.g]
        on = [
            { type = "config.set", where = { setting = "scene" } },
            { type = "sensor.reading", source = "station", where = { sensor = "theirs" } },
        ]
        tracks = [{ name = "t", code = "settings.extra if 'extra' in settings else settings.get('x')" }]
        """,
        "f",
    )
    assert values["settings"] == {"scene": {"setting": "forest"}, "trips": [{"from": "Bonn", "value": 3}]}
    assert values["groups"]["g"]["on"][0]["where"] == {"setting": "scene"}


async def test_set_changes_one_value_in_the_text_and_tells_the_peers(cluster):
    bed, anna = await cluster.pair()
    await bed.apply(BED)
    await bed.set("dry_below", "42,5 %")
    await bed.set("target", "59 °F", start="8 pm")
    await settle()
    assert (await bed.config()).text == edited(edited(BED, "= 30", "= 42.5"), "value = 16", "value = 15")
    assert (await anna.peer(bed)).charter.purpose == "Keep the soil above 42.5 %"
    assert (await bed.set("dry_below", 42.5)).seq is None


async def test_set_keeps_steps_unless_it_is_told_to_replace_them(cluster):
    bed = await cluster.holon("bed", config=BED)
    with pytest.raises(HolonError, match=r"it has steps: 22 °C from 06:00, 16 °C from 20:00\. Change one"):
        await bed.set("target", 20)
    assert (await bed.set("target", 20, always=True)).new == 20
    await bed.set("target", [{"from": "May", "value": 25}])
    await bed.set("crop", "MO\u0308HRE")
    await bed.set("greeting", 'Say "hi"\n[outputs]')
    now = {each.name: each.value for each in await bed.settings()}
    assert now == {
        **{"dry_below": 30, "pause": "5m"},
        **{"crop": "Möhre", "target": 25, "greeting": 'Say "hi"\n[outputs]'},
    }


async def test_an_operator_changes_controls_and_nothing_else_and_is_named_as_the_author(cluster):
    bed = await cluster.holon("bed", config=BED)
    ben, vera = await visitor(bed.machine, "ben", "operate"), await visitor(bed.machine, "vera", "view")
    await ben.call("set", "bed", name="dry_below", value="40")
    (event,) = await bed.history("config.set")
    assert event.data.items() >= {"author": "person:ben", "old": 30, "new": 40}.items()

    assert (await vera.post("set", "bed", name="dry_below", value=50)).status_code == 403
    for name, value in (
        ("dry_below", 400),
        ("server", "other.example"),
        ("greeting", [{"from": "06:00", "value": {"setting": "server"}}]),
    ):
        refused = await ben.post("set", "bed", name=name, value=value)
        assert refused.is_client_error and "private" not in refused.text
    shown = await ben.call("settings", "bed")
    assert shown[0].items() >= {"name": "dry_below", "value": 40, "unit": "%"}.items()
    assert "private" not in str(shown) and len(await bed.history("config.set")) == 1


def test_the_commands_work_on_a_stopped_node_and_take_a_negative_number(tmp_path):
    (tmp_path / "holon.toml").write_text(BED)
    node = InProcessCli(tmp_path / "home")
    node.json("new", "bed", "--from", tmp_path, "--yes")
    assert node.json("set", "target", "-5", "°C", "--always")["new"] == -5
    assert {each["name"]: each["value"] for each in node.json("settings")}["target"] == -5


def test_a_trigger_does_not_compare_a_reading_with_a_setting_in_another_unit():
    text = edited(edited(BED, "manual = true", 'manual = true\nunit = "°C"'), 'unit = "%"', 'unit = "°F"')
    with pytest.raises(HolonError, match="dry_below is in °F, but soil in °C"):
        check_config(text, "f")


STEPS = '[[settings.x]]\nfrom = "06:00"\nvalue = 1\n[[settings.x]]\nfrom = "20:00"\nvalue = 2\n'
LAYOUTS = [
    "settings = { x = 1, y = 2 }  # kept\n[controls.x]\n",
    "settings.x = 1  # kept\ncontrols.x = {}\nsettings.y = 2\n",
    '[settings.deep]\nz = 1\n[controls.x]\n[settings]\n"x" = 0x1  # kept\ny = 2',
    f"[settings]\ny = 2  # kept\n{STEPS}[controls.x]\n",
    f"[settings]\ny = 2  # kept\n[controls.x]\n{STEPS}",
    "[controls.x]  # kept\noptional = true",
    "[controls.x]  # kept\noptional = true\n[settings.deep]\nz = 1\n",
]


async def test_set_changes_only_its_setting_however_the_file_is_laid_out(cluster):
    bed = await cluster.holon("bed")
    for text in LAYOUTS:
        for value in (7, [{"from": "08:00", "value": 3, "ramp": "1h"}, {"from": "09:00", "value": 4}]):
            await bed.apply(text)
            await bed.set("x", value, always=True)
            wanted, after = tomllib.loads(text), (await bed.config()).text
            wanted.setdefault("settings", {})["x"] = value
            assert tomllib.loads(after) == wanted and "# kept" in after, after
