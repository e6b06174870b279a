"""The CLI when no node is running."""

import re
import subprocess
import sys

import pytest
import typer.main

from holon_node.assembly.features import FEATURES
from holon_node.cli.app import app, app_for
from holon_node.cli.client import OFFLINE
from holon_node.core.features import Features
from holon_plugins.errors import Failure
from tests.kit.cli import InProcessCli
from tests.needs import REPOSITORY


@pytest.fixture
def node(tmp_path):
    with InProcessCli(tmp_path / "home") as stopped:
        stopped.run("new", "alder", "--purpose", "Grow")
        yield stopped


def test_a_stopped_home_can_be_configured_read_and_verified(node, tmp_path):
    (tmp_path / "holon.toml").write_text(node.run("config").stdout.replace("Grow", "Prosper"))
    node.run("check", tmp_path)
    assert "charter.purpose: Grow -> Prosper" in node.run("apply", tmp_path).stdout
    assert len(node.events("config.changed")) == 2
    assert node.json("verify")["ok"]
    node.run("new", "birch", "--from", tmp_path)
    assert node.json("config", "--as", "birch")["values"]["charter"]["purpose"] == "Prosper"
    assert "not running" in node.run("doctor", status=1).stdout


def test_a_compile_is_announced_only_when_there_is_one(node, tmp_path, monkeypatch):
    async def give_up(*_):
        raise Failure("unavailable", "Not in this test.")

    assert "ompil" not in node.run("new", "grove", "--from", "installation", "--yes").stderr
    monkeypatch.setenv("HOLON_CACHE", str(tmp_path / "empty"))
    monkeypatch.setattr("holon_plugins.cache.Cache._compile", give_up)
    assert "Compiling Python" in node.run("new", "copse", "--from", "installation", "--yes", status=1).stderr


def test_an_empty_file_does_not_wipe_the_configuration(node, tmp_path):
    (tmp_path / "holon.toml").write_text("\n", encoding="utf-16")
    assert "holon.toml is empty" in node.run("apply", tmp_path, status=1).stderr
    assert "Grow" in node.run("config").stdout


def test_a_command_that_needs_the_node_says_how_to_start_it(node):
    for command in (["status"], ["send", "x", "y"], ["events", "--follow"]):
        assert "Start it with `holon-node run`" in node.run(*command, status=1).stderr


def test_no_mistake_creates_a_home(tmp_path):
    with InProcessCli(tmp_path / "typo") as node:
        assert "holon-node new NAME" in node.run("events", status=1).stderr
        node.run("new", "a\tb\x1b", status=1)
        assert not node.home.exists()


def test_commands_at_the_same_moment_take_turns(node):
    assert [each.wait() for each in [node.spawn("new", f"holon{number}") for number in range(4)]] == [0] * 4
    assert len(node.json("verify")["holons"]) == 5


def test_edit_applies_a_good_change_and_keeps_a_bad_one(node, tmp_path, monkeypatch):
    def edit(script):
        monkeypatch.setenv("VISUAL", f"sed -i.old {script}")
        monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
        return node.run("edit", status=None)

    assert edit("s/Grow/Bloom/").returncode == 0
    failed = edit("s/purpose/porpoise/")
    assert failed.returncode == 1 and "Did you mean purpose?" in failed.stderr
    (kept,) = tmp_path.glob("holon-edit-*/holon.toml")
    assert "porpoise" in kept.read_text() and str(kept) in failed.stderr
    assert node.json("config")["values"]["charter"]["purpose"] == "Bloom"


def test_the_cli_knows_which_operations_work_offline():
    assert {name for name, each in Features(FEATURES).operations.items() if each.offline} == OFFLINE


def commands(group, prefix=""):
    for name, command in group.commands.items():
        yield from (
            commands(command, f"{prefix}{name} ")
            if hasattr(command, "commands")
            else [(prefix + name, command)]
        )


def test_every_command_has_an_example_and_is_in_the_manual():
    manual = "".join(page.read_text() for page in (REPOSITORY / "docs").rglob("*.md"))
    for name, command in commands(typer.main.get_command(app)):
        assert command.help and f"holon-node {name}" in command.epilog, name
        assert f"`{name}" in manual, name


def test_no_help_text_has_a_word_in_square_brackets_which_would_vanish_as_markup():
    def texts(command):
        yield from (command.help, command.epilog, *(each.help for each in command.params))
        for each in getattr(command, "commands", {}).values():
            yield from texts(each)

    assert not [text for text in texts(typer.main.get_command(app)) if re.search(r"\[[a-z]", text or "")]


def test_only_the_command_that_is_named_is_built():
    whole = typer.main.get_command(app)
    for name, command in whole.commands.items():
        narrowed = typer.main.get_command(app_for(["--home", "status", name, "--json"]))
        assert list(narrowed.commands) == [name]
        assert [each.name for each in narrowed.commands[name].params] == [
            each.name for each in command.params
        ]
    assert all(app_for(words) is app for words in ([], ["--help"], ["statsu"], ["--home=x", "status"]))


@pytest.mark.parametrize(
    ("module", "unneeded"),
    [
        ("holon_node.cli.foreground", {"httpx", "rich"}),
        ("holon_plugins.engine.compiler", {"pydantic", "trio"}),
    ],
)
def test_a_process_starts_without_what_it_does_not_need(module, unneeded):
    loaded = subprocess.check_output([sys.executable, "-c", f"import sys, {module}; print(*sys.modules)"])
    assert not unneeded & set(loaded.decode().split())
