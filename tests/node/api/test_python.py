"""The Python API, embedded and attached."""

import inspect
import pydoc
import re
import subprocess
import sys

import pytest
import trio

import holon_node
from holon_node.api.binding import Handle
from holon_node.assembly.features import FEATURES
from holon_node.core.features import Features
from tests.end_to_end.processes import environment
from tests.needs import REPOSITORY


async def requester_of(node):
    """A second holon, which may offer tasks to the first."""
    await node.new("birch")
    await node.holon("birch").join((await node.holon("alder").invite(allow="message,task")).ticket)
    return node.holon("birch")


async def test_attached_and_embedded_give_the_same_values_and_errors(node, home):
    await requester_of(node)
    async with holon_node.attach(home) as attached:
        far, near = attached.holon("birch"), node.holon("birch")
        await far.send_many("alder", [holon_node.Message(text="a\u2028b", data={"n": 1.5})])
        task = await far.task.offer("alder", "Water", domain="water", deadline=90)
        assert task == await near.task.show(task.id)
        assert await far.events() == await near.events()
        assert (await far.peers())[0].charter == (await near.peers())[0].charter
        for holon in (far, near):
            with pytest.raises(holon_node.HolonError, match="no peer called") as caught:
                await holon.send("nobody", "hello")
            assert caught.value.code == "unknown"
            with pytest.raises(holon_node.HolonError, match="bytes is not JSON"):
                await holon.send("alder", data=b"raw")


async def test_an_error_inside_embed_comes_out_as_itself_and_frees_the_home(home):
    for _ in range(2):
        with pytest.raises(holon_node.HolonError, match="no holon yet"):
            async with holon_node.embed(home, listen="/ip4/127.0.0.1/tcp/0", mdns=False) as node:
                await node.holon().peers()


async def test_attaching_to_a_stopped_node_says_how_to_start_it(home):
    with pytest.raises(holon_node.HolonError, match="holon-node run"):
        async with holon_node.attach(home):
            pass


def methods_of(handle, prefix):
    for name in (each for each in dir(handle) if not each.startswith("_")):
        found = getattr(handle, name)
        yield from (
            methods_of(found, f"{prefix}.{name}") if isinstance(found, Handle) else [(prefix, name, found)]
        )


METHODS = [
    *methods_of(holon_node.Node(None, None), "node"),
    *methods_of(holon_node.Holon(None, None), "holon"),
]


def test_help_shows_each_method_by_its_name_and_with_plain_types():
    for _, name, method in METHODS:
        shown = pydoc.render_doc(method, renderer=pydoc.plaintext)
        assert f"{name}(" in shown and "Annotated" not in shown and " at 0x" not in shown
        assert "within:" not in shown


def test_the_manual_lists_exactly_the_methods_that_there_are():
    page = (REPOSITORY / "docs/reference/python-methods.md").read_text()
    listed = set(re.findall(r"^### `(.+)\.(\w+)`$", page, re.M))
    assert listed == {(handle, name) for handle, name, _ in METHODS}


async def test_every_operation_has_a_method():
    called, by_hand = [], {".serve", ".attachment.add", ".attachment.read_bytes", ".attachment.save"}

    class Recorder:
        async def call(self, operation, acting, arguments):
            called.append(operation)

    for handle in (holon_node.Node(Recorder(), None), holon_node.Holon(Recorder(), None)):
        for group, name, method in methods_of(handle, ""):
            if inspect.iscoroutinefunction(method) and f"{group}.{name}" not in by_hand:
                await method(**dict.fromkeys(inspect.signature(method).parameters))
    operations = Features(FEATURES).operations
    assert sorted(called) == sorted(name for name, each in operations.items() if each.method)
    assert all(getattr(holon_node, name) for name in holon_node.__all__)


async def test_the_example_serves_tasks(node, home, tmp_path):
    async with holon_node.embed(tmp_path / "other", listen="/ip4/127.0.0.1/tcp/0", mdns=False) as other:
        await other.new("birch")
        birch = other.holon()
        await birch.join((await node.holon().invite(allow="task:water")).ticket)
        with subprocess.Popen(
            [sys.executable, REPOSITORY / "examples/serve.py", home], env=environment()
        ) as example:
            try:
                ends = []
                for litres in (40, 400):
                    task = await birch.task.offer(
                        "alder", "Water", domain="water", input={"bed": 1, "litres": litres}
                    )
                    ends.append(await birch.task.wait(task.id, timeout=120))
            finally:
                example.kill()
    assert (ends[0].state, ends[0].result) == ("completed", {"litres": 40})
    assert (ends[1].state, ends[1].text) == ("failed", "ValueError: the tank holds only 100 litres")


def test_the_manual_shows_the_example_as_it_is():
    example = (REPOSITORY / "examples/serve.py").read_text()
    assert example[example.index("import sys") :] in (REPOSITORY / "docs/reference/python.md").read_text()


SLEEPER = """
import sys, trio, holon_node
async def forever():
    await trio.sleep_forever()
async def main():
    async with holon_node.attach(sys.argv[1]) as node:
        await node.holon("alder").serve("water", forever)
trio.run(main)
"""


async def test_killing_an_attached_program_fails_its_task(node, home):
    birch = await requester_of(node)
    task = await birch.task.offer("alder", "Water\u2028now", domain="water")
    with subprocess.Popen([sys.executable, "-c", SLEEPER, home], env=environment()) as program:
        try:
            await birch.task.wait(task.id, until="accepted", timeout=120)
        finally:
            program.kill()
    assert (await birch.task.wait(task.id, timeout=120)).state == "failed"


async def test_serving_ends_with_an_error_when_the_node_stops(home):
    async def idle():
        pass

    stop = trio.Event()

    async def run_node(task_status):
        async with holon_node.embed(home, listen="/ip4/127.0.0.1/tcp/0", mdns=False) as node:
            task_status.started(await node.new("alder"))
            await stop.wait()

    async with trio.open_nursery() as nursery:
        await nursery.start(run_node)
        with pytest.RaisesGroup(pytest.RaisesExc(holon_node.HolonError, match="The node stopped")):
            async with holon_node.attach(home) as attached, trio.open_nursery() as serving:
                await serving.start(attached.holon().serve, "water", idle)
                stop.set()


async def test_serving_and_following_the_only_holon_go_on_when_there_is_a_second(node, home):
    async def double(number: int):
        return 2 * number

    async with holon_node.attach(home) as attached, trio.open_nursery() as nursery:
        await nursery.start(attached.holon().serve, "sums", double)
        await attached.holon().emit("counted")
        counted = attached.holon().follow(type="counted")
        await anext(counted)
        birch = await requester_of(node)
        task = await birch.task.offer("alder", "Double", domain="sums", input={"number": 2})
        assert (await birch.task.wait(task.id, timeout=120)).result == 4
        await node.holon("alder").emit("counted", {"number": 2})
        assert (await anext(counted)).data == {"number": 2}
        await counted.aclose()
        nursery.cancel_scope.cancel()
