"""Builds and boots an emulated Pi, installs this checkout on it, and treats it as a greenhouse would.

    uv run python -m scripts.pi [TRIAL...]

It needs root, and Debian's qemu-system-arm, qemu-utils, mmdebstrap and cpio. The system, the packages, the
installed release and the compiled sandbox are kept for later runs. commands.log and console.log, in the
folder of --work, show how far it is. See docs/how-to/pi.md.
"""

import argparse
import fcntl
import os
import shutil
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import platformdirs

from scripts.pi import packages, trials
from scripts.pi.emulator import Failed, Pi, blank_card, copy_card, running
from scripts.pi.image import GUEST, stage

AFTER_INSTALL = ("watering", "reboot", "watchdog", "power-cuts", "first-start")
TRIALS = (*AFTER_INSTALL, "upgrade")
PROGRAMS = ("qemu-system-aarch64", "qemu-img", "mmdebstrap", "cpio", "mkfs.ext4", "uv", "git")


def attempt(name: str, trial: Callable[[Pi], str], pi: Pi) -> None:
    began = time.monotonic()
    try:
        print(f"{name:<16} passed: {trial(pi)} ({time.monotonic() - began:.0f} s)", flush=True)
    except Failed as failure:
        print(f"{name:<16} FAILED: {failure}", flush=True)
        with suppress(Failed, OSError):
            print(pi.root("journalctl --boot --unit holon-node --unit devices --lines 60; sync"))
        raise SystemExit(1) from None


def compiled_disk(work: Path) -> Path:
    """It carries the compiled sandbox from one Pi to the next, and is blank while there is none."""
    plugins = packages.REPOSITORY / "plugins/holon_plugins"
    inputs = [plugins / "python.wasm", plugins / "cache.py", *sorted(plugins.glob("engine/*.py"))]

    def blank(folder: Path) -> None:
        with (folder / "disk").open("wb") as file:
            file.truncate(128 << 20)

    return stage(work, "compiled", inputs, blank) / "disk"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("trials", nargs="*", metavar="TRIAL", help=f"of {', '.join(TRIALS)}; by default all")
    parser.add_argument("--skip", action="append", default=[], choices=TRIALS, metavar="TRIAL")
    parser.add_argument(
        "--from-source", action="store_true", help="a plain ./install.sh, which reuses nothing"
    )
    parser.add_argument("--cuts", type=int, default=4, help="how many waterings lose their power")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--work", type=Path, default=platformdirs.user_cache_path("holon-node-pi"))
    given = parser.parse_args()
    if unknown := set(given.trials) - set(TRIALS):
        parser.error(f"there is no trial {unknown.pop()}")
    if missing := [each for each in PROGRAMS if not shutil.which(each)]:
        sys.exit(f"It needs {', '.join(missing)}. See --help.")
    work = given.work.resolve()
    work.mkdir(parents=True, exist_ok=True)
    with (work / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # runs share their stages, so they take turns
        (work / "commands.log").write_text("")
        try_all(work, [each for each in given.trials or TRIALS if each not in given.skip], given)
    print(f"All passed. The emulator and the builds took {sum(os.times()[2:4]) / 60:.0f} minutes of CPU.")


def try_all(work: Path, chosen: list[str], given: argparse.Namespace) -> None:
    blank, disks = blank_card(work), [packages.disk(work), compiled_disk(work)]
    compiled = disks[1].with_name("filled")

    def install(pi: Pi) -> str:
        if reuses := compiled.exists() and not given.from_source:
            trials.reuse_compiled(pi)
        said = trials.run_installer(pi, "new", from_source=given.from_source)
        trials.check(("Compiling Python" in said) != reuses, "it compiles, unless that has been done")
        trials.check_not_starved(pi)
        if not reuses:
            trials.keep_compiled(pi)
            compiled.touch()
        how = "an earlier run's compiled sandbox" if reuses else "the sandbox compiled on the Pi"
        return f"from {'source' if given.from_source else 'a wheel'}, with {how}"

    def install_release(folder: Path) -> None:
        with running(work, copy_card(blank, folder / "card"), disks) as pi:
            attempt("the release", trials.install_release, pi)
            pi.shut_down()

    after_install = {
        "watering": trials.water,
        "reboot": trials.reboot,
        "watchdog": trials.watchdog,
        "power-cuts": partial(trials.power_cuts, seed=given.seed, count=given.cuts),
        "first-start": trials.first_start,
    }
    if names := [each for each in AFTER_INSTALL if each in chosen]:
        with running(work, copy_card(blank, work / "card"), disks) as pi:
            attempt("install.sh", install, pi)
            attempt("service install", trials.set_up_bed, pi)
            for name in names:
                attempt(name, after_install[name], pi)
    if "upgrade" in chosen:
        released = stage(work, "released", [blank, packages.RELEASE, GUEST / "prepare.sh"], install_release)
        with running(work, copy_card(released / "card", work / "card"), disks) as pi:
            if compiled.exists() and not given.from_source:
                trials.reuse_compiled(pi)
            attempt("upgrade", partial(trials.upgrade, from_source=given.from_source), pi)


if __name__ == "__main__":
    main()
