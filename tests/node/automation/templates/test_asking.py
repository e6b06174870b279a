"""`new --from` on a terminal and in a script."""

import os
import pty
import subprocess

from holon_node.core import template_files
from tests.end_to_end.processes import Node, environment
from tests.node.automation.templates.test_templates import PORCH


def test_new_asks_again_after_a_mistake_and_makes_nothing_without_a_yes(tmp_path):
    template_files.write_folder(tmp_path / "porch", PORCH)
    with Node(tmp_path / "home") as node:
        keyboard, terminal = pty.openpty()
        os.write(keyboard, b"\nthe shed\n\n\nsoon\n1h\n\nn\n")
        command = node.command("new", "porch", "--from", tmp_path / "porch", "--set", "token=")
        done = subprocess.run(command, stdin=terminal, env=environment(), capture_output=True, text=True)
        os.close(keyboard), os.close(terminal)
        assert done.returncode == 1 and not node.home.exists()
        for words in (
            "needs an answer",
            "not a duration",
            "partner in water may",
            'expires = "1h"',
            "Create it?",
        ):
            assert words in done.stderr

        done = node.run(
            "new", "porch", "--from", tmp_path / "porch", "--set", "place=a=b", "--set", "site=http://x"
        )
        assert "plugin tally may" in done.stderr and "http:http://x" in done.stderr
        node.run("template", "export", tmp_path / "again")
        assert "Greet people at a=b" in (tmp_path / "again/holon.toml").read_text()


def test_answers_that_are_wrong_only_together_need_not_all_be_typed_again(tmp_path):
    with Node(tmp_path / "home") as node:
        keyboard, terminal = pty.openpty()
        rest = "\n" * 8
        os.write(
            keyboard, f"tasmota=air\ngpio=17\n\n\n25{rest[:6]}y\ntasmota=air field=x{rest}\n\nn\n".encode()
        )
        command = node.command("new", "bed", "--from", "irrigation", "--set", "ntfy=")
        done = subprocess.run(
            command, stdin=terminal, env=environment(), capture_output=True, text=True, timeout=120
        )
        os.close(keyboard), os.close(terminal)
    for words in ("say which value with `field`", "[gpio=17]", "in % [25]", "outputs.valve = { gpio = 17"):
        assert words in done.stderr
    assert "Longitude" not in done.stderr and "wait for the tank" not in done.stderr
