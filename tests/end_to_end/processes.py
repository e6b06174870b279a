"""Real node processes, driven through the CLI. They stay on loopback unless given a namespace.

with Node(tmp_path / "tank") as tank:
    tank.run("new", "tank")
    tank.start()
    wait_until(lambda: tank.json("peers"), "a peer joins")
"""

import http.client
import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

from holon_node.adapters.store import redo
from holon_node.adapters.store.database import PLAIN_COMMITS
from holon_node.core.home import Home
from holon_node.core.http import paths
from tests.kit.fork_server import Forked

PATIENCE_S = 120.0  # only a failing test waits this long
LOOPBACK = ("--listen", "/ip4/127.0.0.1/tcp/0", "--no-mdns")
PROGRAM = (sys.executable, "-P", "-m", "holon_node")


def environment(**more):
    """Without cached bytecode a node takes three times as long to start."""
    dropped = ("PYTHONDONTWRITEBYTECODE", "HOLON_HOME")
    return {name: value for name, value in os.environ.items() if name not in dropped} | more


def wait_until(look, what, *, limit_s=PATIENCE_S, every_s=0.05):
    """Returns the first true value of `look()`."""
    deadline = time.monotonic() + limit_s
    while not (found := look()):
        assert time.monotonic() < deadline, f"waited {limit_s:.0f} s in vain until {what}"
        time.sleep(every_s)
    return found


class Node:
    """A home, and the process that runs in it. Leaving the `with` block kills all that it started."""

    forks = sys.platform == "linux"  # without the fork server, each command starts a new Python

    def __init__(self, home, *, namespace=None):
        self.home = Path(home)
        self.namespace = namespace
        self.process = None
        self._log = self.home.with_name(f"{self.home.name}.log")
        self._started = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self._started:
            with process:
                process.kill()
        print(f"--- log of {self.home.name}\n{self.log()}")  # pytest shows it when the test fails

    def command(self, *arguments, under=()):
        inside = self.namespace.enter if self.namespace else ()
        return [*inside, *under, *PROGRAM, "--home", str(self.home), *map(str, arguments)]

    def run(self, *arguments, stdin="", status=0):
        """Runs a command to its end. It must exit with `status`, unless that is None."""
        done = self.complete(*arguments, stdin=stdin)
        said = f"{arguments} exited {done.returncode}:\n{done.stdout[-2000:]}{done.stderr[-2000:]}"
        assert status in (None, done.returncode), said
        assert "Traceback" not in done.stderr, said
        return done

    def complete(self, *arguments, stdin):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        process = self.spawn(*arguments, text=True, **pipes)
        printed = process.communicate(stdin, PATIENCE_S)
        return subprocess.CompletedProcess(arguments, process.returncode, *printed)

    def json(self, *arguments, **options):
        return json.loads(self.run(*arguments, "--json", **options).stdout)

    def spawn(self, *arguments, under=(), **options):
        """Starts a command and does not wait for it. `options` are Popen's."""
        command = self.command(*arguments, under=under)
        plain = [*(self.namespace.enter if self.namespace else ()), *PROGRAM]
        if self.forks and command[: len(plain)] == plain:
            network_of = self.namespace and self.namespace.pid
            process = Forked(command[len(plain) :], network_of=network_of, env=environment(), **options)
        else:
            process = subprocess.Popen(command, env=environment(), **options)
        self._started.append(process)
        return process

    def call(self, operation, acting=None, /, **arguments):
        """Asks the running node on its socket, which is cheap enough to poll."""
        with socket.socket(socket.AF_UNIX) as control, closing(http.client.HTTPConnection("node")) as client:
            control.settimeout(PATIENCE_S)
            with Home(self.home).socket_address() as address:
                control.connect(address)
            client.sock = control
            query = f"?as={acting}" if acting else ""
            client.request("POST", paths.path_of(operation) + query, json.dumps(arguments))
            response = client.getresponse()
            body = response.read()
        assert response.status == 200, body
        return json.loads(body)

    def start(self, *flags, wait=True, under=()):
        """With no flags: on loopback without mDNS, or in a network namespace with the node's own defaults."""
        if self.namespace is None or self.namespace.kind != "net":
            flags = flags or LOOPBACK
            assert {"--listen", "--no-mdns"} <= set(flags), "only a network namespace lets it leave loopback"
        with self._log.open("ab") as log:
            self.process = self.spawn(
                "run", *flags, under=under, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        return self.ready() if wait else self

    def ready(self):
        def answers():
            assert self.process.poll() is None, f"the node exited:\n{self.log()}"
            try:
                return self.call("status")
            except (OSError, http.client.HTTPException):
                return None

        wait_until(answers, f"{self.home.name} is ready")
        return self

    def kill(self):
        self.stop(signal.SIGKILL)

    def stop(self, by=signal.SIGTERM):
        """Returns the exit status."""
        self.process.send_signal(by)
        return self.process.wait(PATIENCE_S)

    def log(self):
        return self._log.read_text(errors="replace") if self._log.exists() else ""

    def join(self, inviter, allow="message"):
        return self.json("join", inviter.json("invite", "--allow", allow)["ticket"], "--allow", allow)

    def events(self, event_type):
        return list(map(json.loads, self.run("events", "--type", event_type, "--json").stdout.splitlines()))

    def received(self):
        return [event["data"]["text"] for event in self.events("message.received")]

    def begin_log(self):
        """Leaves commits waiting in the redo log, as in any node that has run for a while."""
        for _ in range(PLAIN_COMMITS + 2):
            self.call("emit", type="bed.watered")
        assert (self.home / "store" / redo.FILE).exists()

    def undelivered(self):
        return sum(holon["undelivered"] for holon in self.call("status")["holons"])

    def address(self):
        """The first that it listens on, without the node's id."""
        return self.call("status")["addresses"][0].partition("/p2p/")[0]

    def delivered(self):
        wait_until(lambda: not self.undelivered(), f"all that {self.home.name} sent is acknowledged")

    def online(self):
        """The names of the peers that are online."""
        return {peer["name"] for peer in self.call("peers") if peer["online"]}
