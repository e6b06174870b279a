"""The real command, with the official SDK as its client."""

import json
import subprocess

import pytest
import trio
from mcp import Client, StdioServerParameters

import holon_node
from tests.end_to_end.processes import PATIENCE_S, Node, environment
from tests.kit.cli import InProcessCli

LITRES = {"type": "object", "properties": {"litres": {"type": "integer"}}, "required": ["litres"]}


@pytest.fixture
def desk(tmp_path):
    """A running node with two connected holons, `anna` and `tank`. `desk.token` lets a model act as anna."""
    with Node(tmp_path / "desk") as node:
        node.start()
        for name in ("anna", "tank"):
            node.call("new", name=name)
        ticket = node.json("invite", "--as", "tank", "--allow", "message,task")["ticket"]
        node.run("join", ticket, "--as", "anna")
        may = "peers,skill.list,trust,send,task,status"
        node.token = node.json("token", "new", "ide", "--as", "anna", "--may", may)["token"]
        yield node


@pytest.mark.slow
async def test_a_client_gets_a_skill_s_result_through_a_kill_of_the_node(desk):
    program, *arguments = desk.command("mcp")
    server = StdioServerParameters(command=program, args=arguments, env=environment(HOLON_TOKEN=desk.token))
    messages, told = trio.open_memory_channel(100)

    async def note(step, total, message):
        await messages.send(message)

    async def work(tank):
        task = (await tank.events(type="task.offered", wait=PATIENCE_S)).events[0].task
        await tank.task.accept(task)
        await trio.to_thread.run_sync(desk.kill)
        await trio.to_thread.run_sync(desk.start)
        await tank.task.progress(task, "Half full")
        while "Half full" not in await told.receive():
            pass
        await tank.task.complete(task, "Full")

    async with holon_node.attach(desk.home) as node, trio.open_nursery() as nursery:
        await node.holon("tank").skill.set("water", "Fills a can", input_schema=LITRES)
        while not await node.holon("anna").skill.list("tank"):
            await trio.sleep(0.05)
        nursery.start_soon(work, node.holon("tank"))
        async with Client(server) as client:
            [skill] = [
                each.name for each in (await client.list_tools()).tools if each.name.startswith("skill_")
            ]
            order = {"goal": "Fill it", "input": {"litres": 3}, "wait": 3 * PATIENCE_S}
            result = await client.call_tool(skill, order, progress_callback=note)
    assert json.loads(result.content[0].text)["result"] == {"from_peer": "Full"}


@pytest.mark.slow
def test_stdout_carries_only_the_protocol_and_the_server_ends_with_stdin(tmp_path):
    hello = {
        "protocolVersion": "2024-11-05",
        "capabilities": {},
        "clientInfo": {"name": "test", "version": "1"},
    }
    with subprocess.Popen(
        InProcessCli(tmp_path / "stopped").command("mcp"),
        env=environment(HOLON_TOKEN="holontoken1any"),
        text=True,
        **dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE),
    ) as server:

        def ask(number, method, **params):
            print(
                json.dumps({"jsonrpc": "2.0", "id": number, "method": method, "params": params}),
                file=server.stdin,
            )
            server.stdin.flush()
            while (answer := json.loads(server.stdout.readline()))["id"] != number:
                assert "error" in answer
            return answer["result"]

        assert ask(1, "initialize", **hello)["protocolVersion"] == "2024-11-05"
        print("not JSON", file=server.stdin)
        assert [tool["name"] for tool in ask(2, "tools/list")["tools"]] == ["whoami"]
        rest, log = server.communicate(timeout=PATIENCE_S)
    assert (server.returncode, rest) == (0, "")
    assert "No node is running" in log


@pytest.mark.parametrize("token", [None, "", " \n"])
def test_without_a_token_it_does_not_start(tmp_path, monkeypatch, token):
    monkeypatch.delenv("HOLON_TOKEN", raising=False)
    if token is not None:
        monkeypatch.setenv("HOLON_TOKEN", token)
    done = InProcessCli(tmp_path).run("mcp", status=1)
    assert done.stdout == ""
    assert "holon-node token new" in done.stderr


@pytest.mark.slow
def test_with_a_wrong_token_it_does_not_start(desk):
    wrong = environment(HOLON_TOKEN=desk.token[:-4])
    done = subprocess.run(
        desk.command("mcp"), env=wrong, input="", capture_output=True, text=True, check=False
    )
    assert (done.returncode, done.stdout) == (1, "")
    assert "token" in done.stderr and "Traceback" not in done.stderr
