"""The memory and the fetcher, which are added and granted like any other plugin."""

import hashlib
import re

import pytest

from tests.kit.cluster import settle
from tests.needs import REPOSITORY
from tests.node.automation.sandbox.guests import data_of, error, value
from tests.node.upkeep.retention.time_skips import WEEK, days_pass, numbers, rows


@pytest.fixture
async def ask(holon):
    assert (await holon.plugin.add("memory")).granted == ("saved",)
    return lambda source: value(holon, f"m = plugins.memory\n{source}")


async def test_findings_are_found_by_their_words_with_source_and_time_after_a_restart(holon, ask):
    await ask("m.remember('The soil in bed 1 drains fast', 'event:7', observed='2020-05-01T09:30+02:00')")
    await ask("m.remember('Tomatoes want soil at pH 6; Düngung weekly', 'https://example.org')")
    await ask("m.remember('The tank is full 水箱已满', 'tank')")
    await holon.machine.restart()
    (found,) = await ask("m.search('DRAIN')")
    assert (found["source"], found["observed"], found["status"]) == (
        "event:7",
        "2020-05-01T07:30:00Z",
        "current",
    )
    queries = ["soil tomato", "dungung", "水箱", "", "cucumber", "?!"]
    ids = await ask(f"[[each['id'] for each in m.search(query)] for query in {queries}]")
    assert ids == [[2, 1], [2], [3], [3, 2, 1], [], []]


async def test_findings_conflict_until_one_supersedes_them(holon, ask):
    await ask("m.remember('Basil', 'Ada', 'bed1/crop')")
    assert await ask("m.remember('basil ', 'Bo', 'Bed1/Crop')['conflicts']") == []
    assert await ask("m.remember('Chard', 'Cy', 'bed1/crop')['conflicts']") == [1, 2]
    assert await ask("m.conflicts()") == {"bed1/crop": [1, 2, 3]}
    await ask("m.remember('Kale', 'a look', supersedes=[1, 2, 3])")
    await holon.machine.restart()
    assert await ask("m.conflicts(), [each['text'] for each in m.search(subject='bed1/crop')]") == [
        {},
        ["Kale"],
    ]
    assert await ask("m.get(3)['status'], m.get(3)['superseded_by']") == ["superseded", 4]


async def test_an_expired_finding_is_left_out_unless_asked_for(ask):
    await ask("m.remember('Frost tonight', 'forecast', 'sky', observed='2020-01-01', expires='2020-01-02')")
    assert await ask("m.remember('Mild', 'forecast', 'sky', expires='2999-01-01')['conflicts']") == []
    assert await ask("m.search('frost'), m.search('frost', stale=True)[0]['status']") == [[], "expired"]
    assert await ask("m.prune(), m.forget(2), m.forget(2), m.search(stale=True)") == [1, True, False, []]


async def test_retention_keeps_a_findings_source_while_it_is_there_and_the_deployment_for_good(
    holon, ask, monkeypatch
):
    await holon.apply(WEEK)
    one, two, _, _ = [(await holon.emit(each)).seq for each in ("seen", "seen", "seen", "last")]
    await ask(f"for source in 'event:{one}', 'Event {two}', 'event:{two}': m.remember('Dry', source)")
    monkeypatch.setattr("holon_node.automation.sandbox.capabilities.saved.CITATIONS", 3)
    assert "3 keys that name an event" in await error(holon, "plugins.memory.remember('Wet', 'event:1')")
    await days_pass(8, holon)
    assert await numbers(holon, "seen") == [one, two]
    await ask("m.forget(1), m.forget(2)")
    await days_pass(1, holon)
    assert await numbers(holon, "seen") == [two]
    assert [each.type for each in await holon.history(stream="plugins")] == ["plugin.added", "grant.given"]
    await holon.plugin.remove("memory", forget=True)
    assert not rows(holon, "saved_citations")


async def test_a_wrong_finding_changes_nothing(holon, ask):
    for arguments, words in {
        "'a', ' '": "source must have",
        "'a', 'b', expires='tomorrow'": "a time like",
        "'a', 'b', expires='2001-01-01'": "later than observed",
        "'a', 'b', supersedes=[9]": "no finding 9",
    }.items():
        assert words in await error(holon, f"plugins.memory.remember({arguments})")
    assert await ask("m.search(stale=True)") == []


PAGE = """<html><head><meta charset="windows-1252"><title> Caf\xe9  notes </title><style>p {}</style></head>
<body><h1>Beds</h1><script>hidden()</script><p>Water &amp;
<a href="/wait">then <b>wait</b></a>.</p></body></html>""".encode("cp1252")


async def test_the_fetcher_gives_text_to_cite_from_a_granted_origin_only(live, web):
    url = web.serve("/page", PAGE, content_type="text/html")
    await live.plugin.add("fetcher")
    assert f"holon-node grant fetcher {web.grant}" in await error(live, f"plugins.fetcher.fetch({url!r})")
    await live.grant("fetcher", [web.grant])
    page = await value(live, f"plugins.fetcher.fetch({url!r})")
    assert (page["title"], page["text"], page["next"]) == ("Café notes", "Beds\nWater & then wait.", None)
    assert page["links"] == [{"text": "then wait", "url": f"{web.origin}/wait"}]
    assert page["sha256"] == hashlib.sha256(PAGE).hexdigest()
    part = await value(live, f"plugins.fetcher.fetch({url!r}, offset=5, length=5)")
    assert (part["text"], part["next"]) == ("Water", 10)
    picture = web.serve("/picture", b"\x89PNG", content_type="image/png")
    assert "is image/png" in await error(live, f"plugins.fetcher.fetch({picture!r})")


def example(page, starting):
    blocks = re.findall(r"```python\n(.*?)```", (REPOSITORY / "docs" / page).read_text(), re.DOTALL)
    return next(each for each in blocks if each.startswith(starting))


async def test_the_manuals_plugins_work_as_written(holon, tmp_path):
    await holon.plugin.add("tally.py", source=example("how-to/plugins.md", '"""Counts'))
    assert await value(holon, "plugins.tally.add(amount=2)") == 2
    assert (await holon.plugin.add("log.py", source=example("reference/grants.md", '"""Reads'))).requested
    watcher = example("how-to/plugins.md", '"""Reports').replace("/srv/inbox", str(tmp_path))
    added = await holon.plugin.add("inbox.py", source=watcher)
    await holon.grant("inbox", [each.grant for each in added.requested])
    await settle(100)
    (tmp_path / "letter").touch()
    await settle(100)
    assert await data_of(holon, "inbox.changed") == [{"names": []}, {"names": ["letter"]}]
