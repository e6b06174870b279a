"""The two implementations as processes, and what tests often have them do."""

import json
import re
import subprocess
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from tests.end_to_end import processes

PATIENCE = 60  # Seconds. Only a failing test waits this long.

Json = dict[str, Any]


def matches(value: Any, pattern: Any) -> bool:
    """Whether the value equals the pattern, but for keys that the pattern leaves out."""
    if isinstance(pattern, dict):
        return isinstance(value, dict) and all(
            k in value and matches(value[k], v) for k, v in pattern.items()
        )
    return value == pattern


class Lines:
    """A process, and the lines that it has printed so far."""

    def __init__(
        self,
        command: list[str],
        parse: Callable[[str], Any] = json.loads,
        start: Callable[..., subprocess.Popen[str]] = subprocess.Popen,
    ) -> None:
        self.process = start(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, encoding="utf-8"
        )
        self.lines: list[Any] = []
        self._ended = False
        self._changed = threading.Condition()
        self._reader = threading.Thread(target=self._read, args=[parse], daemon=True)
        self._reader.start()

    def _read(self, parse: Callable[[str], Any]) -> None:
        for line in self.process.stdout:
            try:
                parsed = parse(line)
            except ValueError:
                parsed = line  # Such as a stack trace, which a failure then shows.
            with self._changed:
                self.lines.append(parsed)
                self._changed.notify_all()
        with self._changed:
            self._ended = True
            self._changed.notify_all()

    def all(self, **pattern: Any) -> list[Json]:
        return [line for line in self.lines if matches(line, pattern)]

    def wait(self, count: int = 1, **pattern: Any) -> Json:
        """The line that is the `count`th to match."""
        with self._changed:
            self._changed.wait_for(lambda: self._ended or len(self.all(**pattern)) >= count, PATIENCE)
            found = self.all(**pattern)
        assert len(found) >= count, f"no {pattern} among {self.lines[-15:]}"
        return found[count - 1]

    def close(self) -> None:
        self.process.terminate()
        self.process.wait(PATIENCE)
        self._reader.join(PATIENCE)
        self.process.stdin.close()
        self.process.stdout.close()


class Peer(Lines):
    """The JavaScript peer."""

    def __init__(self, bundles: Path, *options: str) -> None:
        super().__init__(["node", str(bundles / "main.js"), *options])
        self._commands = 0

    # These wait only when they are read, so that several processes can start at once.

    @property
    def id(self) -> str:
        return self.wait(event="ready")["holon"]

    @property
    def node(self) -> str:
        return self.wait(event="ready")["node"]

    def ask(self, command: str, **arguments: Any) -> Json:
        self._commands += 1
        print(
            json.dumps({"id": self._commands, "do": command, **arguments}),
            file=self.process.stdin,
            flush=True,
        )
        return self.wait(id=self._commands)

    def do(self, command: str, **arguments: Any) -> Json:
        answer = self.ask(command, **arguments)
        assert "ok" in answer, answer
        return answer["ok"]


def logged_address(line: str) -> Json:
    listening = re.search(r"Listening on (\S+)/p2p/(\w+)", line)
    return {"line": line, "ready": "Ready." in line, "address": listening and listening.groups()}


class Node:
    """The Python node with one holon, seen only through its command line."""

    def __init__(self, home: Path) -> None:
        self.home = home
        self._program = processes.Node(home)

    def ask(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        return self._program.run(*arguments, "--json", status=None)

    def do(self, *arguments: str) -> Any:
        done = self.ask(*arguments)
        assert done.returncode == 0, done.stdout + done.stderr
        return json.loads(done.stdout)

    def create(self) -> None:
        self.id = self.do("new", "tank", "--domain", "water")["id"]

    @contextmanager
    def running(self, address: str = "/ip4/127.0.0.1/tcp/0") -> Iterator[None]:
        with ExitStack() as stack:
            log = Lines(["run", "--listen", address, "--no-mdns"], logged_address, self._start)
            stack.callback(log.close)
            log.wait(ready=True)
            self.address, self.node = next(line["address"] for line in log.lines if line["address"])
            self.events = Lines(["events", "--follow", "--json"], start=self._start)
            stack.callback(self.events.close)
            yield

    def _start(self, arguments: list[str], **options: Any) -> subprocess.Popen[str]:
        return self._program.spawn(*arguments, **options)


@contextmanager
def new_node() -> Iterator[Node]:
    # Not under tmp_path, which can be too long for the node's control socket.
    with tempfile.TemporaryDirectory() as folder:
        node = Node(Path(folder) / "home")
        node.create()
        yield node


def join(peer: Peer, node: Node, allow: str = "message,task") -> None:
    """The peer joins the node, and each allows the other the same."""
    peer.do("join", ticket=node.do("invite", "--allow", allow)["ticket"], allow=allow.split(","))
    peer.wait(event="connection", peer=node.id, state="connected")


def visit(visitor: Peer, host: Peer, allow: str = "message,task") -> str:
    ticket = host.do("invite", allow=allow.split(","))["ticket"]
    visitor.do("join", ticket=ticket, allow=["message", "task"])
    visitor.wait(event="connection", peer=host.id, state="connected")
    return ticket


def heard(node: Node, peer: Peer) -> list[str]:
    return [event["data"]["text"] for event in node.events.all(type="message.received", source=peer.id)]


def hear(node: Node, peer: Peer, text: str) -> Json:
    return node.events.wait(type="message.received", source=peer.id, data={"text": text})["data"]


def offer_to_node(peer: Peer, node: Node, **terms: Any) -> str:
    task = peer.do("offer", peer=node.id, domain="water", goal="Water bed 1", **terms)["task"]
    node.events.wait(type="task.offered", task=task)
    return task


def offer_to_peer(node: Node, peer: Peer, *options: str) -> str:
    task = node.do("task", "offer", peer.id, "Weed bed 2", "--domain", "weeding", *options)["id"]
    peer.wait(event="task", task=task, state="offered")
    return task


def both_reach(state: str, task: str, peer: Peer, node: Node) -> None:
    peer.wait(event="task", task=task, state=state)
    node.events.wait(type=f"task.{state}", task=task)
