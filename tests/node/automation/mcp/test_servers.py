"""Against a real MCP server, made with the same SDK, over stdio and over HTTP on loopback."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from holon_node.automation.mcp import server_connections
from holon_node.automation.mcp.server_connections import ServerConnections
from holon_node.core.errors import HolonError
from holon_node.core.holons import Hold
from holon_node.core.home import Home
from holon_node.core.operations import Call
from holon_node.peering.channels import holds
from tests.kit.cluster import Cluster
from tests.kit.models import result_of, run_code
from tests.node.automation.agents.holons import answer_of, thinker
from tests.node.automation.sandbox.guests import TALLY, error, until, value

SERVER = [sys.executable, str(Path(__file__).with_name("server.py"))]
STDIO = f'[mcp.garden]\ncommand = {json.dumps(SERVER)}\nenv = {{ TOKEN = {{ secret = "KEY" }} }}\n'


@pytest.fixture
async def holon(nursery, tmp_path, caplog):
    holon = await Cluster(nursery).holon("alder")
    holon.machine.runtime.home = Home(tmp_path / "home")
    await holon.secret.set("KEY", "sk-swordfish")
    await holon.apply('[sandbox]\ntime = "5m"')
    yield holon
    assert not [each for each in caplog.get_records("call") if each.exc_info]


@pytest.fixture
def over_http():
    with socket.create_server(("127.0.0.1", 0)) as listening:
        number, port = listening.fileno(), listening.getsockname()[1]
        process = subprocess.Popen([*SERVER, str(number)], pass_fds=[number])
    yield f'[mcp.garden]\nurl = "http://127.0.0.1:{port}/mcp"\nkey = {{ secret = "KEY" }}\n'
    process.kill()
    process.wait()


async def configure(holon, text):
    await holon.apply(f'[sandbox]\ntime = "5m"\n{text}')


async def check_it_is_a_typed_plugin(holon):
    found = (
        "plugins.garden.find_bed('kale', side='south'), plugins.garden.add([1, 2]), plugins.garden.photo()"
    )
    photo = [{"type": "image", "data": "cG5n", "mimeType": "image/png"}]
    assert await value(holon, found) == [{"number": 4, "crops": ["kale", "south"]}, 3, photo]
    plugin = await holon.plugin.show("garden")
    find = plugin.functions[0]
    assert (plugin.kind, plugin.state, plugin.doc) == ("mcp", "running", "Knows the beds.")
    assert (
        find.signature
        == "find_bed(crop: str, side: 'north' | 'south' = 'north') -> {number: int, crops: list[str]}"
    )
    assert find.doc == "Finds a bed.\ncrop: What grows there"
    assert "numbers[0] must be int" in await error(holon, "plugins.garden.add(['one'])")
    assert "the shed is locked" in await error(holon, "plugins.garden.fail()")
    assert "lacks the grant plugins.garden.add" in await error(holon, "plugins.garden.add([])", only=True)
    assert "[secret], and None" in await value(holon, "plugins.garden.token()")
    return find.effect


def is_alive(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True


async def until_gone(pid):
    async def gone():
        return not is_alive(pid)

    await until(gone)


async def test_a_program_is_a_typed_plugin_that_is_started_again_and_ends_with_its_table(holon, monkeypatch):
    monkeypatch.setenv("PLANTED", "from the node's environment")
    await configure(holon, STDIO)
    assert await check_it_is_a_typed_plugin(holon) == "once"
    first = await value(holon, "plugins.garden.pid()")
    assert "may or may not have happened" in await error(holon, "plugins.garden.crash()")
    second = await value(holon, "plugins.garden.pid()")
    assert second != first
    for change in (holon.plugin.add("garden.py", source=TALLY), holon.plugin.remove("garden")):
        with pytest.raises(HolonError, match="is an MCP server"):
            await change
    assert "swordfish" not in repr((await holon.export(), holon.machine.store.contents()))
    await Call(holon.machine.runtime).decide(
        lambda step: holds.hold(step, Hold(reason="it was cloned", epoch=1))
    )
    await until_gone(second)
    assert "while its holon is held" in await error(holon, "plugins.garden.pid()")
    await holon.recover()
    third = await value(holon, "plugins.garden.pid()")
    await configure(holon, "")
    await until_gone(third)
    assert await holon.plugin.list() == []


async def test_a_server_over_http_is_a_typed_plugin_too(holon, over_http):
    await configure(holon, over_http + "trust_hints = true")
    assert await check_it_is_a_typed_plugin(holon) == "read"
    await configure(holon, over_http + 'tools = ["hang", "add"]')
    assert await value(holon, "plugins.garden.add([4])") == 4
    assert [each.name for each in (await holon.plugin.show("garden")).functions] == ["add", "hang"]
    holon.machine.runtime.part(ServerConnections).all[holon.id, "garden"]._timeout_s = 0.1
    assert "did not answer within" in await error(holon, "plugins.garden.hang()")
    await configure(holon, over_http)
    assert "may or may not have happened" in await error(holon, "plugins.garden.crash()")
    assert "cannot be used" in await error(holon, "plugins.garden.add([])")


async def test_an_idle_server_is_stopped_and_an_agent_still_finds_its_tools_after_a_restart(
    holon, monkeypatch
):
    monkeypatch.setattr(server_connections, "IDLE_S", 0.0)
    await configure(holon, thinker(group='may = ["plugins.garden.add"]', more=STDIO))
    await until_gone(await value(holon, "plugins.garden.pid()"))
    await holon.machine.restart()
    assert (await holon.plugin.show("garden")).state == "idle"
    steps = run_code("plugins.list()"), run_code("plugins.garden.add([40, 2])"), lambda r: str(result_of(r))
    script = holon.machine.models.script(*steps)
    assert await answer_of(holon) == "{'value': 42}"
    assert script.results[0]["value"] == [{"name": "garden", "doc": "Knows the beds.", "functions": ["add"]}]


@pytest.mark.parametrize(
    ("table", "said"),
    [
        ('command = "/no/such/program --flag"', "/no/such/program cannot be run: No such file"),
        (
            """command = ["sh", "-c", "echo bad $T >&2; exit 1"]\nenv = { T = { secret = "KEY" } }""",
            "wrote: bad [secret]",
        ),
        (
            'command = ["sh", "-c", "echo nonsense; cat >/dev/null"]\ntimeout = "0.2s"',
            "did not list its tools",
        ),
        ('command = "cat"\nenv = { T = { secret = "UNSET" } }', "secret set UNSET"),
    ],
)
async def test_a_server_that_does_not_start_is_reported_once_and_harms_nothing(holon, table, said):
    await configure(holon, f"[mcp.garden]\n{table}")
    await until(lambda: holon.history("plugin.failed"))
    assert said in await error(holon, "plugins.garden.add([])")
    assert (
        said in str(await holon.machine.node.doctor()) and said in (await holon.plugin.show("garden")).problem
    )
    assert len(await holon.history("plugin.failed", stream="alerts")) == 1


async def test_only_the_owner_names_a_server_and_a_wrong_table_is_explained(cluster):
    holon = await cluster.holon("alder")
    await holon.plugin.add("tally.py", source=TALLY)
    for table, said in (
        ('[mcp.tally]\ncommand = "true"', "a plugin called tally already"),
        ('[mcp.My-Tools]\ncommand = "true"', "call it my_tools"),
        ('[mcp.x]\ncommand = "true"\nenv = { GITHUB_TOKEN = "ghp_1" }', "secret set GITHUB_TOKEN"),
        ("[mcp.x]", "exactly one of command, url"),
        ('[mcp.x]\ncommand = "true"\nkey = { secret = "K" }', "a command takes env"),
    ):
        with pytest.raises(HolonError, match=said):
            await holon.apply(table)
    attempt = """apply(config().text + '[mcp.x]\\ncommand = "true"')"""
    assert "Only the owner can change mcp" in await error(holon, attempt)
