"""When the demo ends: after its story in a script, and at Ctrl-C for somebody who is watching."""

import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

from holon_node.cli.app import app
from holon_node.demos import stage
from tests.end_to_end.processes import PATIENCE_S, Node

STAYING = "Ctrl-C stops them"


@pytest.mark.slow
def test_with_no_terminal_the_demo_ends_after_its_story(tmp_path):
    with Node(tmp_path / "unused") as node:
        told = node.run("demo").stdout
    assert "7. Every history checks out" in told and "--stay" in told and STAYING not in told


@pytest.mark.slow
def test_with_stay_its_nodes_answer_until_ctrl_c_which_removes_them(tmp_path):
    with Node(tmp_path / "unused") as node:
        demo = node.spawn("demo", "--stay", stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True)
        try:
            told = ""
            while STAYING not in told:
                told += (line := demo.stdout.readline())
                assert line, f"the demo ended:\n{told}"
            home = Path(re.search(r"--home (\S+) peers", told)[1])
            assert Node(home).online() == {"irrigation", "tank"}
        finally:
            demo.send_signal(signal.SIGINT)
            status = demo.wait(PATIENCE_S)
    assert status == 0 and not home.exists()


@pytest.mark.parametrize(
    ("terminals", "flags", "stays"),
    [
        (["stdin", "stdout"], [], True),
        (["stdin", "stdout"], ["--once"], False),
        (["stdin"], [], False),
        (["stdout"], [], False),
        ([], ["--stay"], True),
    ],
)
def test_it_stays_only_at_a_terminal_unless_a_flag_says_otherwise(monkeypatch, terminals, flags, stays):
    played = []
    monkeypatch.setattr(stage, "play", lambda name, *, stay, **_: played.append(stay))
    keyboard, terminal = os.openpty()
    with os.fdopen(keyboard), os.fdopen(terminal, "w") as tty, Path(os.devnull).open("w") as nowhere:
        for name in ("stdin", "stdout"):
            monkeypatch.setattr(f"sys.{name}", tty if name in terminals else nowhere)
        app(["demo", *flags], standalone_mode=False)
        monkeypatch.undo()
    assert played == [stays]
