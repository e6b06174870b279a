"""Starts and stops a demo's nodes, and tells its story."""

import importlib
import os
import shlex
import signal
import subprocess
import sys
import tempfile
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path
from typing import TypeVar

import trio

from holon_node.api.entry_points import attach
from holon_node.api.handles import Holon, Node
from holon_node.core.errors import HolonError, quoted, unwrapped
from holon_node.core.process_timeout import LOOK_EVERY_S, ProcessTimeout

T = TypeVar("T")
Say = Callable[[str, str | None], None]

STORIES = ("watering", "greenhouse", "publishing")

_PATIENCE_S = 90.0  # and longer while the nodes are at work
_PAUSE_S = 0.7
_BOLD = "1"


class NodeProcess:
    """One machine of a story: a node in a process of its own, with its own home."""

    def __init__(self, home: Path) -> None:
        self.home = home
        self.process: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        command = ["--home", str(self.home), "run", "--listen", "/ip4/127.0.0.1/tcp/0", "--no-mdns"]
        with self.home.with_suffix(".log").open("ab") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "holon_node", *command],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def kill(self) -> None:
        if self.process is not None:
            self.process.kill()
            self.process.wait()

    def check_alive(self) -> None:
        if self.process is None or self.process.poll() is not None:
            last_words = self.home.with_suffix(".log").read_text(errors="replace").strip()[-1000:]
            raise HolonError("internal", f"A node of the demo stopped:\n{last_words}")


class Stage:
    """What a story is given: it starts nodes, narrates, waits for events and checks what happened."""

    def __init__(
        self, folder: Path, stack: AsyncExitStack, say: Say, paced: bool, nursery: trio.Nursery
    ) -> None:
        self.nursery = nursery
        self._folder = folder
        self._stack = stack
        self._say = say
        self._paced = paced
        self.machines: dict[str, NodeProcess] = {}
        self.to_try: tuple[str, ...] = ()  # for each machine, a command to suggest at the end
        self.people: dict[str, str] = {}  # by machine, whom its dashboard link logs in

    def start(self, name: str) -> NodeProcess:
        if name not in self.machines:
            self.machines[name] = NodeProcess(self._folder / name)
            self._stack.callback(self.machines[name].kill)
        self.machines[name].start()
        return self.machines[name]

    async def node(self, machine: NodeProcess) -> Node:
        async def attached() -> Node | None:
            machine.check_alive()
            try:
                return await self._stack.enter_async_context(attach(machine.home))
            except HolonError:
                return None

        return await self.until("a node starts", attached)

    async def scene(self, title: str) -> None:
        await self._pause()
        self._say("", None)
        self._say(title, _BOLD)

    async def tell(self, who: str, text: str) -> None:
        await self._pause()
        self._say(f"  {who:<11} {text}", None)

    async def until(self, what: str, look: Callable[[], Awaitable[T | None]]) -> T:
        waiting = trio.CancelScope()
        self.nursery.start_soon(self._cancel_when_stalled, waiting)
        try:
            with waiting:
                while not (found := await look()):  # noqa: ASYNC110 (the nodes are other processes)
                    await trio.sleep(0.05)
                return found
        finally:
            waiting.cancel()
        raise self.failure(what)

    async def _cancel_when_stalled(self, waiting: trio.CancelScope) -> None:
        timeout = ProcessTimeout(_PATIENCE_S, trio.current_time)
        while not waiting.cancel_called:
            if timeout.has_run_out(each.process.pid for each in self.machines.values() if each.process):
                waiting.cancel()
            await trio.sleep(LOOK_EVERY_S)

    async def hears(self, holon: Holon, event_type: str, count: int = 1) -> dict[str, object]:
        """The data of the holon's `count`th event of that type, once there is one."""

        async def look() -> dict[str, object] | None:
            events = (await holon.events(type=event_type)).events
            return events[count - 1].data if len(events) >= count else None

        return await self.until(f"{event_type} arrives", look)

    def check(self, holds: bool, what: str) -> None:
        if not holds:
            raise self.failure(what)

    @staticmethod
    def failure(what: str) -> HolonError:
        return HolonError(
            "internal", f"The demo expected that {what}, and that did not happen.", "Please report it."
        )

    async def _pause(self) -> None:
        await trio.sleep(_PAUSE_S if self._paced else 0)


def play(name: str | None, *, stay: bool, say: Say, model: Mapping[str, str] | None = None) -> None:
    if (name := name or STORIES[0]) not in STORIES:
        raise HolonError(
            "unknown", f"There is no demo called {quoted(name)}.", f"Choose from: {', '.join(STORIES)}."
        )
    os.environ.pop("HOLON_TOKEN", None)  # it is for another node than the demo's
    story = importlib.import_module(f"holon_node.demos.{name}").story
    story = partial(story, model=model) if model else story
    with tempfile.TemporaryDirectory(prefix="holon-demo-") as folder, unwrapped():
        if not trio.run(_play, story, Path(folder), stay, say):
            raise HolonError("interrupted", "The demo was stopped before its end.")


async def _play(story: Callable[[Stage], Awaitable[None]], folder: Path, stay: bool, say: Say) -> bool:
    def say_now(text: str, style: str | None) -> None:
        say(text, style)
        sys.stdout.flush()

    async def stop_on_signal() -> None:
        await anext(signals)
        nursery.cancel_scope.cancel()

    told = False
    with trio.open_signal_receiver(signal.SIGINT, signal.SIGTERM, signal.SIGHUP) as signals:
        async with trio.open_nursery() as nursery, AsyncExitStack() as stack:
            nursery.start_soon(stop_on_signal)
            stage = Stage(folder, stack, say_now, paced=stay and sys.stdout.isatty(), nursery=nursery)
            await story(stage)
            await _print_links(stage, say_now)
            told = True
            if stay:
                await _invite_to_explore(stage, say_now)
            say_now("The demo ends here. With --stay, its nodes keep running for you to explore.", None)
            nursery.cancel_scope.cancel()
    return told


async def _print_links(stage: Stage, say: Say) -> None:
    await stage.scene("Each node has a dashboard, while the demo runs. A link logs one browser in:")
    for name, machine in stage.machines.items():
        node = await stage.node(machine)
        person = stage.people.get(name, "visitor")
        say(f"  {name:<11} {(await node.web.link(person, expires='1d')).url}", None)


async def _invite_to_explore(stage: Stage, say: Say) -> None:
    await stage.scene("The nodes are still running. From another terminal, try:")
    # The script that started us, since `uv run` puts it on no other terminal's PATH.
    program = sys.argv[0] if Path(sys.argv[0]).name == "holon-node" else "holon-node"
    for machine, command in zip(stage.machines.values(), stage.to_try, strict=False):
        say(f"  {shlex.join([program, '--home', str(machine.home)])} {command}", None)
    say("Ctrl-C stops them and removes their files.", None)
    await trio.sleep_forever()
