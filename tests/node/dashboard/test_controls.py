"""Seeing controls, and saving changes to them."""

import pytest

from holon_node.core.config import CONFIGS, Config, config_of
from holon_node.core.operations import Call
from holon_node.dashboard import setting_authors
from holon_node.dashboard.views import controls
from tests.node.dashboard.visitors import visitor

BED = """
[location]
latitude = 52.5
longitude = 13.4

[settings]
dry = 30  # a comment
pause = "45m"
beds = 2
outdoors = false
mode = "eco"
names = ["a"]
days = ["Mon"]
opens = "06:00"
closes = "09:00"
hidden = 7
address = "HUSH address"
heat = [{ from = "06:00", value = 20 }, { from = "20:00", value = { setting = "hidden" } }]
window = [{ from = { setting = "opens" }, value = 30 }, { from = { setting = "closes" }, value = 0 }]

[controls]
dry = { label = "Water below", unit = "%", range = [0, 100] }
pause = { range = ["5m", "1d"] }
beds = { type = "whole" }
outdoors = {}
mode = { choices = ["eco", "lush"] }
names = {}
days = { choices = ["Mon", "Tue"] }
opens = {}
closes = {}
cycle = { unit = "s", optional = true }
heat = { unit = "°C", range = [5, 35] }
window = { unit = "%" }

[groups.remind]
on = "note.made"
tracks = [{ name = "wait", wait_for = { delay = { setting = "pause" } } }]
"""


@pytest.fixture
async def bed(cluster):
    return await cluster.holon("bed", config=BED)


async def shown(person):
    return {each["name"]: each for each in (await person.call("view.controls", "bed"))["controls"]}


async def save(person, **changes):
    seen = {name: each["steps"] or each["value"] for name, each in (await shown(person)).items()}
    return await person.call("view.save_controls", "bed", changes=changes, seen=seen)


async def test_an_operator_saves_every_type_as_people_type_it(bed):
    ben = await visitor(bed.machine, "ben", "operate")
    steps = [
        {"from": "6 pm", "value": "59 °F", "ramp": " "},
        {"from": "6.30", "value": "21,5", "ramp": "1h30"},
    ]
    typed = {"dry": " 32,5 %", "pause": "2 hours", "beds": "3", "outdoors": True, "mode": "Lush"}
    typed |= {"names": ["b, c", " d"], "opens": "1 hour before sunrise", "cycle": "2 min", "heat": steps}
    clean = {"dry": 32.5, "pause": "2h", "beds": 3, "outdoors": True, "mode": "lush"}
    clean |= {"names": ["b, c", "d"], "opens": "sunrise-1h", "cycle": 120}
    clean["heat"] = [{"from": "06:30", "value": 21.5, "ramp": "1h30m"}, {"from": "18:00", "value": 15}]
    assert await save(ben, **typed) == {"saved": clean, "problems": {}, "warnings": []}
    assert "dry = 32.5  # a comment" in (await bed.config()).text
    assert {each.source for each in await bed.history("config.set")} == {"person:ben"}
    assert (await save(ben, cycle=" ", heat="18"))["saved"] == {"cycle": None, "heat": 18}
    assert "cycle" not in (await bed.config()).values["settings"]


async def test_each_problem_is_at_its_control_and_then_nothing_is_saved(bed):
    ben = await visitor(bed.machine, "ben", "operate")
    steps = [{"from": "06:00", "value": 20}, {"from": "", "value": 20}]
    answer = await save(
        ben, dry="400", pause="", beds="4", heat=steps, hidden="1", mode={"setting": "address"}
    )
    assert answer["saved"] == {} and set(answer["problems"]) == {"dry", "pause", "heat", "hidden", "mode"}
    assert answer["problems"]["pause"] == "It needs a value." and "100" in answer["problems"]["dry"]
    assert answer["problems"]["heat"].startswith("Step 2: say from when")
    assert not await bed.history("config.set")
    assert (await save(ben, opens="9"))["problems"] == {"opens": "Two steps are from 09:00; keep one."}


async def test_changes_are_saved_in_one_commit_or_not_at_all(bed):
    ben = await visitor(bed.machine, "ben", "operate")
    refused = await save(ben, dry="40", opens="09:00")
    assert refused["saved"] == {} and "Two steps" in refused["problems"]["opens"]
    assert not await bed.history("config.set")
    swapped = {"opens": "09:00", "closes": "06:00"}  # neither is valid without the other
    assert (await save(ben, **swapped, beds=2))["saved"] == swapped | {"beds": 2}
    changes = await bed.history("config.set")
    assert [each.data["setting"] for each in changes] == ["opens", "closes"]
    assert len({each.cause.event for each in changes}) == 1


async def test_settings_with_dotted_keys_are_saved_together(cluster):
    text = "settings.a = 1\ncontrols.a = {}\nsettings.b = 2\ncontrols.b = { optional = true }\n"
    bed = await cluster.holon("bed", config=text + 'controls.c = { type = "whole", optional = true }')
    await save(await visitor(bed.machine, "ben", "operate"), b="", c="3", a="5")
    assert (await bed.config()).values["settings"] == {"a": 5, "c": 3}


@pytest.mark.parametrize(("theirs", "expected"), [("beds", (40, 9)), ("dry", (9, 2))])
async def test_a_change_that_is_made_while_a_save_is_parsed_stays(bed, monkeypatch, theirs, expected):
    parse = controls.with_values

    async def overtaken(*arguments):
        await bed.set(theirs, 9)
        return await parse(*arguments)

    monkeypatch.setattr(controls, "with_values", overtaken)
    await save(await visitor(bed.machine, "ben", "operate"), dry="40")
    settings = (await bed.config()).values["settings"]
    assert (settings["dry"], settings["beds"]) == expected


async def test_an_operator_gets_no_warning_about_the_configuration_by_any_way(bed):
    def store_with_a_fault(step):  # as an earlier version would have
        old = config_of(step)
        values = old.values | {"settings": old.values["settings"] | {"outdoorss": 1}}
        step.put(
            CONFIGS,
            b"",
            Config(text=BED.replace("hidden = 7", "hidden = 7\noutdoorss = 1"), values=values, files={}),
        )

    await Call(bed.machine.runtime, "bed").decide(store_with_a_fault)
    assert "outdoorss" in repr((await bed.set("dry", 31)).warnings)
    ben = await visitor(bed.machine, "ben", "operate")
    answers = [await save(ben, dry=32), *[await ben.call("set", "bed", name="dry", value=33) for _ in "ab"]]
    assert answers[0]["saved"] and "outdoorss" not in repr(answers)


async def test_a_change_that_was_not_seen_is_not_overwritten(bed):
    ben = await visitor(bed.machine, "ben", "operate")
    await bed.set("dry", 35)

    async def save_over(seen, value):
        changes = {"dry": value, "beds": 5}
        return await ben.call("view.save_controls", "bed", changes=changes, seen={"dry": seen, "beds": 2})

    refused = await save_over(30, "40")
    assert refused["saved"] == {} and "Somebody else" in refused["problems"]["dry"]
    assert (await shown(ben))["dry"]["value"] == 35
    assert (await save_over(35, "40"))["saved"] == {"dry": 40, "beds": 5}
    assert (await save_over(35, "40"))["problems"] == {}  # a repeat clashes with nobody


async def test_steps_may_keep_a_setting_with_no_control_but_not_gain_one(bed):
    ben = await visitor(bed.machine, "ben", "operate")
    steps = [{"from": "07:00", "value": 20}, {"from": "20:00", "value": {"setting": "hidden"}}]
    assert (await save(ben, heat=steps))["saved"] == {"heat": steps}
    for name, other in (("dry", "hidden"), ("heat", "address")):
        answer = await save(ben, **{name: [{"from": "20:00", "value": {"setting": other}}]})
        assert "refer to a control" in answer["problems"][name] and "HUSH" not in repr(answer)


async def test_a_viewer_sees_the_controls_and_nothing_else_of_the_configuration(bed):
    vera, ben = await visitor(bed.machine, "vera", "view"), await visitor(bed.machine, "ben", "operate")
    await bed.machine.holon("anna", human=True, config="settings.diary = 1\ncontrols.diary = {}")
    page = await vera.call("view.controls", or_first=True)
    assert (page["name"], page["holons"], len(page["controls"])) == ("bed", [bed.id], 12)
    assert "HUSH" not in repr(page) and "remind" not in repr(page)
    for name in ("check_controls", "save_controls", "preview"):
        assert (await vera.post(f"view.{name}", "bed")).status_code == 403
    for name in ("controls", "check_controls", "save_controls", "preview"):
        assert (await ben.post(f"view.{name}", "anna")).status_code == 403


async def test_it_says_who_changed_each_control_last_by_whatever_way(bed, monkeypatch):
    anna, ben = await visitor(bed.machine, "anna", "own"), await visitor(bed.machine, "ben", "operate")

    async def authors():
        return {name: each["changed"]["by"] for name, each in (await shown(ben)).items() if each["changed"]}

    assert await authors() == {}
    await bed.set("heat", 22, start="06:00")
    await save(ben, dry=31, pause="1h")
    assert await authors() == {"heat": "the owner", "dry": "ben", "pause": "ben"}
    await anna.call("apply", "bed", text=(await bed.config()).text.replace("dry = 31", "dry = 33"))
    await bed.set("beds", 3)
    everybody = {"heat": "the owner", "dry": "anna", "pause": "ben", "beds": "the owner"}
    assert await authors() == everybody
    monkeypatch.setattr(setting_authors, "_changes_in", None)  # no event is read twice
    assert await authors() == everybody
