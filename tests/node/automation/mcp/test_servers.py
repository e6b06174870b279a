"""Against a real MCP server, made with the same SDK, over stdio and over HTTP on loopback."""

import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import trio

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


class OddServer:
    """Keeps its port when it is started again, as a real one does."""

    def __init__(self, listening, log):
        self._listening, self._log = listening, log
        self.command = [sys.executable, str(Path(__file__).with_name("odd_server.py")), str(log)]
        self.table = f'[mcp.odd]\nurl = "http://127.0.0.1:{listening.getsockname()[1]}/mcp"\n'
        self._process = None

    def start(self):
        self.stop()
        number = self._listening.fileno()
        self._process = subprocess.Popen([*self.command, str(number)], pass_fds=[number])

    def stop(self):
        if self._process is not None:
            self._process.kill()
            self._process.wait()

    @property
    def ran(self):
        return self._log.read_text().split()


@pytest.fixture
def odd(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listening:
        yield (server := OddServer(listening, tmp_path / "calls"))
        server.stop()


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


async def test_a_server_that_has_lost_the_session_gets_a_new_one_and_no_call_runs_twice(holon, odd):
    """As reported at https://github.com/modelcontextprotocol/python-sdk/issues/3556"""
    odd.start()
    await configure(holon, odd.table)
    first = await value(holon, "plugins.odd.work('before')")
    odd.start()
    assert await value(holon, "plugins.odd.work('after')") != first
    connections = holon.machine.runtime.part(ServerConnections)
    for status in (404, 400):  # the reference server answers 400
        await value(holon, f"plugins.odd.forget({status})")
        async with trio.open_nursery() as nursery:
            for _ in range(3):
                nursery.start_soon(connections.call, holon.id, "odd", "work", {"word": f"lost{status}"})
    for status, said in ((200, "dry"), (400, "HTTP 400"), (401, "its key"), (502, "may or may not")):
        message = await error(holon, f"plugins.odd.bare(status={status})")
        assert said in message and "The pump is dry" in message
    assert "may or may not have happened" in await error(holon, "plugins.odd.work('last', crash=True)")
    lost = ["lost404"] * 3 + ["lost400"] * 3
    assert odd.ran == ["before", "after", *lost, "200", "400", "401", "502", "last"]


async def test_every_tool_can_be_called_whatever_shape_a_schema_has(holon, odd):
    """As reported at https://github.com/zereight/gitlab-mcp/issues/286"""
    odd.start()
    await configure(holon, odd.table)
    for call, result in (
        ("empty()", {}),
        ("empty(project=7)", {"project": 7}),
        ("null(a=1)", {"a": 1}),
        ("wrong(a=1)", {"a": 1}),
        ("referred(3)", {"n": 3}),
        ("either(path='p')", {"path": "p"}),
        ("names(a_b=1, a_b_2='x', from_=2, top=3)", {"a_b": 1, "a-b": "x", "from": 2, "$top": 3}),
        ("names(**{'a-b': 'x', 'from': 2})", {"a-b": "x", "from": 2}),
        ("bare(give='no content')", {"a": 1}),
        ("bare(give='new block')", [{"type": "video", "url": "v"}]),
        ("bare(give='large').count('x')", 2_000_000),
    ):
        assert await value(holon, f"plugins.odd.{call}") == result
    assert "n must be int" in await error(holon, "plugins.odd.referred('three')")
    assert "given twice" in await error(holon, "plugins.odd.names(from_=1, **{'from': 2})")
    assert "empty_2" not in [each.name for each in (await holon.plugin.show("odd")).functions]
    await value(holon, "plugins.odd.grow()")
    assert await value(holon, "plugins.odd.grown()") == "here"


async def test_a_program_that_died_between_calls_costs_no_call_and_one_that_dies_in_a_call_does_not_repeat_it(
    holon, odd
):
    await configure(holon, f"[mcp.odd]\ncommand = {json.dumps(odd.command)}")
    os.kill(first := await value(holon, "plugins.odd.work('one')"), signal.SIGKILL)

    async def noticed():
        return (await holon.plugin.show("odd")).state == "idle"

    await until(noticed)
    assert await value(holon, "plugins.odd.work('two')") != first
    assert "may or may not have happened" in await error(holon, "plugins.odd.work('three', crash=True)")
    assert odd.ran == ["one", "two", "three"]


async def test_resources_and_prompts_are_read_within_grants_and_bounds(holon, odd):
    table = f"[mcp.odd]\ncommand = {json.dumps(odd.command)}\n"
    await configure(holon, table)
    picture = [{"uri": "notes://map", "mimeType": "image/png", "blob": "cG5n"}]
    for call, result in (
        ("list_resources()['resources'][0]['uri']", "notes://today"),
        ("list_resources()['next_cursor']", None),
        ("list_resource_templates()['templates'][0]['uriTemplate']", "beds://{size}"),
        ("read_resource('notes://today')", "Water the kale."),
        ("read_resource('notes://map')", picture),
        ("list_prompts()['prompts'][0]['name']", "plan"),
        (
            "get_prompt('plan', {'crop': 'kale', 'beds': 2})",
            [{"role": "user", "content": "Plan 2 beds of kale."}],
        ),
    ):
        assert await value(holon, f"plugins.odd.{call}") == result
    assert "notes://never" in await error(holon, "plugins.odd.read_resource('notes://never')")
    assert "larger than 4 MiB" in await error(holon, "plugins.odd.read_resource('beds://5000000')")
    refused = await error(holon, "plugins.odd.read_resource('notes://today')", only=True)
    assert "lacks the grant plugins.odd.read_resource" in refused
    await configure(holon, table + 'tools = ["work", "get_prompt"]')
    await value(holon, "plugins.odd.work('one')")
    assert [each.name for each in (await holon.plugin.show("odd")).functions] == ["work", "get_prompt"]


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


@pytest.mark.slow
async def test_a_cancelled_call_stops_in_the_server_too(holon, over_http, tmp_path):
    async def logged(word):
        return log.exists() and log.read_text() == word

    for name, table in (("stdio", STDIO), ("http", over_http)):
        log = tmp_path / name
        await holon.apply(f'[sandbox]\ntime = "5m"\n{table}')
        async with trio.open_nursery() as nursery:
            nursery.start_soon(holon.plugin.call, "garden", "hang", {"log": str(log)})
            await until(lambda: logged("began"))
            nursery.cancel_scope.cancel()
        with trio.fail_after(20):  # well within the server's own timeout
            await until(lambda: logged("stopped"))
        assert await value(holon, "plugins.garden.add([1, 2])") == 3
