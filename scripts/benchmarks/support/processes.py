"""The processes that are measured: our nodes, and the systems that we compare them with. Linux only."""

import ctypes
import http.client
import json
import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import platformdirs

from holon_node.core.home import Home

PATIENCE_S = 300.0
CACHE = platformdirs.user_cache_path("holon-peer-bench")  # what is installed for comparisons

# With the optional packages that make each fastest.
_REQUIREMENTS = {
    "uagents": ("uagents==0.26.1", "gmpy2", "uvloop", "httptools"),
    "a2a": ("a2a-sdk[http-server,sqlite]==1.4.1", "uvicorn", "uvloop", "httptools"),
    "mqtt": ("paho-mqtt==2.2.0",),
}
_CLONE_NEWNET = 0x40000000
# Whatever is timed has its bytecode cached, as it has for a user.
ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}


def run(*command: str | Path, stdin: Path = Path(os.devnull)) -> str:
    with stdin.open("rb") as source:
        return subprocess.check_output(command, stdin=source, env=ENVIRONMENT, text=True, timeout=PATIENCE_S)


def wait_until(look: Callable[[], object], every_s: float) -> None:
    deadline = time.monotonic() + PATIENCE_S
    while not look():
        if time.monotonic() > deadline:
            raise TimeoutError
        time.sleep(every_s)


def leave_the_network() -> None:
    """Moves this process to a namespace with one LAN interface, for mDNS, that leads nowhere."""
    if ctypes.CDLL(None).unshare(_CLONE_NEWNET) != 0:
        sys.exit("The benchmark needs a network namespace. Run it as root, or under `unshare -r`.")
    for line in (
        "link set lo up",
        "link add eth0 type veth peer name nowhere",
        "address add 10.77.0.1/24 dev eth0",
        "link set nowhere up",
        "link set eth0 up",
    ):
        run("ip", *line.split())


def check_cut_off() -> None:
    """A node on default settings listens on every interface, and announces itself there."""
    if "nowhere" not in (name for _, name in socket.if_nameindex()):
        sys.exit("This runs nodes on default settings, so it must come after leave_the_network().")


@dataclass(frozen=True)
class Node:
    home: Path
    process: subprocess.Popen[bytes]

    def command(self, *arguments: str) -> list[str]:
        return _command(self.home, *arguments)

    def call(self, operation: str, **arguments: object) -> Any:
        # Not at the top: speed_pair.py imports this module under the released version too, which lacks it.
        from holon_node.core.http import paths

        with socket.socket(socket.AF_UNIX) as control, closing(http.client.HTTPConnection("node")) as client:
            with Home(self.home).socket_address() as address:
                control.connect(address)
            client.sock = control
            client.request("POST", paths.path_of(operation), json.dumps(arguments))
            response = client.getresponse()
            if response.status != 200:
                raise paths.error_in(response.read())
            return json.loads(response.read())

    def is_ready(self) -> bool:
        if self.process.poll() is not None:
            sys.exit(f"A node stopped:\n{self.home.with_suffix('.log').read_text()}")
        try:
            return bool(self.call("status"))
        except OSError:
            return False

    def all_delivered(self) -> bool:
        return not any(holon["undelivered"] for holon in self.call("status")["holons"])

    def cpu_s(self) -> float:
        return cpu_s(self.process.pid)

    def memory_mb(self, field: str) -> float:
        return memory_mb(self.process.pid, field)


def cpu_s(pid: int) -> float:
    """Of all its threads. This is what clock_getcpuclockid gives, and finer than /proc's ticks."""
    return time.clock_gettime((~pid << 3) | 2)


def memory_mb(pid: int, field: str) -> float:
    return _proc_number(pid, "status", field) * 1024 / 1e6


def written_bytes(pid: int) -> int:
    """What it has passed to write(2). The kernel's `write_bytes` counts whole folios, of up to 2 MiB."""
    return _proc_number(pid, "io", "wchar")


def _proc_number(pid: int, file: str, field: str) -> int:
    lines = Path(f"/proc/{pid}/{file}").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(f"{field}:"))


def _command(home: Path, *arguments: str) -> list[str]:
    return [str(Path(sys.executable).with_name("holon-node")), "--home", str(home), *arguments]


@contextmanager
def running_node(home: Path) -> Iterator[Node]:
    """With default settings, and one holon named after the home."""
    check_cut_off()
    run(*_command(home, "new", home.name))
    with (
        home.with_suffix(".log").open("wb") as log,
        subprocess.Popen(_command(home, "run"), stderr=log, env=ENVIRONMENT) as process,
    ):
        try:
            node = Node(home, process)
            wait_until(node.is_ready, 0.05)
            yield node
        finally:
            process.kill()


@dataclass(frozen=True)
class OtherSystem:
    """A system to compare with, installed in an environment of its own."""

    python: Path

    @classmethod
    def install(cls, name: str) -> "OtherSystem":
        folder = CACHE / name
        run("uv", "venv", "--quiet", "--allow-existing", "--no-project", "--python", sys.executable, folder)
        run("uv", "pip", "install", "--quiet", "--no-config", "--python", folder, *_REQUIREMENTS[name])
        return cls(folder / "bin" / "python")

    def measure(self, script: str, *arguments: object) -> dict[str, float]:
        """Runs one of other_systems/ with loopback as its only interface."""
        isolated = ("unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "-")
        return json.loads(
            run(
                *isolated,
                self.python,
                Path(__file__).parents[1] / "other_systems" / script,
                *map(str, arguments),
            )
        )
