"""Code and plugins on real nodes, through the command line."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.end_to_end.processes import Node, environment, wait_until
from tests.needs import REPOSITORY, need, need_program
from tests.node.automation.sandbox.guests import TALLY
from tests.node.automation.sandbox.servers import WebServer


def test_a_new_plugin_is_added_called_replaced_and_outlives_a_kill(running, tmp_path):
    (tank,) = running("tank")
    file = tmp_path / "My-Greeter.py"
    tank.run("plugin", "new", file)
    assert "exists" in tank.run("plugin", "new", file, status=1).stderr
    assert "plugins.my_greeter.greet(visitor: str) -> str" in tank.run("plugin", "add", file).stdout
    assert tank.json("code", "-", stdin="\ufeffplugins.my_greeter.greet('Ada')")["value"] == "Hello, Ada!"

    file.write_text(file.read_text() + "def (:\n")
    assert "goes on serving" in tank.run("plugin", "add", file, status=1).stderr
    file.write_text(
        file.read_text().replace("def (:", "from holon import needs\nneeds('peers', why='\\x1b[2J')")
    )
    added = tank.run("plugin", "add", file).stdout
    assert "holon-node grant my_greeter peers" in added
    assert "holon-node grant my_greeter peers" in tank.run("requests").stdout
    assert "\x1b" not in added + tank.run("plugin", "show", "my_greeter").stdout + tank.log()
    hiding = TALLY + "# \x1b[8m\u202e harmless\rhidden = 1\n"
    tank.run("code", "-", stdin=f"plugin.add('own.py', source={hiding!r})")
    assert (
        "    9  # \\x1b[8m\\u202e harmless\n   10  hidden = 1\n" in tank.run("plugin", "show", "own").stdout
    )
    tank.run("plugin", "remove", "own")
    assert tank.json("grant", "my_greeter", "--requested")["granted"] == ["saved", "peers"]
    tank.run("revoke", "my_greeter", "peers")
    assert "saved" in tank.run("grants").stdout

    tank.kill()
    tank.start()
    assert tank.run("plugin", "rollback", "my_greeter").stdout.startswith("Rolled back my_greeter")
    assert tank.run("plugin", "call", "my_greeter", "visits").stdout == '{"Ada": 1}\n'
    tank.run("plugin", "remove", "my_greeter")
    assert "no plugins" in tank.run("plugin", "list").stdout
    tank.run("verify")


def test_a_failure_exits_1_with_the_users_lines_and_harmless_output(running):
    (tank,) = running("tank")
    command = tank.command("code", "print('\\x1b[2Jseen')\n1 / 0")
    done = subprocess.run(command, capture_output=True, text=True, env=environment())
    assert (done.returncode, done.stdout) == (1, "\\x1b[2Jseen\n")
    assert 'File "<code>", line 2' in done.stderr


@pytest.mark.slow
def test_each_bad_input_ends_in_a_clear_error_while_the_node_answers_its_peer(running, tmp_path):
    tank, pump = running("tank", "pump")
    pump.join(tank)
    (tmp_path / "granted").mkdir()
    (tmp_path / "granted/link").symlink_to(tmp_path / "tank.log")
    files = {"may": [f"files:{tmp_path}/granted"]}

    # This one spins for as long as the test lasts.
    spinner = tank.spawn("code", "emit('spinning')\nwhile True: pass", "--cpu", "1h", "--timeout", "1h")
    wait_until(lambda: tank.call("events", type="spinning")["events"], "it spins")
    with WebServer() as web, WebServer() as other:
        moved = web.serve("/moved", status=302, location=other.serve("/"))
        cases = [
            ("while True: pass", {"cpu": "200ms"}, "s of CPU"),
            ("import time; time.sleep(3600)", {}, "time limit of 30 s"),
            ("x = []\nwhile True: x.append(bytes(10**6))", {}, "64 MiB"),
            (
                "import sys; sys.setrecursionlimit(10**8)\nf = lambda _: [*map(f, [0])]\nf(0)",
                {},
                "stack",
            ),
            ("while True: print('x' * 9999)", {}, "flooding"),
            ("files.read('../tank.log')", files, "leads out of the granted folder"),
            ("files.read('link')", files, "leads out of the granted folder"),
            (f"http.get({moved!r})", {"may": [web.grant]}, f"lacks the grant {other.grant}"),
        ]
        for source, options, words in cases:
            pump.call("send", peer="tank", text=words)
            assert words in tank.call("code", source=source, **options)["error"]["message"]
        assert other.requests == []
    (tmp_path / "broken.wasm").write_bytes(b"\0asm\r\0\1\0" + bytes(range(256)))
    assert "not a valid WebAssembly" in tank.run("plugin", "add", tmp_path / "broken.wasm", status=1).stderr

    wait_until(lambda: pump.undelivered() == 0, "the node has acknowledged everything")
    assert tank.received() == [words for _, _, words in cases]
    assert spinner.poll() is None
    assert tank.stop() == 0


@pytest.mark.slow
def test_a_node_with_no_code_and_no_watcher_never_loads_wasmtime(running, monkeypatch):
    need(sys.platform == "linux", "needs /proc")
    monkeypatch.setattr(Node, "forks", False)
    (tank,) = running("tank")

    def loaded():
        return "libwasmtime" in Path(f"/proc/{tank.process.pid}/maps").read_text()

    for operation in ("plugin.list", "grants", "doctor", "sandbox.compiling"):
        tank.call(operation)
    assert not loaded()
    tank.call("plugin.add", file="tally.py", source=TALLY)
    assert loaded()
    tank.stop()
    assert tank.start().call("plugin.show", name="tally")["state"] == "idle"
    assert not loaded()


def test_the_command_line_imports_nothing_of_the_sandbox():
    script = "import json, sys, holon_node.cli.app; print(json.dumps(list(sys.modules)))"
    modules = json.loads(subprocess.check_output([sys.executable, "-c", script]))
    assert "holon_node.cli.plugins" in modules
    assert not [
        each for each in modules if "sandbox" in each or each.startswith(("holon_plugins", "wasmtime"))
    ]


def test_a_secret_is_in_one_private_file_and_nowhere_else(running):
    (tank,) = running("tank")
    tank.run("secret", "set", "KEY", stdin="s3cr3t\r\n")
    tank.stop()
    tank.start()
    assert tank.json("secret", "list") == ["KEY"]
    with WebServer() as web:
        source = f"http.get({web.serve('/')!r}, params=dict(key=secret('KEY'))).status"
        assert tank.call("code", source=source, may=[web.grant, f"secret:KEY@{web.origin}"])["value"] == 200
        assert web.requests[0].path == "/?key=s3cr3t"
    (holder,) = [each for each in tank.home.rglob("*") if each.is_file() and b"s3cr3t" in each.read_bytes()]
    assert (holder.parent.name, holder.stat().st_mode & 0o077) == ("keys", 0)
    assert "s3cr3t" not in tank.log()
    tank.run("secret", "remove", "KEY")
    assert not holder.exists()


@pytest.mark.slow
@pytest.mark.timeout(600)  # npm may have to download jco
def test_a_plugin_in_c_is_built_added_and_called(running, tmp_path):
    for program in ("clang", "wasm-ld", "npm"):
        need_program(program)
    subprocess.run([REPOSITORY / "plugins/examples/probes/build"], cwd=tmp_path, check=True)
    (tank,) = running("tank")
    assert "check_byte(data: list[int]) -> int" in tank.run("plugin", "add", tmp_path / "probes.wasm").stdout

    def run(source):
        return tank.call("code", source=f"plugins.probes.{source}")

    assert run("check_byte(list(b'123456789'))")["value"] == 0xA1  # the published check value of CRC-8/MAXIM
    assert run("summarise([1, 3.0])")["value"] == {"count": 2, "lowest": 1, "highest": 3, "mean": 2}
    assert "there are no readings" in run("summarise([])")["error"]["message"]
    assert run("announce()")["value"] is False
    tank.run("grant", "probes", "--requested")
    assert run("announce()")["value"] is True
    assert [each["source"] for each in tank.events("probes.ready")] == ["plugin:probes"]
