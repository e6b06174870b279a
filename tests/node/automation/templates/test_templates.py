import re
import tomllib
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from holon_node import HolonError
from holon_node.automation.templates import blanks
from holon_node.automation.templates.plans import draft, make
from holon_node.automation.templates.questions import Question
from holon_node.core import template_files
from holon_node.core.operations import Call
from tests.kit.cluster import Resident, settle

TALLY = '''"""Counts."""
from holon import function, on_start, saved

@on_start
def begin():
    saved["started"] = True

@function(effect="read")
def started() -> bool:
    """Whether its handler has run."""
    return saved.get("started", False)
'''
PORCH = {
    "holon.toml": """\
[charter]
purpose = "Greet people at {{ place }}"  # {{ place }} stays here
domains = {{ domains }}

[connections]
strangers = {{ strangers }}
ticket_expires = {{ expires }}

[partners.water]
why = "to drink"
allow = ["message"]
needed = true
""",
    "template.toml": """\
[questions]
place = { ask = "Where?" }
domains = { ask = "Domains", type = "list", default = "greeting" }
strangers = { ask = "Strangers", choices = ["ask", "accept"], default = "accept" }
expires = { ask = "Tickets last", type = "duration", optional = true }
site = { ask = "Site", optional = true }
token = { ask = "Token", type = "secret", optional = true }

[plugins.tally]
grants = ["http:{{ site }}", "secret:TOKEN@{{ site }}"]

[plugins.memory]
""",
    "plugins/tally.py": TALLY,
}
ANSWERS = {"place": "the porch", "site": "http://127.0.0.1:9", "token": "hunter2"}


async def made(machine, name, files, answers):
    created = await machine.node.template.new(name, files=files, answers=answers)
    return Resident(machine, name, created.id)


async def test_a_holon_gets_what_the_plan_showed_and_its_plugins_start(cluster):
    machine = await cluster.machine()
    plan = await machine.node.template.plan(files=PORCH, answers=ANSWERS)
    assert [each.grant for each in plan.grants] == [
        "http:http://127.0.0.1:9",
        "secret:TOKEN@http://127.0.0.1:9",
    ]
    assert plan.openings == ('connections.strangers = "accept"',)
    assert plan.partners["water"].allow and not (await machine.node.status()).holons
    porch = await made(machine, "porch", PORCH, ANSWERS)
    assert (await porch.config()).text == plan.config
    assert '"Greet people at the porch"  # {{ place }} stays here' in plan.config
    assert "ticket_expires" not in plan.config
    (tally,) = await porch.grants("tally")
    assert set(tally.granted) == {"saved", *(each.grant for each in plan.grants)}
    assert await porch.secret.list() == ["TOKEN"]
    await settle()
    assert (await porch.code("plugins.tally.started()")).value is True
    assert "hunter2" not in str(await porch.history())
    findings = (await machine.node.doctor()).findings
    assert "porch: it needs a partner in water (to drink)." in [each.text for each in findings]


@pytest.mark.parametrize(
    ("change", "answers", "words"),
    [
        ({}, {}, "place: it needs an answer. Where"),
        ({}, {"place": "x", "palce": "y"}, "Did you mean place"),
        ({}, {"place": "x", "expires": "30"}, "expires: '30' is not a duration"),
        ({}, {"place": "x", "strangers": "maybe"}, "not one of ask, accept"),
        ({}, {"place": "x", "site": "ftp://x"}, "is not a grant"),
        ({"plugins/tally.py": "def ("}, ANSWERS, "tally was not accepted"),
        ({"plugins/x.wasm": "!"}, ANSWERS, "plugins/x.wasm"),
        ({"holon.toml": "\ntimezone = {{ zone }}"}, ANSWERS, "holon.toml:2: no question is called zone"),
        ({"holon.toml": 'timezone = "U\0TC"\n'}, ANSWERS, "NUL character"),
        ({"holon.toml": "{{ place }} = 1"}, ANSWERS, "may not stand in a key"),
        ({"holon.toml": '[x]\ncode = """say("{{ place }}")"""'}, ANSWERS, "may not stand in a key, in code"),
        ({"holon.toml": 'timezone = "\\{{ place }}"'}, {"place": '"#'}, "holon.toml:1"),
        ({"template.toml": "[plugins.nothing]", "holon.toml": ""}, {}, "there is no plugins/nothing.py"),
        ({"template.toml": "[questions.a]\nask = 'A'\ntype = 'number'\ndefault = 'x'"}, {}, "not a number"),
        ({"template.toml": "sumary = 1"}, {}, "Did you mean summary"),
    ],
)
async def test_a_mistake_is_named_and_leaves_nothing_behind(cluster, change, answers, words):
    machine = await cluster.machine()
    before = machine.store.contents()
    with pytest.raises(HolonError, match=words):
        await made(machine, "porch", PORCH | change, answers)
    assert machine.store.contents() == before


async def test_what_a_feature_adds_shares_the_transaction(cluster):
    machine = await cluster.machine()
    before, seen = machine.store.contents(), []

    def refuse(step):
        seen.append(step.id)
        raise HolonError("refused", "No room.")

    with pytest.raises(HolonError, match="No room"):
        await make(Call(machine.runtime), "child", draft(machine.runtime, None, PORCH, ANSWERS), refuse)
    assert machine.store.contents() == before and not machine.keys.secrets(seen[0])


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.text(st.sampled_from("\"'\\\n\r\t\0\x7f#[]{}=, xé\u2028")) | st.just("{{ a }}"))
def test_an_answer_is_only_ever_a_value(answer):
    text = 'a = {{ a }}\nb = "<{{a}}>"\nc = """\n{{ a }}"""\nd = \'{{ a }}\'\n[e]\n{{ keys }}\n'
    filled = blanks.fill(text, "x", {"a": answer, "keys": {"k": answer}})
    assert tomllib.loads(filled) == {
        "a": answer,
        "b": f"<{answer}>",
        "c": answer,
        "d": "{{ a }}",
        "e": {"k": answer},
    }


@pytest.mark.parametrize(
    ("type", "typed", "value"),
    [
        ("number", " 2,5 ", 2.5),
        ("number", "\u22123", -3),
        ("number", "1,000", None),
        ("number", "nan", None),
        ("number", "30 %", None),
        ("yes-no", "No", False),
        ("duration", "2 Hours", "2h"),
        ("list", "a, b,", ["a", "b"]),
        ("keys", "gpio=17 low=true", {"gpio": 17, "low": True}),
        ("keys", 'topic = "bed 1/é#", gpio = "17"', {"topic": "bed 1/é#", "gpio": "17"}),
        ("keys", "topic=Anna's/0x00158d", {"topic": "Anna's/0x00158d"}),
        ("keys", "topic=\u201cbed 1\u201d", {"topic": "bed 1"}),
        ("keys", "topic=bed 1", None),
        ("keys", "gpio=1 gpio=2", None),
        ("output", "tasmota=007 relay=2", {"tasmota": "007", "relay": 2}),
        ("output", "# when a template asks: tasmota=a position=true", {"tasmota": "a", "position": True}),
        ("output", "zigbee2mqtt=a timer=false", {"zigbee2mqtt": "a", "timer": False}),
        ("output", "gpio=17 max_on=9h", None),
        ("keys", "gpio=17 max_on=9h", None),
    ],
)
def test_answers_read_as_people_type_them(type, typed, value):
    question = Question(ask="?", type=type, choices=("gpio", "low", "topic") if type == "keys" else ())
    if value is None:
        with pytest.raises(ValueError):
            question.read(typed)
    else:
        assert question.read(typed) == value


async def test_an_export_makes_the_same_holon_and_holds_no_secret(cluster, tmp_path):
    machine = await cluster.machine()
    porch = await made(machine, "porch", PORCH, ANSWERS)
    template_files.write_folder(tmp_path / "porch", (await porch.export()).files)
    files = template_files.read_folder(tmp_path / "porch")
    assert set(files) == set(PORCH) and "hunter2" not in str(files) and porch.id not in str(files)
    copy = await made(machine, "copy", files, {"secret": "other"})
    assert await copy.config() == await porch.config() and await copy.grants() == await porch.grants()
    assert machine.keys.secrets(copy.id) == {"TOKEN": "other"}
    with pytest.raises(HolonError, match="new or empty folder"):
        template_files.write_folder(tmp_path / "porch", files)


def test_a_template_cannot_take_a_file_from_outside_its_folder(tmp_path):
    (tmp_path / "private.py").write_text("x")
    (folder := tmp_path / "template").mkdir()
    (folder / "holon.toml").write_text('file = "../private.py"')
    with pytest.raises(HolonError, match="lies outside"):
        template_files.read_folder(folder)


async def test_an_answer_reaches_a_tracks_file_as_a_setting_and_an_export_keeps_the_file(cluster):
    files = {
        "holon.toml": '[settings]\nword = {{ word }}\n[groups.say]\non = "ping"\nwrites = "said"\n'
        'tracks = [{ name = "say", file = "tracks/say.py" }]\n',
        "template.toml": 'questions.word.ask = "Word"',
        "tracks/say.py": 'emit("said", {"word": settings.word}, streams=["said"])',
    }
    machine, word = await cluster.machine(), '"); import os #'
    (grant,) = (await machine.node.template.plan(files=files, answers={"word": word})).grants
    assert (grant.holder, grant.grant) == ("group:say", "emit:said")
    parrot = await made(machine, "parrot", files, {"word": word})
    await parrot.emit("ping")
    await settle()
    assert [each.data for each in await parrot.history("said")] == [{"word": word}]
    assert (await parrot.export()).files["tracks/say.py"] == files["tracks/say.py"]


async def test_an_export_asks_for_what_is_private_and_holds_none_of_it(cluster):
    config = """agent.instructions = '''PRIVATE\n"words" {{ url }}'''
alerts = { webhook = "http://127.0.0.1:9/PRIVATE" }
[mcp.garden]
command = ["/PRIVATE/server", "--read-only"]
env = { USER = "PRIVATE", TOKEN = { secret = "TOKEN" } }
"""
    owner = await cluster.holon("owner", config=config)
    exported = await owner.export()
    assert "PRIVATE" not in str(exported) and len(exported.withheld) == 5
    answers = {"instructions": "Mine", "webhook": "http://127.0.0.1:9", "command": "/a, b", "user": "me"}
    plan = await owner.machine.node.template.plan(files=exported.files, answers=answers)
    assert tomllib.loads(plan.config)["mcp"]["garden"]["command"] == ["/a", "b"]


@pytest.mark.parametrize(
    "folder", sorted((Path(blanks.__file__).parent / "shipped").iterdir()), ids=lambda folder: folder.name
)
def test_a_shipped_template_has_controls_and_an_answer_that_is_a_setting_stands_once(folder):
    questions = tomllib.loads((folder / "template.toml").read_text()).get("questions", {})
    text = (folder / "holon.toml").read_text()
    numbers = {key for key, each in questions.items() if each.get("type") in ("number", "duration", "time")}
    # An output's limits may not refer to a setting, so they repeat an answer if they need it.
    marked = {
        key: {} if each.get("type") in ("sensor", "output") else f"<{key}>" for key, each in questions.items()
    }
    document = tomllib.loads(blanks.fill(text, "holon.toml", marked))
    document.pop("outputs", None)
    assert document["controls"]
    for name, value in document["settings"].items():
        if (found := re.fullmatch(r"<(\w+)>", str(value))) and found[1] in numbers:
            assert str(document).count(value) == 1, name
            if control := document["controls"].get(name):
                assert all(control.get(key) == questions[found[1]].get(key) for key in ("unit", "range")), (
                    name
                )
