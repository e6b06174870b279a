"""The check behind the editor, and a group's form."""

import random
import threading
import tomllib

import pytest

from holon_node import HolonError
from holon_node.automation.templates import blanks
from holon_node.automation.workflows import section_in
from holon_node.core import template_files
from holon_node.core.config_text import read_files
from holon_node.core.operations import Call
from holon_node.dashboard.group_form import fields, rewrite, sheets
from tests.node.dashboard.visitors import visitor
from tests.node.devices.setups import SOIL

WATER = """\
[settings]
pause = "45m"

# Waters the bed.
[groups.water]
on = { type = "sensor.reading", where = { sensor = "soil", value = { below = 30 } } }  # dry
rest = { setting = "pause" }
runs_per_minute = 1_000
writes = [
    "a", "b",  # two
    # and one more
    "c",
]

# Looks first.
[[groups.water.tracks]]
name = "look"
file = "look.py"

# Then it soaks.
[[groups.water.tracks]]
name = "soak"  # for a while

[groups.water.tracks.wait_for]
delay = '10m'

# The sensors.

# In the bed.
"""
LOOK = {"look.py": "x = 1\nx\n"}


@pytest.fixture
async def owner(cluster):
    bed = await cluster.holon("bed")
    await bed.apply(WATER + SOIL, files=LOOK)
    anna = await visitor(bed.machine, "anna", "own")
    anna.bed = bed
    return anna


async def sheet_of(owner, name="water"):
    return (await owner.call("view.group_form", "bed", name=name))["sheet"]


async def edited(owner, change, name="water"):
    base, sheet = await sheet_of(owner, name), await sheet_of(owner, name)
    change(sheet)
    return await owner.call("view.group_check", "bed", name=name, base=base, sheet=sheet)


def track(name, kind, **fields):
    return {"origin": f"+{name}", "kind": kind, "fields": {"name": name, **fields}}


def where(*rows):
    return [dict(zip(("path", "test", "value"), each, strict=True)) for each in rows]


async def test_every_error_and_warning_has_its_line_also_in_a_list_in_code_and_in_a_file(owner):
    async def found(text, **files):
        checked = await owner.call("view.config_check", "bed", text=text, files=files)
        return [(each["is_error"], each["file"], each["line"]) for each in checked["findings"]]

    typos = "".join(f"typo{number} = 1\n" for number in range(15))
    assert await found(typos) == [(True, None, line) for line in range(1, 16)]
    assert await found("\n\nrest = 5 min\n") == [(True, None, 3)]
    listed = '[groups."g"]\non = "x"\ntracks = [\n{ name = "a", code = "1" },\n{ name = "b", cod = "1" },\n]'
    assert await found(listed) == [(True, None, 5)]
    inline = "[groups.g]\non = 'x'\n[[groups.g.tracks]]\nname = 'a'\ncode = '''\n[1]\nx = (\n'''\n"
    assert await found(inline) == [(True, None, 7)]
    assert await found(WATER + SOIL, **{"look.py": "1\n2\nreturn 3"}) == [(True, "look.py", 3)]
    assert await found(WATER) == [(False, None, 6)]


async def test_a_file_that_changed_after_the_comparison_is_not_overwritten(owner):
    checked = await owner.call("view.config_check", "bed", text=WATER + SOIL + "\n# mine", files={})
    await owner.bed.apply(WATER + SOIL, files={"look.py": "2"})
    before = checked["before"]
    late = await owner.post(
        "apply", "bed", **checked["after"], replacing=before["text"], replacing_files=before["files"]
    )
    assert "changed meanwhile" in late.text and (await owner.bed.config()).files == {"look.py": "2"}


async def test_a_form_changes_what_was_typed_and_nothing_else(owner):
    await owner.bed.apply((WATER + SOIL).replace("\n", "\r\n"))

    def change(sheet):
        sheet["on"][0]["fields"]["where"][1]["value"] = " 27,5 % "
        sheet["group"]["fields"] |= {"writes": "a, c,d", "concurrency": " 2"}
        sheet["tracks"][0]["fields"]["code"] = "2\n"
        sheet["tracks"][1]["fields"]["wait_for.delay"] = "settings.pause"

    after = (await edited(owner, change))["after"]
    expected = (WATER + SOIL).replace("below = 30", "below = 27.5").replace("'10m'", '{ setting = "pause" }')
    expected = expected.replace(' "b",  # two', "").replace('"c",\n]', '"c",\n    "d",\n]\nconcurrency = 2')
    assert after == {"text": expected, "files": {"look.py": "2\n"}}


async def test_a_track_takes_its_comments_along_and_a_removed_group_leaves_the_others(owner):
    def change(sheet):
        sheet["tracks"] = [sheet["tracks"][1], track("say", "code", code='x = "a"\nx\n'), sheet["tracks"][0]]

    text = (await edited(owner, change))["after"]["text"]
    look = WATER[WATER.index("\n# Looks") : WATER.index("\n# Then")]
    say = "\n[[groups.water.tracks]]\nname = \"say\"\ncode = '''\nx = \"a\"\nx\n'''\n"
    assert text == WATER.replace(look, "").replace("'10m'\n", f"'10m'\n{say}{look}") + SOIL
    removed = (await owner.call("view.group_removal", "bed", name="water"))["after"]
    assert removed == {
        "text": '[settings]\npause = "45m"\n\n# The sensors.\n\n# In the bed.\n' + SOIL,
        "files": {},
    }


async def test_a_new_group_with_a_track_of_each_kind_is_valid(owner):
    await owner.bed.apply(
        WATER + SOIL + '\n[team.roles.helper]\n[models.default]\nurl = "http://127.0.0.1:9"\nmodel = "m"'
    )
    given = {
        "code": {"code": "'''it's'''\n"},
        "file": {"file": "settings.py", "code": "1"},
        "wait_for.delay": {"wait_for.delay": "5 min"},
        "wait_for.at": {"wait_for.at": "2030-03-01 06:30"},
        "wait_for.cron": {"wait_for.cron": "@daily"},
        "wait_for.event": {
            "wait_for.event.type": "x",
            "wait_for.event.where": where(("a.b", "one_of", '1, "2", b')),
        },
        "wait_for.task": {"wait_for.task": "t0", "wait_for.until": "completed, failed"},
        "wait_for.approval": {"wait_for.approval": "owner", "wait_for.question": "Go?"},
        "agent": {"agent.role": "Think"},
        "delegate": {"delegate.role": "helper", "delegate.goal": "Help"},
        "form": {"form.name": "crew", "form.template": "research-team"},
        "children": {"children.of": "t0"},
    }
    kinds = section_in(Call(owner.bed.machine.runtime, "bed").scope()).kinds
    assert list(given) == [each.key for each in fields.TRACK.kinds]
    assert {each.key for each in kinds} | {"file"} == {each.partition(".")[0] for each in given}
    sheet = {
        "group": {
            "kind": "schedule.daily",
            "fields": {"schedule.daily": "6:30, 18:00", "may": "task.offer, team.new"},
        },
        "tracks": [track(f"t{at}", kind, **fields) for at, (kind, fields) in enumerate(given.items())],
    }
    checked = await owner.call("view.group_check", "bed", name=" all ", sheet=sheet)
    assert checked["findings"] == [] and checked["after"]["files"] == LOOK | {"settings.py": "1"}
    await owner.bed.apply(**checked["after"])
    written = tomllib.loads(checked["after"]["text"])["groups"]["all"]["tracks"]
    assert written[5]["wait_for"] == {"event": {"type": "x", "where": {"a.b": {"one_of": [1, "2", "b"]}}}}
    assert [each["fields"] for each in (await sheet_of(owner, "all"))["tracks"]] == [
        each["fields"] for each in sheet["tracks"]
    ]
    again = await owner.call("view.group_check", "bed", name="all", sheet=sheet)
    assert [each["path"] for each in again["findings"]] == [["groups", "all", "name"]]


async def test_what_is_wrong_in_a_form_is_found_at_its_field(owner):
    async def paths(change):
        checked = await edited(owner, change)
        assert checked["after"] is None
        return [each["path"][2:] for each in checked["findings"]]

    def unreadable(sheet):
        sheet["on"][0]["fields"]["where"][1]["value"] = "wet"
        sheet["tracks"][1] |= {"kind": "wait_for.at"}
        sheet["tracks"].append(track("twin", "file", file="look.py", code="'other code'"))

    assert await paths(unreadable) == [
        ["on", 0, "where"],
        ["tracks", 1, "wait_for", "at"],
        ["tracks", 2, "file"],
    ]
    assert await paths(lambda sheet: sheet["group"]["fields"].update(rest="soon")) == [["rest"]]
    assert await paths(lambda sheet: sheet["tracks"].clear()) == [["tracks"]]


async def test_a_form_begun_on_an_older_group_is_merged_and_never_reverts_it(owner):
    base, mine = await sheet_of(owner), await sheet_of(owner)
    mine["group"]["fields"]["timeout"] = "1h"
    mine["tracks"][1]["fields"]["wait_for.delay"] = "20m"
    await owner.bed.apply(elsewhere := WATER.replace("45m", "50m") + SOIL)
    checked = await owner.call("view.group_check", "bed", name="water", base=base, sheet=mine)
    assert "50m" in checked["after"]["text"]
    await owner.bed.apply(
        elsewhere.replace("below = 30", "below = 25").replace("10m", "15m"), files={"look.py": "3"}
    )
    checked = await owner.call("view.group_check", "bed", name="water", base=base, sheet=mine)
    newer = checked["newer"]
    assert checked["after"] is None and newer["clashes"] == [["tracks", 1, "wait_for", "delay"]]
    after = (
        await owner.call("view.group_check", "bed", name="water", base=newer["base"], sheet=newer["merged"])
    )["after"]
    assert all(each in after["text"] for each in ("below = 25", '"20m"', 'timeout = "1h"'))
    assert after["files"] == {"look.py": "3"}


async def test_an_edit_of_an_event_never_lands_on_another_that_has_taken_its_place(owner):
    text = '[groups.water]\non = ["%s", "%s"]\ntracks = [{ name = "a", code = "1" }]'
    await owner.bed.apply(text % ("bed.dry", "bed.wet"))
    base, mine = await sheet_of(owner), await sheet_of(owner)
    mine["on"][0]["fields"]["where"] = [{"path": "value", "test": "below", "value": "3"}]
    await owner.bed.apply(text % ("bed.wet", "bed.dry"))
    newer = (await owner.call("view.group_check", "bed", name="water", base=base, sheet=mine))["newer"]
    assert [each["fields"]["type"] for each in newer["merged"]["on"] if "where" in each["fields"]] == [
        "bed.dry"
    ]
    assert newer["clashes"] == [["on"]]


async def test_no_view_parses_a_configuration_on_the_event_loop(owner, monkeypatch):
    await owner.bed.apply("controls.pause = {}\n" + WATER + SOIL)
    threads, loads = set(), tomllib.loads
    monkeypatch.setattr(tomllib, "loads", lambda text: threads.add(threading.get_ident()) or loads(text))
    await edited(owner, lambda sheet: sheet["group"]["fields"].update(timeout="1h"))
    await owner.call("view.group_removal", "bed", name="water")
    await owner.call("view.config_check", "bed", text=WATER, files={})
    await owner.call("view.templates")
    await owner.call("view.plan_part", name="house", template="greenhouse", answers={})
    assert (await owner.call("view.save_controls", "bed", changes={"pause": "1h"}, seen={"pause": "45m"}))[
        "saved"
    ]
    assert threads and threading.get_ident() not in threads


LAYOUTS = """\
[groups.g]
on = ["a", { type = "b" }]
tracks = [
  # first
  { name = "a", code = "1" },  # one
  { name = "b", agent = "Think" }  # two
]
---
[groups]
g = { on = "a", tracks = [{ name = "a", code = "1" }, { name = "b", code = "2" }] }  # g
---
groups.g.on.type = "a"
groups.g.tracks = [{ name = "a", wait_for.delay = "1s" }]
---
[[groups.g.on]]
type = "a"
[groups.g.on.where]
x = 1
[[groups.g.on]]
type = "b"
[[groups.g.tracks]]
name = "a"
wait_for.event = "x"
---
[groups.g]
on.type = "a"
schedule.at = 2030-01-01T06:30:00
[groups.h]
on = "b"
[[groups.g.tracks]]
name = "a"
code = "1"
[[groups.h.tracks]]
name = "a"
code = "1"
[settings]
[[groups."g".tracks]]
name = "b"
code = '''
[groups.x]
# no comment
'''"""


def shipped_texts():
    for folder in template_files.shipped().values():
        questions = tomllib.loads((folder / "template.toml").read_text()).get("questions", {})
        answers = {
            key: {} if each.get("type") in ("sensor", "output") else "x" for key, each in questions.items()
        }
        text = blanks.fill((folder / "holon.toml").read_text(), "holon.toml", answers)
        yield text, read_files(folder, text)


def comments(text):
    return sorted(each[0] for each in blanks.TOKEN.finditer(text) if each[0].startswith("#"))


def test_every_shipped_group_and_every_layout_comes_back_unchanged_and_takes_changes():
    chance, seen = random.Random(1), 0
    for text, files in [*shipped_texts(), *((each, LOOK) for each in (WATER, *LAYOUTS.split("---\n")))]:
        for name, group in tomllib.loads(text).get("groups", {}).items():
            sheet, seen = sheets.sheet_of(group, files), seen + 1
            reading = sheets.Reading(sheet, group, files, {})
            assert (reading.problems, reading.files) == ([], {})
            assert rewrite.with_group(text, name, reading.table) == text

            wanted = sheet.model_dump(mode="json")
            wanted["group"]["fields"] |= {"max_age": "7m", "may": "x:y"}
            wanted["on"].append(
                {"origin": "+", "fields": {"type": "new", "where": where(("a", "below", "1"))}}
            )
            wanted["tracks"].append(track("new", "code", code='"\\"\n'))
            for each in (*wanted["on"], *wanted["tracks"]):
                each["fields"] |= {"retries": "3"} if "name" in each["fields"] else {"source": "owner"}
            chance.shuffle(wanted["tracks"])
            reading = sheets.Reading(sheets.Sheet.model_validate(wanted), group, files, {})
            changed = rewrite.with_group(text, name, reading.table)
            back = sheets.sheet_of(tomllib.loads(changed)["groups"][name], files).model_dump(mode="json")
            for key in ("on", "tracks"):
                assert [each["fields"] for each in back[key]] == [each["fields"] for each in wanted[key]]
            assert comments(changed) == comments(text), name
            assert name not in tomllib.loads(rewrite.with_group(text, name, None)).get("groups", {})
    assert seen > 30


def test_a_layout_that_the_form_cannot_keep_is_refused():
    text = (
        '[groups.g]\non = "a"\n[[groups.g.tracks]]\nname = "a"\n[groups.g.tracks.agent.budget]\nturns = 1\n'
    )
    track = {"name": "a", "agent": {"role": "Think", "budget": {"turns": 1}}}
    with pytest.raises(HolonError, match="Edit configuration"):
        rewrite.with_group(text, "g", {"on": "a", "tracks": [track]})
