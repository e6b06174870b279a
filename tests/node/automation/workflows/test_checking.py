"""What `check` finds before anything runs."""

import re

import pytest

from holon_node.api.offline import check_config
from holon_node.core.config_text import read_files
from holon_node.core.errors import HolonError
from tests.kit.groups import code, emit, group, values, wait
from tests.needs import REPOSITORY

ONE = code("1")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (
            group("g", ONE, on="go", concurency=2),
            "groups.g.concurency: unknown key. Did you mean concurrency?",
        ),
        (group("g", code("1", retrys=1), on="go"), "tracks[0].retrys: unknown key. Did you mean retries?"),
        (group("g", ONE, on={"tpye": "go"}), "Did you mean type?"),
        (group("g", ONE, on={"type": "go", "where": {"n": {"belov": 1}}}), "Did you mean below?"),
        (group("g", ONE, on={"type": "go", "where": {"n": {"below": "1"}}}), "must be a number"),
        (group("g", wait(dealy="1s"), on="go"), "Did you mean delay?"),
        (group("g", code("1", "a", after="b"), code("1", "b"), on="go"), "form a cycle"),
        (group("g", code("1", "a", after="a"), on="go"), "form a cycle: a > a"),
        (group("g", code("1", "look"), code("1", after="lok"), on="go"), "Did you mean look?"),
        (group("g", ONE, ONE, on="go"), "two tracks are called work"),
        (group("g", wait(task="work"), ONE, on="go"), "may not have run by then"),
        (group("g", wait(event={"type": "x", "task": {"same_as": "offer.id"}}), on="go"), "serves"),
        (group("g", code("x = 1\nif x\n"), on="go"), "syntax error in line 2"),
        (group("g", code("return 1"), on="go"), "its last expression"),
        (group("g", code("1\0"), on="go"), "null byte"),
        (group("g", code("1", timeout="2h"), on="go"), "at most 1h"),
        ('timezone = "Europe/Berln"\n', "Did you mean Europe/Berlin?"),
        (group("g", ONE, schedule={"cron": "0 25 * * *"}), "bad hour"),
        (group("g", ONE, schedule={"cron": "0 2 * * *", "every": "1h"}), "exactly one"),
        (group("g", code("1", retries="2"), on="go"), "a whole number, with no quotes"),
        (group("g", ONE, on="go", rest=45), "give the unit"),
        (group("g", code("emit('x', streams=['log'])"), on="go"), 'Add "log" to the group\'s `writes`'),
        (group("g", code("emit('x')"), on="go", writes="log"), "Give it streams="),
        (group("g", code("events(stream='log')"), on="go"), 'Add "log" to the group\'s `reads`'),
        (group("g", code("send('anna', 'x')"), on="go"), 'Add "send:anna"'),
        (group("g", code("plugins.tally.add()"), on="go", may="plugins.other"), 'Add "plugins.tally.add"'),
        (group("g", code("http.get('https://example.org/a')"), on="go"), 'Add "http:https://example.org"'),
        (group("g", code("task.offer('b', 'x', domain='a')"), on="go", may="task:b"), 'Add "task.offer:a"'),
        (group("g", code("files.write('/srv/a', '')"), on="go", may="files.read:/srv"), "files.write"),
        (group("g", ONE, on="go", may="sned"), "did you mean send"),
        (group("g", ONE), "nothing would wake"),
        (group("g", on="go"), "add one that does the work"),
        (group("g", {"name": "a"}, on="go"), "exactly one of code, wait_for"),
        (group("g", {"name": "a", "file": "a.py"}, on="go"), "a.py"),
        (group("a", ONE, serves="x") + group("b", ONE, serves="x"), "a serves x already"),
        (group('"a b"', ONE, on="go"), "cannot be a name"),
        ("groups = 3", "must be a table"),
        ("[groups]\ng = [1]", "must be a table"),
        ('[groups.g]\non = "go"\n[groups.g.tracks]\nname = "a"\ncode = "1"', "[[groups.NAME.tracks]]"),
    ],
)
def test_a_mistake_is_found_with_its_fix(text, words):
    with pytest.raises(HolonError) as caught:
        check_config(text, "holon.toml")
    assert words in str(caught.value) and len(str(caught.value).split("\n")) == 1


def test_an_error_gives_the_line_of_its_own_track():
    text = '[groups.g]\non = "go"\n' + "".join(
        f'[[groups.g.tracks]]\nname = "t{n}"\ncode = "{n}{"(" * (n == 1)}"\n' for n in range(3)
    )
    with pytest.raises(HolonError, match=r"holon.toml:8: groups.g.tracks\[1\].code: syntax error"):
        check_config(text, "holon.toml")


@pytest.mark.parametrize(
    "source", ["def send(x): pass\nsend(1)", "name = 'log'\nemit('x', streams=[name])", "'emit(1)'"]
)
def test_only_a_certain_lack_of_a_grant_is_reported(source):
    assert check_config(group("g", code(source), on="go", writes="log"), "holon.toml")


def test_the_manuals_examples_are_valid():
    pages = "".join(
        (REPOSITORY / "docs/reference" / page).read_text() for page in ("workflows.md", "runs.md")
    )
    examples = re.findall(r"```toml\n(.*?)```", pages, re.DOTALL)
    assert len(examples) >= 6 and all(check_config(each, "the manual")["groups"] for each in examples)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
async def test_a_track_may_name_a_file_whose_text_is_then_kept(holon, tmp_path, encoding):
    text = group("g", {"name": "a", "file": "tracks/a.py"}, on="go")
    (tmp_path / "tracks").mkdir()
    for word in ("grün", "blau"):
        (tmp_path / "tracks/a.py").write_bytes(f"x = '{word}'\r\nx\r\n".encode(encoding))
        assert (await holon.apply(text, files=read_files(tmp_path, text))).seq
        await emit(holon)
    await holon.apply(f"# edited, with no file to hand\n{text}")
    await emit(holon)
    assert await values(holon) == ["grün", "blau", "blau"]


def test_a_file_outside_the_folder_is_not_read(tmp_path):
    (tmp_path / "private").write_text("1")
    (folder := tmp_path / "holon").mkdir()
    (folder / "link.py").symlink_to(tmp_path / "private")
    names = ("../private", str(tmp_path / "private"), "link.py", ".", "a\0", "x" * 5000)
    assert read_files(folder, group("g", *({"name": "a", "file": each} for each in names))) == {}


async def test_code_may_be_indented_with_its_table(holon):
    await holon.apply(group("g", code("    if True:\n        x = 2\n\n    x\n  "), on="go"))
    await emit(holon)
    assert await values(holon) == [2]
