"""`template upgrade` keeps the answers, and drops no edit of the owner's without being told to."""

import io
import subprocess
import tarfile
import tomllib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from holon_node import HolonError
from holon_node.automation.templates import blanks
from holon_node.automation.templates.manifests import open_template
from holon_node.automation.templates.upgrades.merge import at, merge, nodes
from holon_node.core import template_files
from tests.end_to_end.releases import RELEASES
from tests.kit.cluster import Resident, settle
from tests.needs import REPOSITORY, need

OLD = {
    "holon.toml": """\
[charter]
purpose = "Greet people at {{ place }}"

[settings]
place = {{ place }}

[alerts]
ntfy = {{ ntfy }}

[groups.greet]
on = "message.received"
rest = {{ rest }}
max_age = "1h"
may = ["send"]

[[groups.greet.tracks]]
name = "first"
file = "first.py"

[[groups.greet.tracks]]
name = "last"
code = "2"
""",
    "template.toml": """\
[questions]
place = { ask = "Where?" }
rest = { ask = "Rest", type = "duration", default = "1m" }
ntfy = { ask = "ntfy", type = "secret", optional = true }
""",
    "first.py": "1\n",
}
NEW = {
    "holon.toml": OLD["holon.toml"]
    .replace(
        "place = {{ place }}", "place = {{ place }}\n# newly a setting\nrest = {{ rest }}\nloud = {{ loud }}"
    )
    .replace('"message.received"\nrest = {{ rest }}', '"message.received"\nrest = { setting = "rest" }')
    .replace('"1h"', '"2h"')
    .replace('["send"]', '["send", "peers"]')
    + '\n[[groups.greet.tracks]]\nname = "added"\ncode = "3"\n',
    "template.toml": OLD["template.toml"] + 'loud = { ask = "Loud?", type = "yes-no", default = false }\n',
    "first.py": "11\n",
}
ANSWERS = {"place": "the porch", "ntfy": "http://127.0.0.1:9/topic"}


async def made(cluster, *edits, code=None, files=OLD):
    machine = await cluster.machine()
    created = await machine.node.template.new("porch", files=files, answers=ANSWERS)
    porch = Resident(machine, "porch", created.id)
    await edit(porch, *edits, code=code)
    return porch


async def edit(holon, *edits, code=None):
    text = (await holon.config()).text
    for old, new in edits:
        assert old in text
        text = text.replace(old, new)
    await holon.apply(text, files=code)


async def upgraded(holon, **options):
    seen = await holon.upgrade(**options)
    assert (await holon.upgrade(confirm=seen.fingerprint, **options)).state == "applied"
    return await holon.config()


async def test_an_unedited_holon_becomes_what_the_new_template_would_make(cluster):
    porch = await made(cluster)
    before, seen = await porch.config(), await porch.upgrade(files=NEW)
    assert await porch.config() == before
    assert '-max_age = "1h"\n' in seen.difference and "\n+11\n" in seen.difference
    assert [(each.holder, each.grant) for each in seen.grants] == [("group:greet", "peers")]
    after = await upgraded(porch, files=NEW)
    assert after.text == (await porch.machine.node.template.plan(files=NEW, answers=ANSWERS)).config
    assert after.files == {"first.py": "11\n"} and await porch.secret.list() == ["NTFY"]
    assert (await porch.upgrade(files=NEW)).state == "current"


async def test_edits_and_comments_stay_and_an_edited_answer_follows_its_blank(cluster):
    porch = await made(
        cluster,
        ('rest = "1m"', 'rest = "7m"  # the bell is slow'),
        ('["send"]', '["trust"]'),
        ('name = "last"', 'name = "mine"\ncode = "5"\n\n[[groups.greet.tracks]]\n# ends it\nname = "last"'),
        (
            "[alerts]",
            '# for Sundays\n[groups.own]\non = "x.y"\ntracks = [{ name = "a", code = "1" }]\n[alerts]',
        ),
    )
    after = await upgraded(porch, files=NEW, answers={"loud": "yes"})
    written = tomllib.loads(after.text)
    assert written["settings"] == {"place": "the porch", "rest": "7m", "loud": True}
    greet = written["groups"]["greet"]
    assert set(greet["may"]) == {"trust", "peers"} and greet["max_age"] == "2h"
    assert [each["name"] for each in greet["tracks"]] == ["first", "mine", "last", "added"]
    assert "own" in written["groups"]
    for comment in (
        "# the bell is slow\nrest = {",
        "# ends it\n",
        "# for Sundays\n[groups.own]",
        "# newly a",
    ):
        assert after.text.count(comment) == 1, after.text
    assert (await porch.upgrade(files=NEW)).state == "current"


async def test_a_conflict_changes_nothing_until_it_is_settled_and_what_is_given_up_is_recorded(cluster):
    porch = await made(cluster, ('"1h"', '"5h"'), code={"first.py": "'mine'\n"})
    before, seen = await porch.config(), await porch.upgrade(files=NEW)
    assert [(each.key, each.yours, each.template) for each in seen.conflicts] == [
        ("groups.greet.max_age", '"5h"', '"2h"'),
        ("first.py", "'mine'\n", "11\n"),
    ]
    for options, said in [
        ({"keep": ["first.py"]}, "both changed groups.greet.max_age"),
        ({"take": ["frist.py"]}, "The conflicts are: groups.greet.max_age, first.py"),
        ({"take": ["all"], "keep": ["all"]}, "both keep and take"),
    ]:
        with pytest.raises(HolonError, match=said):
            await porch.upgrade(files=NEW, confirm=seen.fingerprint, **options)
    assert await porch.config() == before
    after = await upgraded(porch, files=NEW, keep=["all"], take=["first.py"])
    assert 'max_age = "5h"' in after.text and after.files == {"first.py": "11\n"}
    (event,) = await porch.history("template.upgraded")
    assert event.data["dropped"] == {"first.py": "'mine'\n"}
    assert (await porch.upgrade(files=NEW)).state == "current"  # it does not ask again


async def test_edited_code_that_no_track_runs_any_more_is_not_dropped_unasked(cluster):
    porch = await made(cluster, code={"first.py": "'mine'\n"})
    without = NEW | {"holon.toml": NEW["holon.toml"].replace('file = "first.py"', 'code = "0"')}
    assert [each.key for each in (await porch.upgrade(files=without)).conflicts] == ["first.py"]
    with pytest.raises(HolonError, match="cannot be kept"):
        await porch.upgrade(files=without, keep=["all"])
    assert not (await upgraded(porch, files=without, take=["all"])).files


async def test_a_secret_that_is_answered_anew_is_stored_and_never_shown(cluster):
    porch, answers = await made(cluster), {"ntfy": "http://127.0.0.1:9/hunter2"}
    assert "hunter2" not in str(await porch.upgrade(files=NEW, answers=answers))
    await upgraded(porch, files=NEW, answers=answers)
    assert porch.machine.runtime.keys.secrets(porch.id) == {"NTFY": answers["ntfy"]}
    assert "hunter2" not in str(await porch.history())


async def test_only_the_difference_that_was_shown_is_applied(cluster):
    porch = await made(cluster)
    seen = await porch.upgrade(files=NEW)
    with pytest.raises(HolonError, match="changed meanwhile"):
        await porch.upgrade(files=NEW | {"first.py": "'something else'\n"}, confirm=seen.fingerprint)


async def test_edits_that_do_not_fit_the_new_version_are_refused_by_their_key(cluster):
    porch = await made(cluster, ('code = "2"', 'code = "2"\nafter = ["first"]'))
    renamed = NEW | {"holon.toml": NEW["holon.toml"].replace('name = "first"', 'name = "start"')}
    with pytest.raises(HolonError, match=r"(?s)do not fit the new version.*first"):
        await porch.upgrade(files=renamed)


async def test_with_no_known_origin_whatever_differs_counts_as_the_owners(cluster):
    machine = await cluster.machine()
    text = (await machine.node.template.plan(files=OLD, answers={"place": "the gate"})).config
    created = await machine.node.new("gate", config=text, files={"first.py": "1\n"})
    gate = Resident(machine, "gate", created.id)
    with pytest.raises(HolonError, match="Name it with --from"):
        await gate.upgrade()
    conflicts = {each.key for each in (await gate.upgrade(files=NEW)).conflicts}
    assert conflicts == {"groups.greet.rest", "groups.greet.max_age", "first.py"}
    assert (await upgraded(gate, files=NEW, take=["all"])).values["settings"]["place"] == "the gate"


async def test_a_running_plugin_is_replaced_unless_the_owner_has_their_own(cluster):
    def with_plugin(files, number):
        source = '"""N."""\nfrom holon import function\n@function(effect="read")\n'
        source += f'def n() -> int:\n "N."\n return {number}\n'
        return files | {"plugins/number.py": source}

    porch = await made(cluster, files=with_plugin(OLD, 1))
    assert (await porch.code("plugins.number.n()")).value == 1
    await upgraded(porch, files=with_plugin(NEW, 2))
    await settle()
    assert (await porch.code("plugins.number.n()")).value == 2
    await porch.plugin.add("number.py", source=with_plugin({}, 7)["plugins/number.py"])
    assert (await porch.upgrade(files=with_plugin(NEW, 2))).state == "current"
    assert [each.key for each in (await porch.upgrade(files=with_plugin(NEW, 3))).conflicts] == [
        "plugin:number"
    ]


_trees = st.recursive(
    st.integers(0, 2), lambda inner: st.dictionaries(st.sampled_from("abc"), inner), max_leaves=6
)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(_trees, _trees, _trees)
def test_each_value_that_the_owner_set_is_kept_or_is_in_a_conflict(base, owners, templates):
    asked = []
    merged = merge(base, owners, templates, lambda path, _, theirs: (asked.append(path), theirs)[1])
    for path, value in nodes(owners):
        if isinstance(value, int) and value != at(base, path):
            assert at(merged, path) == value or any(path[: len(each)] == each for each in asked)


@pytest.fixture(scope="module")
def released_templates():
    folder = "node/holon_node/templates/shipped"
    done = subprocess.run(
        ["git", "-C", REPOSITORY, "archive", f"{RELEASES[0]}:{folder}"], capture_output=True
    )
    need(done.returncode == 0, "needs the first release in git history")
    found = {}
    with tarfile.open(fileobj=io.BytesIO(done.stdout)) as archive:
        for each in filter(tarfile.TarInfo.isfile, archive):
            name, file = each.name.split("/")
            found.setdefault(name, {})[file] = archive.extractfile(each).read().decode()
    return found


def answers_for(questions, tmp_path):
    special = {"library": str(tmp_path), "site": str(tmp_path), "timezone": "Europe/Berlin"}
    return {
        key: special.get(key) or each.example.partition(", ")[0].replace("HOST", "127.0.0.1") or "x"
        for key, each in questions.items()
        if each.default is None and not each.optional and each.when is None
    }


async def test_a_holon_of_each_released_template_is_recognised_and_upgrades_without_a_conflict(
    cluster, released_templates, tmp_path
):
    machine = await cluster.machine()
    assert len(released_templates) == 16
    for name, files in released_templates.items():
        answers = answers_for(open_template(name, files).manifest.questions, tmp_path)
        text = (await machine.node.template.plan(files=files, answers=answers)).config
        created = await machine.node.new(name, config=text, files=files)
        seen = await Resident(machine, name, created.id).upgrade()
        limits = ("outputs.valve.rest",) if name == "irrigation" else ()
        assert (seen.template, seen.conflicts, seen.kept) == (name, (), limits)
        assert seen.state == "ready", name


@pytest.mark.parametrize(
    ("name", "change", "conflicts", "values"),
    [
        (
            "irrigation",
            ('rest = "45m"', 'rest = "3h"'),
            [],
            {"outputs.valve.rest": "3h", "settings.soak": "45m"},
        ),
        ("irrigation", ('"45m"', '"20m"'), [], {"outputs.valve.rest": "20m", "settings.soak": "20m"}),
        ("irrigation", ("dry_below = 30", "dry_below = 40"), [], {"settings.dry_below": 40}),
        (
            "irrigation",
            ('timeout = "45m"', 'timeout = "5m"'),
            ["groups.water.tracks.hold_off"],
            {"settings.soak": "45m"},
        ),
        ("ventilation", ("above = 26", "above = 30"), ["groups.hurry"], {"settings.day": 26}),
        ("water-tank", ('fresh = "', 'fresh = "1'), ["settings.fresh"], {}),
    ],
)
async def test_an_edit_of_a_released_holon_is_followed_only_if_it_stands_for_the_whole_answer(
    cluster, released_templates, tmp_path, name, change, conflicts, values
):
    machine, files = await cluster.machine(), released_templates[name]
    answers = answers_for(open_template(name, files).manifest.questions, tmp_path)
    text = (await machine.node.template.plan(files=files, answers=answers)).config
    holon = Resident(machine, name, (await machine.node.new(name, config=text, files=files)).id)
    await edit(holon, change)
    assert [each.key.removesuffix(".timeout") for each in (await holon.upgrade()).conflicts] == conflicts
    written = tomllib.loads((await upgraded(holon, take=["all"])).text)
    assert {key: at(written, key.split(".")) for key in values} == values


def test_a_shipped_template_can_be_read_with_any_part_left_out():
    """An upgrade fills the newest version with the defaults alone, to see where each answer stands."""
    for name in template_files.shipped():
        template = open_template(name, None)
        values = {key: each.default for key, each in template.manifest.questions.items()}
        assert "charter" in tomllib.loads(blanks.fill(template.config, name, values))
