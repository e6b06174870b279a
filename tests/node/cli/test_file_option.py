"""`--file` and `attachment`, between two real nodes."""

import random

from tests.end_to_end.processes import wait_until
from tests.kit.cli import InProcessCli

PLUGIN = '''from holon import function

@function(effect="read")
def double(n: int) -> int:
    """Doubles."""
    return 2 * n
'''


def test_a_large_draft_and_a_plugin_change_hands(tmp_path):
    draft, plugin, saved = tmp_path / "draft.bin", tmp_path / "twice.py", tmp_path / "saved"
    draft.write_bytes(random.Random(1).randbytes(9_000_000))
    plugin.write_text(PLUGIN)
    saved.mkdir()
    with InProcessCli(tmp_path / "a") as a, InProcessCli(tmp_path / "b") as b:
        for node in (a, b):
            node.start(wait=False)
        a.ready().call("new", name="alder")
        b.ready().call("new", name="birch")
        a.call("join", ticket=b.call("invite", allow="task")["ticket"])
        assert "not a plain file" in a.run("send", "birch", "--file", saved, status=1).stderr
        task = a.json("task", "offer", "birch", "Parse it", "--domain", "tools", "--file", draft)["id"]
        wait_until(lambda: b.call("task.list")["tasks"], "the offer")
        b.run("attachment", "save", "draft.bin", "--to", saved)
        assert (saved / "draft.bin").read_bytes() == draft.read_bytes()
        assert "exists" in b.run("attachment", "save", "draft.bin", "--to", saved, status=1).stderr
        b.call("task.accept", id=task)
        b.run("task", "complete", task, "Use this", "--file", plugin)
        assert "twice.py (" in a.run("task", "wait", task).stdout
        source = a.run("attachment", "save", "twice.py", "--to", "-").stdout
        assert source == PLUGIN
        (saved / "twice.py").write_text(source)
        a.run("plugin", "add", saved / "twice.py")
        assert a.call("code", source="plugins.twice.double(n=4)")["value"] == 8
