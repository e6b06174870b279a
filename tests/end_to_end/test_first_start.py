"""A node on a machine that has not compiled the sandbox yet."""

import sys
from pathlib import Path

import pytest

from tests.end_to_end.processes import Node, wait_until
from tests.needs import need


@pytest.mark.slow
def test_a_node_begins_to_compile_unasked_goes_on_answering_and_leaves_no_compiler(tmp_path, monkeypatch):
    need(sys.platform == "linux", "needs /proc")
    monkeypatch.setenv("HOLON_CACHE", str(tmp_path / "cache"))

    def is_running(pid):
        return (stat := Path(f"/proc/{pid}/stat")).exists() and ") Z" not in stat.read_text()

    with Node(tmp_path / "home") as node:
        node.start()
        wait_until((tmp_path / "cache/compiled/lock").exists, "the compiler starts")
        assert "Python" in node.call("sandbox.compiling") and node.call("status")["addresses"]
        threads = Path(f"/proc/{node.process.pid}/task")
        (compiler,) = "".join(each.read_text() for each in threads.glob("*/children")).split()
        node.process.kill()
        wait_until(lambda: not is_running(compiler), "the compiler ends")
    assert not list(tmp_path.glob("cache/compiled/*.cwasm"))
