"""Runs the A2A project's compatibility kit (TCK) against a real node on loopback.

    uv run python -m scripts.testing.a2a_tck CHECKOUT [PYTEST OPTIONS, like -m must]

CHECKOUT is a copy of github.com/a2aproject/a2a-tck for A2A 1.0, installed in its own `.venv`. The TCK says
what the agent should do by the start of a message's id. An ordinary program here does that, as the holon.
The TCK's own webhook receiver listens on every interface, so run this in a network namespace.
"""

import os
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import trio

import holon_node

STREAM_PAUSE_S = 4
LARGE = "x" * 2_000_000  # a file that is too large to go inline goes by URL


async def play(holon, task, scenario):
    """The scenarios of the TCK's `scenarios/*.feature`."""
    if scenario.startswith("reject-task"):
        return await holon.task.reject(task.id, "rejected")
    if task.state == "offered":
        await holon.task.accept(task.id)
    if scenario.startswith("input-required"):
        return await holon.task.ask(task.id, "What else?")
    if scenario.startswith("message-response"):
        return await holon.task.complete(task.id, text="Direct message response")
    if "artifact-file" in scenario:
        file = await holon.attachment.add("output.txt", LARGE if "file-url" in scenario else "Small")
        return await holon.task.complete(task.id, files=[file])
    if scenario.startswith("artifact-data"):
        return await holon.task.complete(task.id, {"key": "value", "count": 42})
    if scenario.startswith("test-resubscribe"):
        await trio.sleep(STREAM_PAUSE_S)
    return await holon.task.complete(task.id, "Generated text content", text="Hello from TCK")


async def work(holon):
    async def on_move(event):
        *_, message = (await holon.events(type="a2a.received", task=event.task)).events
        with suppress(holon_node.HolonError):  # the TCK has cancelled the task
            await play(
                holon, await holon.task.show(event.task), message.data["message_id"].removeprefix("tck-")
            )

    async with trio.open_nursery() as nursery:
        after = 0
        while True:
            page = await holon.events(stream="tasks", after=after, wait="1h")
            after = page.cursor
            for event in page.events:
                if event.type in ("task.offered", "task.input"):
                    nursery.start_soon(on_move, event)


async def main(checkout, *options):
    with tempfile.TemporaryDirectory() as folder:
        async with holon_node.embed(Path(folder), listen=["/ip4/127.0.0.1/tcp/0"], mdns=False) as node:
            await node.new("agent", purpose="Plays the TCK's scenarios", domains=["testing"])
            holon = node.holon("agent")
            token = (await holon.token.new("tck", may=["a2a"])).token
            url = (await node.listen("127.0.0.1:0")).url
            python = ".venv/bin/python"
            command = [python, "-m", "pytest", "tests/compatibility", "-pa2a_tck_plugin", f"--sut-host={url}"]
            environment = os.environ | {"HOLON_TOKEN": token, "PYTHONPATH": str(Path(__file__).parent)}
            async with trio.open_nursery() as nursery:
                nursery.start_soon(work, holon)
                done = await trio.run_process(
                    [*command, *options], cwd=checkout, env=environment, check=False
                )
                nursery.cancel_scope.cancel()
    return done.returncode


if __name__ == "__main__":
    sys.exit(trio.run(main, *sys.argv[1:]) if sys.argv[1:] else __doc__)
