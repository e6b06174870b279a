"""An emulated Pi: the processor and memory of a Zero 2 W, with no swap and no network beyond itself."""

import json
import shlex
import socket
import subprocess
import time
from base64 import b64decode
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from scripts.pi.devices import Bed
from scripts.pi.image import debian, run, stage

T = TypeVar("T")

PATIENCE_S = 3600  # emulation is ten times slower than the machine, which may be busy too

_MACHINE = "-M virt -cpu cortex-a53 -smp 2 -m 512 -nic none -display none -monitor none -no-reboot"
# With fixed addresses, the emulator can reuse what it translated for an earlier process.
_KERNEL = "console=ttyAMA0 quiet panic=-1 norandmaps systemd.getty_auto=no systemd.mask=getty.target"


class Failed(Exception):
    """A check did not hold."""


def until(what: str, look: Callable[[], T | None], patience_s: float = 900, every_s: float = 0.2) -> T:
    deadline = time.monotonic() + patience_s
    while not (found := look()):
        if time.monotonic() > deadline:
            raise Failed(f"Waited {patience_s:.0f} s in vain until {what}.")
        time.sleep(every_s)
    return found


def _qemu(work: Path, card: Path) -> list[str]:
    system = debian(work)
    boot = ["-kernel", str(system / "kernel"), "-initrd", str(system / "initramfs"), "-append", _KERNEL]
    console = ["-chardev", f"file,id=log,path={work}/console.log,append=on", "-serial", "chardev:log"]
    return ["qemu-system-aarch64", *_MACHINE.split(), *boot, *console, "-drive", f"file={card},if=virtio"]


def copy_card(original: Path, copy: Path, kind: str = "qcow2") -> Path:
    run("qemu-img", "create", "-q", "-f", "qcow2", "-F", kind, "-b", original, copy)
    return copy


def blank_card(work: Path) -> Path:
    """Debian, installed, with Mosquitto and the user `pi`."""
    unpacked = debian(work)

    def install(folder: Path) -> None:
        (work / "console.log").unlink(missing_ok=True)
        run(*_qemu(work, copy_card(unpacked / "card", folder / "card", "raw")))
        if "The system is installed." not in (work / "console.log").read_text(errors="replace"):
            raise Failed(f"Debian did not install. See {work}/console.log.")

    return stage(work, "blank", [unpacked], install) / "card"


class Pi:
    def __init__(self, work: Path, card: Path, disks: list[Path]) -> None:
        self.bed = Bed()
        self._log = work / "commands.log"
        self._command = _qemu(work, card)
        for disk in disks:
            self._command += ["-drive", f"file={disk},if=virtio,format=raw"]
        self._process: subprocess.Popen[bytes] | None = None

    def power_on(self) -> None:
        """Returns once commands can run, which is before the node has started."""
        (agent, far_agent), (wire, far_wire) = socket.socketpair(), socket.socketpair()
        with far_agent, far_wire:
            ports = {"org.qemu.guest_agent.0": far_agent.fileno(), "devices": far_wire.fileno()}
            command = [*self._command, "-device", "virtio-serial-pci"]
            for name, number in ports.items():
                command += ["-chardev", f"socket,id=port{number},fd={number}"]
                command += ["-device", f"virtserialport,chardev=port{number},name={name}"]
            self._process = subprocess.Popen(command, pass_fds=list(ports.values()), stdin=subprocess.DEVNULL)
        self.bed.connect(wire)
        agent.settimeout(PATIENCE_S)
        self._agent = agent.makefile("rw")
        self._ask("guest-ping")

    def cut_power(self) -> None:
        """All that the Pi had not yet handed to its card is lost."""
        if self._process:
            self._process.kill()
            self._process.wait()

    def shut_down(self, how: str = "poweroff") -> None:
        assert self._process
        self.start(f"systemctl {how}")
        self._process.wait(PATIENCE_S)

    def start(self, script: str) -> int:
        """As root, without waiting for it."""
        arguments = {"path": "/bin/sh", "arg": ["-ec", script], "capture-output": True}
        return self._ask("guest-exec", **arguments)["pid"]

    def root(self, script: str) -> str:
        began, pid = time.monotonic(), self.start(script)

        def ended() -> dict[str, Any] | None:
            return status if (status := self._ask("guest-exec-status", pid=pid))["exited"] else None

        status = until(f"`{script}` ends", ended, PATIENCE_S, every_s=2)
        output, errors = (b64decode(status.get(each, "")).decode() for each in ("out-data", "err-data"))
        with self._log.open("a") as log:
            print(f"$ {script}  # {time.monotonic() - began:.0f} s\n{(output + errors)[-2000:]}", file=log)
        if status.get("exitcode") != 0:
            raise Failed(f"`{script}` failed:\n{output}{errors}")
        return output.strip()

    def user(self, script: str) -> str:
        return self.root(as_user(script))

    def json(self, words: str) -> Any:
        return json.loads(self.user(f"holon-node {words} --json"))

    def _ask(self, command: str, **arguments: object) -> Any:
        print(json.dumps({"execute": command, "arguments": arguments}), file=self._agent, flush=True)
        if "return" not in (answer := json.loads(self._agent.readline() or "{}")):
            raise Failed(f"The Pi did not answer {command}: {answer or 'it is off'}.")
        return answer["return"]


def as_user(script: str) -> str:
    variables = "HOME=/home/pi USER=pi LANG=C.UTF-8 PATH=/home/pi/.local/bin:/usr/bin"
    become = "setpriv --reuid=pi --regid=pi --init-groups"
    return f"cd /home/pi; {become} env -i {variables} sh -ec {shlex.quote(script)}"


@contextmanager
def running(work: Path, card: Path, disks: list[Path]) -> Iterator[Pi]:
    pi = Pi(work, card, disks)
    try:
        pi.power_on()
        pi.root("mount -o ro /dev/vdb /mnt; /mnt/guest/prepare.sh")
        yield pi
    finally:
        pi.cut_power()
