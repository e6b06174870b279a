"""The `holon` package outside the sandbox, its fakes, and `plugin test`."""

import importlib
import json
import re
import subprocess
import sys
import textwrap

import pytest
from typer.testing import CliRunner

import holon
from holon.testing import FakeHolon
from holon_node.cli.app import app
from holon_plugins import Limits, trials
from holon_plugins.bundling import carrying
from tests.needs import REPOSITORY
from tests.node.automation.sandbox.guests import value

MANUAL = (REPOSITORY / "docs/how-to/plugin-kit.md").read_text()


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(
            textwrap.dedent(content).encode() if isinstance(content, str) else content
        )


@pytest.fixture
def manual(tmp_path):
    """The files that the manual has its reader write."""
    files = dict(re.findall(r"`([\w/]+\.py)`[^`]*:\n\n```python\n(.*?)```", MANUAL, re.DOTALL))
    write(tmp_path, files | {f"notes/{name}": each for name, each in carrying("markdown").items()})
    return tmp_path


async def outcomes(path, **limits):
    return [each async for each in trials.run_trials(trials.subject_at(path), Limits(**limits))]


async def test_the_manuals_tests_pass_in_the_sandbox(manual):
    for path, count in (("notes", 3), ("water.py", 2)):
        found = await outcomes(manual / path, cpu_s=60)
        assert [(each.outcome, each.problem) for each in found] == [("passed", "")] * count


@pytest.mark.slow
def test_the_manuals_files_pass_pytest_and_strict_mypy_which_finds_a_wrong_call(manual):
    def run(*command):
        return subprocess.run([sys.executable, "-m", *command], cwd=manual, capture_output=True, text=True)

    assert "4 passed" in run("pytest", "-q", "--disable-plugin-autoload").stdout
    write(
        manual,
        {"wrong.py": "from holon import outputs, peers\noutputs.valve.on(second=1)\npeers()[0].nmae\n"},
    )
    checked = run("mypy", "--strict", "--follow-imports=silent", "--disable-error-code=import-untyped", ".")
    assert re.findall(r"^(\S+): error", checked.stdout, re.MULTILINE) == ["wrong.py:2", "wrong.py:3"]


async def test_each_test_has_its_own_outcome_and_a_limit_costs_no_other(tmp_path):
    tests = """
        import pytest
        from holon import saved

        @pytest.fixture
        def two():
            yield 2

        @pytest.mark.parametrize("number", [2, 3])
        def test_equal(two, number):
            print("looking")
            assert number == two

        def test_greedy():
            bytearray(1 << 30)

        def test_needs_a_fake():
            with pytest.raises(Exception, match="FakeHolon"):
                saved["key"] = 1
            pytest.skip()
        """
    write(tmp_path, {"test_some.py": tests, "test_typo.py": "def ("})
    found = await outcomes(tmp_path)
    assert [each.outcome for each in found] == ["passed", "failed", "failed", "skipped", "failed"]
    assert "3 was compared with 2" in found[1].problem
    assert ('"test_some.py", line 12' in found[1].problem, found[1].output) == (True, "looking\n")


@pytest.mark.parametrize("words", [["My-Greeter.py"], ["calendar", "--folder"]])
def test_a_new_plugin_passes_its_own_test_with_no_node(tmp_path, words):
    def run(*arguments):
        return CliRunner().invoke(app, ["--home", str(tmp_path / "home"), "plugin", *arguments, "--json"])

    path = str(tmp_path / words[0])
    file = json.loads(run("new", path, *words[1:]).stdout)["file"]
    assert json.loads(run("test", path).stdout)["passed"] == 2
    with open(file, "a") as opened:  # noqa: PTH123
        opened.write("\n@function(effect='read')\ndef untyped(): ...\n")
    assert (run("test", path).exit_code, (tmp_path / "home").exists()) == (1, False)


def test_the_fake_keeps_time_for_handlers_and_holds_a_function_to_its_effect(tmp_path, monkeypatch):
    source = """
        import time
        from datetime import UTC, datetime
        from holon import emit, every, function, on_start, on_timer, saved, timers

        @on_start
        def begin(): timers.set("tea", "90s")

        @on_timer
        def wake(name): emit(name, {"at": datetime.now(UTC)})

        @every(seconds=60)
        def look(): saved["looks"] = [*saved.get("looks", []), time.time() % 3600]

        @function(effect="read")
        def peek() -> None: look()
        """
    write(tmp_path, {"kettle.py": source})
    monkeypatch.syspath_prepend(tmp_path)
    kettle = importlib.import_module("kettle")
    with FakeHolon(now="2030-05-01T06:00Z") as fake:
        fake.start(kettle)
        fake.advance("2m")
        assert (fake.saved["looks"], fake.emitted("tea")) == (
            [0, 60, 120],
            [{"at": "2030-05-01T06:01:30+00:00"}],
        )
        with pytest.raises(holon.Denied, match=r"may not call saved\.change"):
            kettle.peek()
    assert kettle.time is sys.modules["time"]


PROBE = """
from holon import emit, events, peers, send, choose, trust, task, HolonError

def refusal(call):
    try:
        call()
    except HolonError as error:
        return error.code

emit("bed.dry", {"bed": 1}, streams=["beds"])
page = events(stream="beds")
results = [page, page.events[0], peers()[0], peers()[0].charter]
results += [send("birch", "Hi"), trust("birch"), choose("water")]
wrong = [lambda: emit(), lambda: emit("a.b", stream="x"), lambda: send("nobody", "Hi"), lambda: task.ofer()]
[[sorted(each) for each in results], page.events[0].data, [refusal(each) for each in wrong]]
"""


async def test_code_gets_the_same_shapes_and_refusals_from_the_fake_as_from_a_node(cluster, tmp_path):
    alder, birch = await cluster.holon("alder"), await cluster.holon("birch", domains=["water"])
    await alder.join((await birch.invite(allow=["message", "task"])).ticket)
    write(tmp_path, {"probe.py": PROBE})
    with FakeHolon() as fake:
        fake.add_peer("birch", domains=["water"])
        faked = fake.run_track(tmp_path / "probe.py")
    assert faked == await value(alder, PROBE)
