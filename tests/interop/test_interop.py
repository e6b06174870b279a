"""The node against a second implementation, in JavaScript, that was written from specs/ alone."""

import base64
import fcntl
import json
import os
import re
import shutil
import struct
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

import cbor2
import lmdb
import pytest

PEER = Path(__file__).parent / "peer"
VECTORS = Path(__file__).parents[2] / "specs" / "vectors"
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

    def __init__(self, command: list[str], parse: Callable[[str], Any] = json.loads) -> None:
        self.process = subprocess.Popen(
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
        self._command = [sys.executable, "-m", "holon_node", "--home", str(home)]

    def ask(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            [*self._command, *arguments, "--json"],
            capture_output=True,
            text=True,
            timeout=PATIENCE,
            check=False,
        )

    def do(self, *arguments: str) -> Any:
        done = self.ask(*arguments)
        assert done.returncode == 0, done.stdout + done.stderr
        return json.loads(done.stdout)

    def create(self) -> None:
        self.id = self.do("new", "tank", "--domain", "water")["id"]

    @contextmanager
    def running(self, address: str = "/ip4/127.0.0.1/tcp/0") -> Iterator[None]:
        with ExitStack() as stack:
            log = Lines([*self._command, "run", "--listen", address, "--no-mdns"], logged_address)
            stack.callback(log.close)
            log.wait(ready=True)
            self.address, self.node = next(line["address"] for line in log.lines if line["address"])
            self.events = Lines([*self._command, "events", "--follow", "--json"])
            stack.callback(self.events.close)
            yield


@contextmanager
def new_node() -> Iterator[Node]:
    # Not under tmp_path, which can be too long for the node's control socket.
    with tempfile.TemporaryDirectory() as folder:
        node = Node(Path(folder) / "home")
        node.create()
        yield node


def npm(*arguments: str) -> None:
    done = subprocess.run(["npm", *arguments], cwd=PEER, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


def is_installed(dependency: tuple[str, str]) -> bool:
    name, version = dependency
    manifest = PEER / "node_modules" / name / "package.json"
    return manifest.exists() and json.loads(manifest.read_text())["version"] == version


@pytest.fixture(scope="session")
def bundles(tmp_path_factory: pytest.TempPathFactory) -> Path:
    missing = [tool for tool in ("node", "npm") if not shutil.which(tool)]
    if missing:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(
            f"the JavaScript peer needs {' and '.join(missing)}"
        )
    folder = tmp_path_factory.mktemp("bundles")
    (folder / "package.json").write_text('{"type": "module"}')
    # Tests may run in several processes, of which one at a time may install.
    with (PEER / "package.json").open() as manifest:
        fcntl.flock(manifest, fcntl.LOCK_EX)
        if not all(map(is_installed, json.load(manifest)["dependencies"].items())):
            npm("install", "--no-audit", "--no-fund")
    npm("run", "build", "--", f"--outdir={folder}")
    return folder


@pytest.fixture(scope="module")
def node(bundles: Path) -> Iterator[Node]:
    with new_node() as node, node.running():
        yield node


@pytest.fixture
def start_peer(bundles: Path) -> Iterator[Callable[..., Peer]]:
    with ExitStack() as stack:

        def start(*options: str) -> Peer:
            peer = Peer(bundles, *options)
            stack.callback(peer.close)
            return peer

        yield start


@pytest.fixture
def peer(start_peer: Callable[..., Peer]) -> Peer:
    return start_peer()


def join(peer: Peer, node: Node, allow: str = "message,task") -> None:
    """The peer joins the node, and each allows the other the same."""
    peer.do("join", ticket=node.do("invite", "--allow", allow)["ticket"], allow=allow.split(","))
    peer.wait(event="connection", peer=node.id, state="connected")


@pytest.fixture
def guest(peer: Peer, node: Node) -> Peer:
    join(peer, node)
    return peer


def visit(visitor: Peer, host: Peer, allow: str = "message,task") -> str:
    ticket = host.do("invite", allow=allow.split(","))["ticket"]
    visitor.do("join", ticket=ticket, allow=["message", "task"])
    visitor.wait(event="connection", peer=host.id, state="connected")
    return ticket


@pytest.fixture(scope="module")
def pair(bundles: Path, node: Node) -> Iterator[tuple[Peer, Peer]]:
    """A peer that is connected with the node, and another peer that it is connected with."""
    with closing(Peer(bundles)) as sending, closing(Peer(bundles)) as receiving:
        join(sending, node)
        visit(sending, receiving)
        yield sending, receiving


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


# Vectors

VECTOR_FILES = "ages cards cbor channels checkpoints envelopes frames history keys kinds seats tasks tickets"
KINDS_IN_SCOPE = ("channel.", "connection.", "message", "task.")


@pytest.mark.parametrize("name", VECTOR_FILES.split())
def test_the_spec_alone_gives_what_each_vector_expects(bundles: Path, name: str) -> None:
    path = VECTORS / f"{name}.json"
    cases = json.loads(path.read_text(encoding="utf-8"))
    printed = subprocess.check_output(["node", bundles / "vectors.js", path], text=True, timeout=PATIENCE)
    assert cases
    for case, found in zip(cases, map(json.loads, printed.splitlines()), strict=True):
        if found.get("unknown"):
            assert not case["kind"].startswith(KINDS_IN_SCOPE), case["name"]
            continue
        if "steps" in case:
            case["steps"] = [{"state": step["state"], "refused": step["refused"]} for step in case["steps"]]
        assert found, case["name"]
        assert found == {key: case[key] for key in found}, case["name"]


# Connections


def test_the_nodes_ticket_admits_one_guest(node: Node, start_peer: Callable[..., Peer]) -> None:
    first, second = start_peer("--name", "Zoë"), start_peer()
    ticket = node.do("invite", "--allow", "message,task:water")["ticket"]
    first.do("join", ticket=f"<{ticket[:40].upper()}\n{ticket[40:]}>")
    node.events.wait(type="connection.established", data={"peer": first.id, "name": "Zoë", "how": "ticket"})
    first.wait(event="connection", state="connected", name="tank")
    assert first.do("status")["peers"][0]["allowed"] == ["message", "task:water"]

    second.do("join", ticket=ticket)
    assert second.wait(event="answered", outcome="declined")["reason"] == "ticket-used"


def test_the_node_joins_by_the_peers_ticket(node: Node, peer: Peer) -> None:
    joined = node.do("join", peer.do("invite", allow=["message", "task"])["ticket"])
    assert (joined["id"], joined["state"], joined["granted"]) == (peer.id, "connected", ["message", "task"])
    peer.do("send", peer=node.id, text="welcome")
    node.do("send", peer.id, "thanks")
    hear(node, peer, "welcome")
    assert peer.wait(event="message")["text"] == "thanks"


def test_a_request_with_no_ticket_waits_for_the_nodes_owner(node: Node, peer: Peer) -> None:
    peer.do("connect", peer=node.id, node=node.node, addresses=[node.address], note="from next door")
    peer.wait(event="answered", outcome="pending")
    node.events.wait(type="connection.requested", data={"peer": peer.id, "note": "from next door"})
    node.do("approve", peer.id)
    peer.wait(event="connection", state="connected")


def test_a_withdrawn_request_that_is_accepted_late_still_ends(node: Node, peer: Peer) -> None:
    peer.do("connect", peer=node.id, node=node.node, addresses=[node.address])
    peer.wait(event="answered", outcome="pending")
    peer.do("disconnect", peer=node.id)
    node.do("approve", peer.id)
    node.events.wait(type="connection.closed", source=peer.id)
    assert not peer.all(event="connection", state="connected")


def test_after_parting_nothing_is_allowed_until_the_owner_agrees_again(node: Node, guest: Peer) -> None:
    guest.do("disconnect", peer=node.id)
    guest.do("send", peer=node.id, text="too late")
    assert guest.wait(event="refusal")["reason"] == "not-connected"

    node.do("connect", guest.id)
    guest.wait(event="connection", state="pending")
    guest.do("approve", peer=node.id, allow=["message"])
    node.events.wait(2, type="connection.established", data={"peer": guest.id})
    guest.do("send", peer=node.id, text="again")
    hear(node, guest, "again")
    assert heard(node, guest) == ["again"]
    assert guest.do("status")["peers"][0]["allowed"] == ["message"]


def test_the_node_hears_no_from_a_peer_that_has_blocked_it(node: Node, guest: Peer) -> None:
    guest.do("block", peer=node.id)
    node.events.wait(type="connection.closed", source=guest.id)
    joining = node.ask("join", guest.do("invite")["ticket"])
    assert joining.returncode == 1
    assert "declined" in joining.stderr
    assert guest.wait(event="declined")["reason"] == "declined"


def test_each_side_enforces_the_permissions_that_it_announces(node: Node, guest: Peer) -> None:
    node.do("allow", guest.id, "task:seed")
    guest.wait(event="allowed", allowed=["task:seed"])
    task = guest.do("offer", peer=node.id, domain="water", goal="Water bed 1")["task"]
    guest.wait(event="task", task=task, state="rejected", reason="not-allowed")

    guest.do("allow", peer=node.id, allow=[])
    node.do("send", guest.id, "unwanted")
    guest.wait(event="refused", kind="message", reason="not-allowed")
    node.events.wait(source=guest.id, data={"reason": "not-allowed"})
    assert not guest.all(event="message")


def test_a_changed_card_reaches_the_node(node: Node, guest: Peer) -> None:
    guest.do("card", charter={"purpose": "Pull weeds", "domains": ["weeding"]})
    node.events.wait(source=guest.id, data={"charter": {"purpose": "Pull weeds", "domains": ["weeding"]}})


def test_two_peers_that_the_node_introduces_connect(node: Node, start_peer: Callable[..., Peer]) -> None:
    first, second = start_peer(), start_peer()
    for peer in (first, second):
        peer.do("policy", introduced="accept")
        join(peer, node, "introduce")
    node.do("introduce", first.id, second.id)
    first.wait(event="connection", peer=second.id, state="connected")
    second.wait(event="connection", peer=first.id, state="connected")
    first.do("send", peer=second.id, text="well met")
    assert second.wait(event="message")["text"] == "well met"


def test_the_node_takes_up_the_peers_introduction(node: Node, start_peer: Callable[..., Peer]) -> None:
    host, other = start_peer(), start_peer()
    join(host, node, "introduce")
    other.do("join", ticket=host.do("invite")["ticket"], allow=["introduce"])
    other.wait(event="connection", state="connected")
    host.do("introduce", peer=node.id, other=other.id, note="You two should talk")
    other.wait(event="introduction", subject=node.id)
    node.events.wait(source=host.id, data={"note": "You two should talk"})
    node.do("approve", other.id)
    other.wait(event="connection", peer=node.id, state="pending")
    other.do("approve", peer=node.id)
    node.events.wait(type="connection.established", data={"peer": other.id})


# Messages and channels


def test_text_and_data_arrive_unchanged_both_ways(node: Node, guest: Peer) -> None:
    text = "\ufeffé \U0001f331 \x1b[2J"
    data = {"__proto__": [None, True, -7, 0.1, 3 * 2**-24], "é": {}, "zz": "x" * 300_000}
    guest.do("send", peer=node.id, text=text, data=data)
    assert hear(node, guest, text)["data"] == data

    numbers = "[1.0, 1, 18446744073709551615, -18446744073709551616]"
    node.do("send", guest.id, text, "--data", numbers)
    assert json.dumps(guest.wait(event="message", text=text)["data"]) == numbers


def test_messages_arrive_once_and_in_order_though_the_link_breaks(node: Node, guest: Peer) -> None:
    texts = [str(number) for number in range(60)]
    for n, text in enumerate(texts, start=1):
        guest.do("send", peer=node.id, text=text)
        if n % 20 == 1:
            guest.wait(event="acknowledged", n=n)  # The link is up again.
        if n % 20 == 0:
            guest.ask("close-link", node=node.node)  # It may just have lost to a crossing dial.
    guest.wait(event="link.closed")
    hear(node, guest, texts[-1])
    assert heard(node, guest) == texts


@pytest.mark.parametrize(
    ("envelope", "reason"),
    [
        ({"kind": "garden.gossip"}, "unknown-kind"),
        ({"kind": "channel.ack"}, "unknown-kind"),
        ({"kind": "message", "lifetime": 0}, "expired"),
        ({"kind": "connection.allowed", "lifetime": 0}, "expired"),
        ({"kind": "message", "content": {"data": {"$hex": "00"}}}, "malformed"),
        ({"kind": "connection.card", "content": {"card": {"$hex": "00"}}}, "malformed"),
        ({"kind": "connection.introduction", "content": {"card": {"$hex": "00"}}}, "not-allowed"),
    ],
)
def test_both_implementations_refuse_for_the_same_reason_and_go_on(
    node: Node, pair: tuple[Peer, Peer], envelope: Json, reason: str
) -> None:
    sending, receiving = pair
    for receiver in (node, receiving):
        refused = sending.do("send-unchecked", peer=receiver.id, **envelope)["n"]
        after = sending.do("send", peer=receiver.id, text="next")["n"]
        assert sending.wait(event="refusal", peer=receiver.id, n=refused)["reason"] == reason
        sending.wait(event="acknowledged", peer=receiver.id, n=after)


def test_both_implementations_read_on_after_a_bad_frame(node: Node, pair: tuple[Peer, Peer]) -> None:
    sending, receiving = pair
    unknown, too_deep = cbor2.dumps({"t": "gossip"}).hex(), "81" * 41 + "00"
    for receiver in (node, receiving):
        for frame in ("", "ff", unknown, too_deep):
            sending.do("send-frame", node=receiver.node, frame=frame)
        after = sending.do("send", peer=receiver.id, text="next")["n"]
        sending.wait(event="acknowledged", peer=receiver.id, n=after)
    assert not sending.all(event="link.closed")


def test_a_restored_node_is_held_and_the_peer_follows_its_new_seat(peer: Peer) -> None:
    with new_node() as node:
        backup = node.home.with_name("backup")
        with node.running():
            join(peer, node)
        shutil.copytree(node.home, backup, ignore=shutil.ignore_patterns("*.sock"))
        with node.running(node.address):
            node.do("send", peer.id, "after the backup")
            peer.wait(event="message", text="after the backup")
        shutil.rmtree(node.home)
        backup.rename(node.home)
        with node.running(node.address):
            node.events.wait(type="holon.held")
            peer.do("send", peer=node.id, text="while held")
            node.do("recover")
            node.do("send", peer.id, "recovered")
            peer.wait(event="message", text="recovered")
            hear(node, peer, "while held")
    assert [seat["epoch"] for seat in peer.all(event="seat")] == [1, 2]


def test_a_cloned_peer_is_held_and_the_node_follows_its_new_seat(node: Node, guest: Peer) -> None:
    # This is what a clone would do: sign an envelope that the holon itself knows nothing of.
    clones = guest.do("sign", peer=node.id, kind="message", content={"text": "from the clone"}, n=1)
    guest.do("send-frame", node=node.node, frame=clones["frame"])
    guest.wait(event="held", peer=node.id)
    assert guest.ask("send", peer=node.id, text="while held")["rule"] == "CHAN-HELD"

    assert guest.do("recover")["epoch"] == 2
    guest.do("send", peer=node.id, text="recovered")
    hear(node, guest, "recovered")
    assert heard(node, guest) == ["from the clone", "recovered"]


# Tasks and receipts


def test_the_peer_negotiates_as_requester_and_verifies_the_nodes_receipt(node: Node, guest: Peer) -> None:
    task = offer_to_node(guest, node, price=1, input={"litres": 40})
    node.do("task", "counter", task, "--price", "3")
    assert guest.wait(event="task", task=task, state="countered")["fields"]["price"] == 3
    guest.do("move", task=task, move="offer", domain="water", goal="Water bed 1", price=3)
    node.events.wait(task=task, source=guest.id, data={"price": 3})
    node.do("task", "accept", task)
    node.do("task", "ask", task, "Which tap?")
    guest.wait(event="task", move="ask", content={"text": "Which tap?"})
    guest.do("move", task=task, move="input", text="The left")
    node.events.wait(task=task, data={"text": "The left"})
    node.do("task", "complete", task, "Done")
    both_reach("completed", task, guest, node)
    node.do("task", "rate", task, "good")
    guest.wait(event="task", move="verdict", by="worker", fields={"verdict": "good"})

    receipt = node.do("receipt", "export", task)["receipt"]
    proved = guest.do("verify-receipt", receipt=receipt)
    expected = {"task": task, "price": 3, "witness": node.id, "subject": guest.id, "outcome": "task.complete"}
    assert matches(proved, expected), proved

    parts = cbor2.loads(base64.urlsafe_b64decode(receipt.removeprefix("holonreceipt1") + "=="))
    for change in (
        {"verdict": parts["verdict"].replace(b"revision\x01", b"revision\x02")},
        {"outcome": parts["acceptance"]},
        {"seats": parts["seats"][:1]},
    ):
        altered = base64.urlsafe_b64encode(cbor2.dumps(parts | change, canonical=True)).decode().rstrip("=")
        assert guest.ask("verify-receipt", receipt=f"holonreceipt1{altered}")["rule"] == "RCPT-VERIFY"


def test_the_peer_negotiates_as_worker_and_the_node_verifies_its_receipt(node: Node, guest: Peer) -> None:
    task = offer_to_peer(node, guest, "--deadline", "1h")
    guest.do("move", task=task, move="counter", domain="weeding", goal="Weed half of bed 2", stake=2)
    assert guest.ask("move", task=task, move="accept")["rule"] == "TASK-TABLE"
    node.events.wait(type="task.countered", task=task)
    node.do("task", "revise", task)
    guest.wait(event="task", move="offer", fields={"stake": 2}, content={"goal": "Weed half of bed 2"})
    guest.do("move", task=task, move="accept")
    guest.do("move", task=task, move="progress", text="Half way")
    assert guest.ask("move", task=task, move="verdict", verdict="good")["rule"] == "TASK-VERDICT"
    guest.do("move", task=task, move="complete", data={"weeds": 12})
    both_reach("completed", task, guest, node)
    assert node.do("task", "show", task)["result"] == {"weeds": 12}

    guest.do("move", task=task, move="verdict", verdict="good")
    guest.do("move", task=task, move="verdict", verdict="bad")
    node.events.wait(task=task, data={"verdict": "bad", "revision": 2})
    [proved] = node.do("receipt", "verify", guest.do("receipt", task=task)["receipt"])["receipts"]
    assert matches(proved, {"task": task, "verdict": "bad", "revision": 2}), proved


def test_either_worker_answers_a_cancel(node: Node, guest: Peer) -> None:
    task = offer_to_node(guest, node)
    guest.do("move", task=task, move="cancel")
    both_reach("withdrawn", task, guest, node)

    task = offer_to_peer(node, guest)
    guest.do("move", task=task, move="accept")
    node.do("task", "cancel", task)
    both_reach("cancelled", task, guest, node)
    node.do("task", "rate", task, "good")
    receipt = node.do("receipt", "export", task)["receipt"]
    assert guest.do("verify-receipt", receipt=receipt)["outcome"] == "task.cancelled"


def test_an_offer_that_nobody_accepts_expires_at_either_worker(node: Node, guest: Peer) -> None:
    # On a slow machine it expires on the way instead, which ends the task in the same state.
    ours = guest.do("offer", peer=node.id, domain="water", goal="Water bed 1", lifetime=500)["task"]
    theirs = node.do("task", "offer", guest.id, "Weed bed 2", "--domain", "weeding", "--expires", "1s")["id"]
    guest.wait(event="task", task=ours, state="expired", by="worker")
    node.events.wait(type="task.expired", task=theirs, source=guest.id)


def test_a_refused_offer_ends_its_task_only_if_its_fields_can_be_read(node: Node, guest: Peer) -> None:
    task = offer_to_node(guest, node)
    again = {"peer": node.id, "kind": "task.offer", "content": {"goal": "Water bed 1"}}
    guest.do("send-unchecked", **again, fields={"task": task, "domain": "water", "price": -1})
    guest.wait(event="refusal", reason="malformed")
    assert node.do("task", "show", task)["state"] == "offered"
    guest.do("send-unchecked", **again, fields={"task": task, "domain": "water"})
    node.events.wait(type="task.rejected", task=task, data={"reason": "malformed"})


# History


def export_history(node: Node) -> Json:
    """A stopped node's history. No command prints its bytes, so this reads them from the store."""
    with lmdb.open(str(node.home / "store"), readonly=True, max_dbs=8) as store:

        def values(table: str) -> list[bytes]:
            with store.begin(db=store.open_db(table.encode(), create=False)) as transaction:
                return [value for _, value in transaction.cursor()]

        seats = values("seats")
        [seat] = [signed for signed in seats if node.id.encode() in signed]
        [head], [checkpoint] = values("heads"), values("checkpoints")
        return {
            "seat": seat.hex(),
            "seats": [signed.hex() for signed in seats],
            "events": [value[32:].hex() for value in values("events")],  # Each follows its chain hash.
            "head": cbor2.loads(head)[-1].hex(),
            "checkpoint": checkpoint.hex(),
            "gaps": [
                {"first": first, "last": last, "before": before.hex(), "after": after.hex()}
                for first, last, before, after in map(struct.Struct(">QQ32s32s").unpack, values("gaps"))
            ],
        }


def test_the_peer_verifies_the_nodes_pruned_history_and_notices_damage(peer: Peer, tmp_path: Path) -> None:
    (tmp_path / "holon.toml").write_text('[retention.streams.bulk]\nsize = "64KiB"\n')
    with new_node() as node:
        with node.running():
            node.do("apply", str(tmp_path))
            for _ in range(2):
                node.do("emit", "bed.surveyed", json.dumps({"notes": "x" * 50_000}), "--stream", "bulk")
            join(peer, node)
            peer.do("send", peer=node.id, text="for the record")
            hear(node, peer, "for the record")
        with node.running():
            give_up = time.monotonic() + PATIENCE
            while not (checked := node.do("verify")["holons"][0])["pruned"]:
                assert time.monotonic() < give_up, "the node did not prune"
        history = export_history(node)

    whole = peer.do("verify-history", **history)
    assert (whole["holon"], whole["seq"]) == (node.id, checked["events"] + checked["pruned"])
    events, [gap] = history["events"], history["gaps"]
    for damage in (
        {"events": [event.replace(b"tank".hex(), b"sink".hex()) for event in events]},
        {"events": events[:-1]},
        {"events": [*events, events[0]]},
        {"gaps": [gap | {"before": gap["after"]}]},
        {"checkpoint": None},
        {"seats": []},
    ):
        assert peer.ask("verify-history", **history | damage)["rule"] == "HIST-VERIFY", list(damage)


# Deliberate faults. Each trial says whether `subject` broke the rule.


def sign_message(tester: Peer, subject: Peer, text: str, **numbering: Any) -> Json:
    return tester.do("sign", peer=subject.id, kind="message", content={"text": text}, **numbering)


def takes_bad_signature(tester: Peer, subject: Peer) -> bool:
    visit(tester, subject)
    forged, honest = (sign_message(tester, subject, text, n=1) for text in ("forged", "honest"))
    spoiled = forged["frame"].replace(forged["signed"], forged["signed"][:-64] + "00" * 32)
    for frame in (spoiled, honest["frame"]):
        tester.do("send-frame", node=subject.node, frame=frame)
    return subject.wait(event="message")["text"] == "forged"


def records_duplicate(tester: Peer, subject: Peer) -> bool:
    visit(tester, subject)
    first = sign_message(tester, subject, "first", n=1)
    second = sign_message(tester, subject, "second", n=2, prev=first["hash"])
    for envelope in (first, first, second):
        tester.do("send-frame", node=subject.node, frame=envelope["frame"])
    return subject.wait(2, event="message")["text"] == "first"


def ignores_permission(tester: Peer, subject: Peer) -> bool:
    visit(tester, subject, "task")
    tester.do("send", peer=subject.id, text="not allowed")
    tester.do("offer", peer=subject.id, domain="water", goal="allowed")
    subject.wait(event="task")
    return bool(subject.all(event="message"))


def reuses_ticket(tester: Peer, subject: Peer) -> bool:
    ticket = visit(tester, subject)
    tester.do("disconnect", peer=subject.id)
    subject.wait(event="connection", state="disconnected")
    tester.do("join", ticket=ticket)
    return tester.wait(2, event="answered")["outcome"] == "accepted"


def takes_expired(tester: Peer, subject: Peer) -> bool:
    visit(tester, subject)
    ageless = sign_message(tester, subject, "of unknown age", n=1, lifetime=60_000)
    lasting = sign_message(tester, subject, "lasting", n=2, prev=ageless["hash"])
    for envelope in (ageless, lasting):
        tester.do("send-frame", node=subject.node, frame=envelope["frame"])
    return subject.wait(event="message")["text"] == "of unknown age"


def accepts_any_offer(tester: Peer, subject: Peer) -> bool:
    visit(tester, subject)
    task = subject.do("offer", peer=tester.id, domain="water", goal="Water bed 1")["task"]
    fields = {"task": task, "offer": {"$hex": "00" * 32}}
    tester.do("send-unchecked", peer=subject.id, kind="task.accept", fields=fields)
    tester.do("send", peer=subject.id, text="after")
    subject.wait(event="message")
    return bool(subject.all(event="task", state="accepted"))


TRIALS = [
    takes_bad_signature,
    records_duplicate,
    ignores_permission,
    reuses_ticket,
    takes_expired,
    accepts_any_offer,
]


@pytest.mark.parametrize("trial", TRIALS)
def test_the_peer_breaks_a_rule_only_when_told_to(
    start_peer: Callable[..., Peer], trial: Callable[[Peer, Peer], bool]
) -> None:
    honest, broken = start_peer(), start_peer("--break", trial.__name__.replace("_", "-"))
    testers = start_peer(), start_peer()  # Signing outside its channel gets a tester held.
    assert not trial(testers[0], honest)
    assert trial(testers[1], broken)
