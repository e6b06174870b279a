import pytest

from holon_node import HolonError
from holon_node.api.offline import check_config
from holon_node.assembly.features import FEATURES
from holon_node.core.config_text import read_config
from holon_node.core.features import Features
from tests.needs import REPOSITORY

CLEAN = '''\
timezone = "Europe/Berlin"

[charter]
purpose = """Gießen,
sparsam\u00a0!"""  # a comment
domains = ["irrigation"]

[tasks]
offer_expires = "2h"
'''


def values_of(tmp_path, raw):
    file = tmp_path / "holon.toml"
    file.write_bytes(raw)
    return check_config(read_config(file), str(file))


@pytest.mark.parametrize(
    "raw",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.replace("\n", "\r\n").encode("utf-16"),
        CLEAN.rstrip().encode(),
        CLEAN.replace(" = ", "\u00a0=\u00a0").encode(),
        CLEAN.replace('"2h"', '"2 Hours"').encode(),
        CLEAN.replace('"2h"', '"1 hour, 60 min"').encode(),
        CLEAN.replace("Europe/Berlin", "europe/berlin ").encode(),
        CLEAN.replace('["irrigation"]', '" Irrigation"').encode(),
    ],
    ids=range(10),
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path, raw):
    assert values_of(tmp_path, raw) == {
        "timezone": "Europe/Berlin",
        "charter": {"purpose": "Gießen,\nsparsam\u00a0!", "domains": ["irrigation"]},
        "tasks": {"offer_expires": "2h"},
    }


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ('[charter]\npurpos = "x"', "holon.toml:2: charter.purpos: unknown key. Did you mean purpose?"),
        ("[chartre]", "holon.toml:1: chartre: unknown key. Did you mean charter?"),
        ('[charter]\ntimezone = "UTC"', "holon.toml:2: charter.timezone: this key belongs at the top"),
        ('[sandbox]\ntimezone = "UTC"', "holon.toml:2: sandbox.timezone: this key belongs at the top"),
        (
            '[[groups.a.tracks]]\ntimezone = "UTC"',
            "holon.toml:2: groups.a.tracks[0].timezone: this key belongs at the top",
        ),
        ('purpose = "x"', "holon.toml:1: purpose: this key belongs under [charter]"),
        (
            '\ntimezone = "Berln"',
            "holon.toml:2: timezone: 'Berln' is not a time zone. Did you mean Europe/Berlin?",
        ),
        (
            '[tasks]\noffer_expires = "soon"',
            "holon.toml:2: tasks.offer_expires: 'soon' is not a duration; write it",
        ),
        ("[tasks]\noffer_expires = 30", "holon.toml:2: tasks.offer_expires: give the unit too"),
        ("[tasks]\noffer_expires = 2h", "holon.toml:2: Expected newline"),
        ("[charter]\npurpose = \u201cx\u201d", "Use straight quotes"),
        ('[charter]\npurpose = "a"\npurpose = "b"', "It is set twice"),
        ("```toml\n[charter]\n```", "Delete the lines of backticks"),
        ("[charter]\npurpose = 7", "charter.purpose: this must be text"),
        ('[charter]\ndomains = ["a", "b,c"]', "holon.toml:2: charter.domains[1]: write one domain at a time"),
        (
            'connections.strangers = "maybe"',
            "holon.toml:1: connections.strangers: Input should be 'ask', 'accept'",
        ),
        ('connections.allow = ["root"]', "'root' is not a permission"),
        (
            f"[charter]\naccountabilities = {['é' * 500] * 32}",
            "holon.toml:1: charter: a charter may take 14 KiB",
        ),
        ("a = " + "[" * 5000, "nested too deeply"),
    ],
    ids=range(19),
)
def test_an_error_gives_file_line_key_and_fix(tmp_path, text, error):
    with pytest.raises(HolonError) as caught:
        values_of(tmp_path, text.encode())
    assert error in str(caught.value)


def test_a_legacy_code_page_is_not_guessed_at(tmp_path):
    with pytest.raises(HolonError, match=r"holon\.toml:4: this is not UTF-8 text\. Save the file as UTF-8"):
        values_of(tmp_path, CLEAN.encode("cp1252"))


async def test_apply_records_author_and_difference_once_and_a_bad_file_changes_nothing(cluster):
    a = await cluster.holon("alder", config=CLEAN)
    changed = CLEAN.replace('"2h"', '"3h"')
    applied = await a.apply(changed)
    assert (await a.apply(changed.replace("\n", "\r\n"))).seq is None
    with pytest.raises(HolonError):
        await a.apply("nonsense = 1")
    with pytest.raises(HolonError, match="changed meanwhile"):
        await a.apply(CLEAN, replacing=CLEAN)
    (event,) = (await a.events(after=applied.seq - 1)).events
    assert (event.type, event.data["author"]) == ("config.changed", "owner")
    assert event.data["changes"] == [{"key": "tasks.offer_expires", "old": "2h", "new": "3h"}]
    assert (await a.config()).text == changed


async def test_any_purpose_survives_the_starter_file(cluster):
    purpose = 'Say "hi" \\ {x} \n[connections]\nstrangers = "accept" \x7f\x1b\u00a0😀'
    values = (await (await cluster.holon("alder", purpose=purpose)).config()).values
    assert (values["charter"]["purpose"], values["connections"]["strangers"]) == (purpose, "ask")


async def test_holons_on_one_node_have_their_own_names_and_histories(cluster):
    machine = await cluster.machine()
    with pytest.raises(HolonError, match="no holon yet"):
        await machine.node.holon().emit("note")
    a = await machine.holon("alder")
    await machine.node.holon().emit("note")
    b = await machine.holon("birch")
    with pytest.raises(HolonError, match="already has a holon called"):
        await machine.holon("ALDER")
    with pytest.raises(HolonError, match=r"several holons\. Choose with --as: alder, birch"):
        await machine.node.holon().emit("note")
    assert (len(await a.history("note")), len(await b.history("note"))) == (1, 0)


def test_the_manual_shows_every_key_with_its_default():
    shown = (REPOSITORY / "docs/reference/configuration.md").read_text().split("```toml\n")[1].split("```")[0]
    sections = Features(FEATURES).sections
    values = check_config(shown, "the manual")
    for name, section in sections.items():
        assert section.model.model_validate(values[name]) == section.model.model_validate(
            section.model().model_dump()
        )
        assert all(key in shown for key in section.model.model_fields)
