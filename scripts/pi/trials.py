"""What is done to the emulated Pi, and what must hold afterwards. Each trial returns what it saw."""

import json
import random
import shlex
import time

from scripts.pi.devices import ANSWERS, DRY
from scripts.pi.emulator import Failed, Pi, as_user, until

LIMIT_MB = 330

_SHORT_S, _LONG_S = 20, 7000  # a long watering outlasts any trial, so its end cannot pass for a reaction
_LATE_S = 10
_BED = (*ANSWERS, f"seconds={_SHORT_S}", "max_on=2h", "max_per_day=23h", "soak=5s", "look_every=5s")
_CACHE = "/home/pi/.cache/holon-node"
_MAIN_PID = "cat /sys/fs/cgroup/system.slice/holon-node.service/cgroup.procs"
_PYTHON = "/home/pi/.local/share/uv/tools/holon-node/bin/python"


def check(holds: object, what: str) -> None:
    if not holds:
        raise Failed(f"Expected that {what}.")


def service(pi: Pi) -> dict[str, str]:
    shown = pi.root("systemctl show holon-node -p ActiveState,MainPID,NRestarts,ControlGroup")
    return dict(line.split("=", 1) for line in shown.splitlines())


def await_node(pi: Pi, restarts: int = 0) -> None:
    until("the node is ready", lambda: service(pi)["ActiveState"] == "active", every_s=5)
    check(service(pi)["NRestarts"] == str(restarts), f"systemd restarted the node {restarts} times")


def events(pi: Pi, options: str = "") -> list[dict]:
    return [json.loads(line) for line in pi.user(f"holon-node events {options} --json").splitlines()]


def check_not_starved(pi: Pi) -> None:
    check("oom_kill 0" in pi.root("grep oom_kill /proc/vmstat"), "nothing was killed for lack of memory")


def check_sound(pi: Pi) -> None:
    pi.user("holon-node verify")
    check_not_starved(pi)
    log = pi.root("journalctl --boot --unit holon-node --output cat")
    check("Traceback" not in log, f"the log has no traceback:\n{log}")


def compiles(pi: Pi) -> int:
    """How often the node itself has begun to compile Python since the boot."""
    return pi.root("journalctl --boot --unit holon-node --output cat").count("Compiling Python")


def run_installer(pi: Pi, version: str, *, from_source: bool) -> str:
    """The quick way leaves each module's bytecode to its first import, since most are never imported."""
    if from_source:
        return pi.user(f"cp -r /mnt/{version} holon-node; cd holon-node; ./install.sh")
    return pi.user(f"UV_COMPILE_BYTECODE=0 /mnt/{version}/install.sh /mnt/{version}/dist/*.whl")


def keep_compiled(pi: Pi) -> None:
    pi.root(f"tar -C {_CACHE} -cf /dev/vdc .; sync")


def reuse_compiled(pi: Pi) -> None:
    pi.user(f"mkdir -p {_CACHE}; sudo tar -C {_CACHE} -xf /dev/vdc")


def set_up_bed(pi: Pi) -> str:
    pi.user("holon-node service install")
    await_node(pi)
    answers = " ".join(f"--set {shlex.quote(each)}" for each in _BED)
    pi.user(f"holon-node new bed --from irrigation --yes {answers}; holon-node arm")
    return "the unit is active, and a bed is made from the template and armed"


def install_release(pi: Pi) -> str:
    run_installer(pi, "released", from_source=False)
    return set_up_bed(pi)


def open_valve(pi: Pi) -> None:
    pi.bed.soil = DRY
    until("dry soil opens the valve", lambda: pi.bed.is_open)


def water(pi: Pi) -> str:
    before, compiled, booked = len(pi.bed.runs_s), compiles(pi), len(events(pi, "--type bed.watered"))
    open_valve(pi)
    until("the valve shuts", lambda: not pi.bed.is_open)
    until("it is booked", lambda: len(events(pi, "--type bed.watered")) > booked, every_s=5)
    (ran_s,) = pi.bed.runs_s[before:]
    check(abs(ran_s - _SHORT_S) < _LATE_S, f"the valve was open for {_SHORT_S} s, and not {ran_s:.1f}")
    check(compiles(pi) == compiled, "the watering waited for no compile")
    check_sound(pi)
    memory = pi.root(f"grep -E 'VmHWM|RssAnon' /proc/{service(pi)['MainPID']}/status").split()
    peak_mb, own_mb = (int(memory[each]) * 1024 / 1e6 for each in (1, 4))
    return f"open for {ran_s:.1f} s of {_SHORT_S}; RssAnon {own_mb:.0f} MB, peak RSS {peak_mb:.0f} MB"


def _begin_long_watering(pi: Pi) -> int:
    """Returns how many runs the valve had before it."""
    pi.user(f"holon-node set seconds {_LONG_S}")
    open_valve(pi)
    return len(pi.bed.runs_s)


def _check_shut_once(pi: Pi, runs_before: int) -> None:
    until("the node shuts the valve", lambda: not pi.bed.is_open, patience_s=120)
    until("the node hears that", lambda: pi.json("outputs")[0]["confirmed"] == "off", patience_s=120)
    check_sound(pi)
    check(len(pi.bed.runs_s) == runs_before + 1 and not pi.bed.is_open, "the bed is not watered twice")


def reboot(pi: Pi) -> str:
    runs = _begin_long_watering(pi)
    pi.shut_down("reboot")
    check(not pi.bed.is_open, "the valve is shut before the Pi goes down")
    pi.power_on()
    await_node(pi)
    _check_shut_once(pi, runs)
    check(not compiles(pi), "nothing is compiled again")
    return "in a watering: the valve shut first, and the node came back by itself"


def watchdog(pi: Pi) -> str:
    runs, before = _begin_long_watering(pi), service(pi)
    pi.root(f"kill -STOP {before['MainPID']}")
    frozen_at = time.monotonic()
    until("the valve shuts", lambda: not pi.bed.is_open)
    shut_s = time.monotonic() - frozen_at
    await_node(pi, restarts=int(before["NRestarts"]) + 1)
    log = pi.root("journalctl --boot --unit holon-node --output cat")
    check("Watchdog timeout" in log, "it was the watchdog that ended the node")
    _check_shut_once(pi, runs)
    return f"frozen in a watering: the valve shut after {shut_s:.0f} s, and the node was restarted"


def power_cuts(pi: Pi, seed: int, count: int) -> str:
    """Each comes in a watering, while events are being stored. Every second one recurs as the node starts."""
    moments = random.Random(seed)
    for cut in range(count):
        runs, known = _begin_long_watering(pi), len(pi.bed.acknowledged)
        notes = f"{_PYTHON} /usr/local/bin/write_notes.py {cut * 1_000_000}"
        pi.start(as_user(f"{notes} | mosquitto_pub -l -t cmnd/notes/stored"))
        until("a note is stored", lambda known=known: len(pi.bed.acknowledged) > known)
        time.sleep(moments.uniform(0, 20))
        check(pi.bed.is_open, "the valve is still open at the cut")
        pi.cut_power()
        pi.power_on()
        if cut % 2:
            pi.root(f"until grep -qs data.mdb /proc/$({_MAIN_PID})/maps; do sleep .5; done")
            time.sleep(moments.uniform(0, 3))
            pi.cut_power()
            pi.power_on()
        await_node(pi)
        _check_shut_once(pi, runs)
        stored = [each["data"]["number"] for each in events(pi, "--type trial.note")]
        check(stored == sorted(set(stored)), "the notes are in order, and each is there once")
        lost = set(pi.bed.acknowledged) - set(stored)
        check(not lost, f"no acknowledged note is lost, as {sorted(lost)} are")
        check(not compiles(pi), "the compiled sandbox is still whole")
    pi.user(f"holon-node set seconds {_SHORT_S}")
    water(pi)
    kept = f"all {len(pi.bed.acknowledged)} acknowledged events were kept"
    return f"{count + count // 2} cuts, seed {seed}: {kept}, each valve was shut, and it waters again"


def first_start(pi: Pi) -> str:
    """With nothing compiled, under a limit that counts the kernel's cache of files too."""
    pi.root(f"systemctl stop holon-node; rm -r {_CACHE}; sync; echo 3 > /proc/sys/vm/drop_caches")
    pi.root(f"systemctl set-property --runtime holon-node MemoryMax={LIMIT_MB * 1_000_000}")
    before, sectors = compiles(pi), int(pi.root("cat /sys/block/vda/stat").split()[6])
    pi.root("systemctl start holon-node")
    until("the node compiles unasked", lambda: compiles(pi) > before, every_s=5)
    check(pi.json("code '6 * 7'")["value"] == 42, "code runs")
    check(compiles(pi) == before + 1 and service(pi)["NRestarts"] == "0", "it compiled once, and lived")
    check_sound(pi)
    peak_mb = int(pi.root(f"cat /sys/fs/cgroup{service(pi)['ControlGroup']}/memory.peak")) / 1e6
    check(peak_mb <= LIMIT_MB + 1, f"the limit was in force, though the unit took {peak_mb:.0f} MB")
    written_mb = (int(pi.root("cat /sys/block/vda/stat").split()[6]) - sectors) * 512 / 1e6
    return f"compiled unasked and ran code, within {LIMIT_MB} MB; it wrote {written_mb:.0f} MB to the card"


def upgrade(pi: Pi, *, from_source: bool) -> str:
    await_node(pi)
    (before,), history = pi.json("status")["holons"], events(pi)
    pi.user("holon-node output valve on --for 1h")
    until("the valve opens", lambda: pi.bed.is_open)
    said = run_installer(pi, "new", from_source=from_source)
    check("Stopping the node" in said and not pi.bed.is_open, "the installer has the valve shut")
    await_node(pi)
    pi.user("holon-node settings")  # which the release does not have
    check(pi.json("status")["holons"][0]["id"] == before["id"], "the bed keeps its identity")
    kept = [(each["seq"], each["type"], each["data"]) for each in events(pi)[: len(history)]]
    check(kept == [(each["seq"], each["type"], each["data"]) for each in history], "its history is whole")
    check(not compiles(pi), "the installer left nothing to compile")
    return f"the bed kept its id, its {len(history)} events and its arming. Its next watering: {water(pi)}"
