"""What the first release took, and could work with, is still taken."""

import json

import pytest

from holon_node.api.offline import TemplateForm, parse_config
from holon_node.automation.templates.questions import Question
from tests.kit.cli import InProcessCli

BED = """\
[settings]
limit1 = 1
day = "2026-01-01"
[sensors.soil1]
manual = true
[sensors.bed_a]
manual = true
"""


def with_group(head='on = "x.y"', code="1"):
    return f'{BED}[groups.g]\n{head}\ntracks = [{{ name = "t", code = {json.dumps(code)} }}]\n'


@pytest.mark.parametrize(
    "text",
    [
        with_group('on = "x.y"\nmay = ["sensors.list", "outputs.list", "outputs.status"]'),
        with_group('on = { stream = "readings", where = { sensor = "emitted" } }'),
        with_group(code='if "extra" not in settings:\n    raise SystemExit\nsettings.extra'),
        with_group(code='settings.limit2 if "limit2" in settings else 0'),
        with_group(code="event.data.value > settings.day"),
        with_group(code='import os as outputs\noutputs.path.join("a")'),
        with_group(code='settings["a b"] = 1\nsettings["a b"]'),
    ],
    ids=["list", "emitted", "exit", "sibling", "date", "import", "own"],
)
def test_what_works_as_it_stands_draws_no_warning(text):
    assert not parse_config(text, "f").warnings


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (with_group('on = "x.y"\nmay = "outputs.pump"'), "no output pump"),
        (with_group('on = { type = "sensor.reading", where = { sensor = "soil2" } }'), "no sensor soil2"),
        (with_group('on = "x.y"\nmay = "sensors"', "sensors.bed_b.read()"), "no sensor bed_b"),
    ],
    ids=["grant", "trigger", "code"],
)
def test_a_device_that_is_still_to_come_is_only_a_warning(text, words):
    (warning,) = parse_config(text, "f").warnings
    assert words in warning


def test_without_controls_a_likeness_to_a_reference_stays_as_written():
    text = with_group('on = { type = "x.y", where = { change = { is = { setting = "volume" } } } }')
    parsed = parse_config(f'charter.purpose = "Fills in {{settings.name}}"\n{text}', "f")
    assert parsed.values["charter"]["purpose"] == "Fills in {settings.name}"
    assert parsed.values["groups"]["g"]["on"][0]["where"] == {"change": {"is": {"setting": "volume"}}}
    assert len(parsed.warnings) == 2


def test_check_new_and_apply_pass_and_show_the_warning(tmp_path):
    (tmp_path / "holon.toml").write_text(with_group('on = "x.y"\nmay = "outputs.pump"'))
    node = InProcessCli(tmp_path / "home")
    for arguments in (("check",), ("new", "bed", "--yes", "--from"), ("apply",)):
        done = node.complete(*arguments, tmp_path, stdin="")
        assert done.returncode == 0 and "no output pump" in done.stderr
    assert "no output pump" in node.json("check", tmp_path)["warnings"][0]


async def test_a_family_of_events_that_came_later_takes_no_type_away(cluster):
    holon = await cluster.holon("desk")
    for kind in ("concern.raised", "concern.opened", "stream.gap"):
        await holon.emit(kind, {"text": "From a customer"})
        assert len(await holon.history(kind)) == 1


def test_a_question_with_an_address_as_its_example_may_take_a_word():
    question = Question(ask="A proxy, or none", example="https://proxy.example")
    assert question.answered("none") == "none"


@pytest.mark.parametrize(
    ("template", "answers"),
    [
        ("irrigation", {"soil": "topic=soil", "valve": "tasmota=valve", "parched_below": -1}),
        ("ventilation", {"air": "topic=air", "vent": "tasmota=vent", "timezone": "UTC", "cold_below": -100}),
    ],
)
def test_an_alert_can_be_silenced_by_a_bound_that_is_never_reached(template, answers):
    assert not TemplateForm(template, None).plan(answers)["warnings"]
