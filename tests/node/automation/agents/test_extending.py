import pytest

from tests.kit.cluster import settle
from tests.kit.models import result_of, run_code
from tests.node.automation.agents.holons import answer_of, thinker
from tests.node.automation.sandbox.guests import TALLY

PARSER = '''"""Reads the lab's .soil format."""
from holon import function

@function(effect="read")
def parse(text: str) -> dict[str, int]:
    """Moisture by bed."""
    return {bed: int(value, 16) for bed, value in (each.split("~") for each in text.split("|")[1:])}
'''

GUARDED = """
[budget]
day = { turns = 500 }
[outputs.valve]
tasmota = "valve1"
max_on = "5m"
[groups.vault]
on = "open"
may = ["http:https://bank.invalid"]
tracks = [{ name = "pay", code = "1" }]
"""


async def test_an_agent_meets_a_format_that_it_cannot_read_writes_a_parser_and_uses_it_after_a_restart(
    cluster,
):
    holon = await cluster.holon("alder", config=thinker(group='may = ["plugins", "configure:plugins"]'))
    use = run_code("plugins.soil.parse(event.data['report'])")
    first = holon.machine.models.script(
        [run_code("import json; json.loads(event.data['report'])"), run_code("plugins.list()")],
        run_code(f"plugin.add('soil.py', source={PARSER.replace('-> dict', '-> dikt')!r})"),
        run_code(f"plugin.add('soil.py', source={PARSER!r}).change"),
        use,
        lambda request: str(result_of(request)["value"]),
    )
    assert await answer_of(holon, {"report": "SOIL1|a~1F|b~20"}) == "{'a': 31, 'b': 32}"
    unreadable, no_plugins, mistyped, added, _ = first.results
    assert "JSONDecodeError" in unreadable["error"] and no_plugins == {"value": []}
    assert "dikt" in mistyped["error"] and added == {"value": "added"}
    (record,) = await holon.history("plugin.added")
    assert record.source == "group:think" and record.cause.event is not None

    await holon.machine.restart()
    later = holon.machine.models.script(run_code("help(plugins)"), use, lambda r: str(result_of(r)["value"]))
    assert await answer_of(holon, {"report": "SOIL1|c~0A"}) == "{'c': 10}"
    assert "plugins.soil.parse(text: str) -> dict[str, int]" in later.results[0]["output"]
    assert later.requests[0].system == first.requests[0].system


async def attempt(holon, code):
    script = holon.machine.models.script(run_code(code), "Done.")
    await answer_of(holon)
    return script.results[0]


def edit(old, new):
    return f"text = config().text; assert {old!r} in text; apply(text.replace({old!r}, {new!r}, 1))"


def add(more):
    return f"apply(config().text + {more!r})"


def group(settings, track='code = "1"'):
    return add(f'\n[groups.new]\n{settings}\ntracks = [{{ name = "t", {track} }}]\n')


async def test_it_changes_its_groups_charter_and_instructions_as_a_person_would(cluster):
    more = '[charter]\npurpose = "Old"\n[agent]\ninstructions = "Terse"'
    holon = await cluster.holon(
        "alder", config=thinker(group='may = ["configure", "emit", "events"]', more=more)
    )
    for code in (
        edit("Old", "New"),
        edit("Terse", "Kind"),
        group('on = "ping"\nwrites = "log"', 'code = "7"'),
    ):
        assert "error" not in await attempt(holon, code)
    assert "Did you mean purpose?" in (await attempt(holon, edit("purpose", "purpse")))["error"]
    changes = (await holon.history("config.changed"))[1:]
    assert {each.data["author"] for each in changes} == {"group:think"}
    assert changes[0].data["changes"] == [{"key": "charter.purpose", "old": "Old", "new": "New"}]
    await holon.emit("ping")
    await settle()
    assert (await holon.history("run.completed"))[-1].data["value"] == 7


HOURLY = 'schedule = { every = "1h" }'
WIDENINGS = {
    "its own grants": (edit('"configure"', '"configure", "send"'), "would have the grant send"),
    "a new group's grants": (group(f'{HOURLY}\nmay = "files:/srv"'), "would have the grant files:/srv"),
    "streams": (group(f'{HOURLY}\nreads = "config"'), "events:config"),
    "what wakes a group": (group('on = "message.*"'), "would have the grant events"),
    "what a group waits for": (group(HOURLY, 'wait_for = { event = "task.*" }'), "grant events"),
    "whom a group asks": (group(HOURLY, 'wait_for = { approval = "x", question = "?" }'), "task.offer"),
    "served domains": (group('serves = "soil"'), "task.accept:soil"),
    "a stronger group's code": (edit('code = "1"', 'code = "2"'), "vault has the grant"),
    "the day's budget": (edit("turns = 500", "turns = 501"), "Only the owner can change budget"),
    "its track's budget": (edit("turns = 5 ", "turns = 6 "), "larger budget of turns"),
    "shedding that budget": (edit("budget = { turns = 5 }", ""), "larger budget of turns"),
    "an agent without it": (group(HOURLY, 'agent = "Go on."'), "larger budget of turns"),
    "an output's limit": (edit('max_on = "5m"', 'max_on = "6m"'), "Only the owner can change outputs"),
    "an output": (group(f'{HOURLY}\nmay = "outputs.valve"'), "would have the grant outputs.valve"),
    "a plugin that it may not call": (f"plugin.add('diary.py', source={TALLY + '#'!r})", "plugins.diary"),
    "the model": (edit("scripted.invalid", "other.invalid"), "Only the owner can change models"),
    "chain caps": (add("[workflows]\nchain_depth = 999"), "Only the owner can change workflows"),
    "who is let in": (add('[connections]\nstrangers = "accept"'), "Only the owner can change connections"),
    "the sandbox": (add('[sandbox]\ncpu = "1h"'), "Only the owner can change sandbox"),
    "publishing": (add("[charter]\npublish = true"), "Only the owner can publish"),
    "a plugin's grants": (f"plugin.add('t.py', source={TALLY!r}, grant=['send'])", "Only the owner can give"),
    "a stronger plugin": (f"plugin.add('Mailer.py', source={TALLY + '#'!r})", "mailer has the grant send"),
    "the same, by name": (
        f"plugin.add('x.py', name='mailer', source={TALLY!r})",
        "mailer has the grant send",
    ),
    "its removal": ("plugin.remove('mailer')", "mailer has the grant send"),
    "a download": ("plugin.add('https://x.invalid/t.py')", "from a URL"),
    "a peer's permissions": ("connect('birch', allow='task')", "Only the owner can say what a peer may do"),
    "granting": ("grant('mailer', ['task'])", "NameError"),
}


async def test_it_can_never_widen_a_grant_a_budget_or_an_outputs_limit(cluster):
    config = thinker("{ budget = { turns = 5 } }", 'may = ["configure"]', more=GUARDED)
    holon = await cluster.holon("alder", config=config)
    await holon.plugin.add("mailer.py", source=TALLY, grant=["send"])
    await holon.plugin.add("diary.py", source=TALLY)
    plugins = await holon.plugin.list()
    for what, (code, said) in WIDENINGS.items():
        assert said in (await attempt(holon, code)).get("error", ""), what
    assert (await holon.config()).text == config and await holon.plugin.list() == plugins
    assert "error" not in await attempt(holon, edit("turns = 5 ", "turns = 4 "))


@pytest.mark.parametrize(
    ("code", "lacking"),
    [
        (add('[charter]\npurpose = "x"'), "configure:charter"),
        (add('[agent]\ninstructions = "x"'), "configure:instructions"),
        (group(HOURLY), "configure:groups"),
        ("plugin.add('memory')", "configure:plugins"),
        ("disconnect('birch')", "configure:connections"),
    ],
)
async def test_each_kind_of_change_needs_its_own_grant(cluster, code, lacking):
    holon = await cluster.holon("alder", config=thinker(group='may = ["configure:roles"]'))
    assert f"lacks the grant {lacking}" in (await attempt(holon, code))["error"]


async def test_a_plugin_that_it_writes_only_asks_for_what_it_needs(cluster):
    holon = await cluster.holon("alder", config=thinker(group='may = ["configure:plugins", "send"]'))
    source = TALLY + "from holon import needs\nneeds('send', why='to tell')"
    await attempt(holon, f"plugin.add('tally.py', source={source!r})")
    (standing,) = await holon.grants()
    assert standing.granted == ("saved",) and [each.grant for each in standing.requested] == ["send"]


async def test_it_changes_roles_and_connections_within_the_owners_policy(cluster):
    alder, birch = await cluster.pair()
    cedar = await cluster.holon("cedar")
    await cluster.connect(birch, cedar)
    await alder.apply(thinker(group='may = ["configure:roles", "configure:connections"]'))
    await birch.introduce("alder", "cedar")
    await settle()
    assert "error" not in await attempt(alder, "role('birch', purpose='Digs'); connect('cedar')")
    await settle()
    await cedar.approve("alder")
    await settle()
    assert (await alder.peer(birch)).role.purpose == "Digs"
    assert ((await alder.peer(cedar)).state, (await alder.peer(cedar)).allowed) == ("connected", ("message",))
    await alder.disconnect("cedar")
    assert "turned away" in (await attempt(alder, "connect('cedar')"))["error"]


async def test_a_serving_agent_may_change_its_own_group(cluster):
    holon = await cluster.holon("alder", config=thinker(group='serves = "soil"\nmay = ["configure:groups"]'))
    assert "error" not in await attempt(holon, edit("Think.", "Think twice."))
