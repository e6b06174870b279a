"""Fetches a folder plugin's packages with pip, and pins them. Only an author's own command runs this."""

import hashlib
import re
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from holon_plugins.errors import Failure
from holon_plugins.files import source_text
from holon_plugins.folders import Folder, zipped
from holon_plugins.pins import PYTHON_VERSION, REQUIREMENTS, WHEELS, Pin, Wanted, pin_of, read_requirements

FETCH_S = 600

# With only wheels, pip runs none of a package's code.
_PURE = f"--only-binary :all: --platform any --implementation py --abi none --python-version {PYTHON_VERSION}"
_HEADING = "# Written by `holon-node plugin pin`. To drop a package, delete its line and run that again.\n"


def pin(folder: Path, packages: Sequence[str]) -> list[Pin]:
    """Adds or changes `packages`, and keeps the other pins. If it raises Failure, nothing has changed."""
    lock = folder / REQUIREMENTS
    try:
        before = source_text(lock.read_bytes(), REQUIREMENTS) if lock.exists() else ""
        wanted = {each.name: each for each in read_requirements("\n".join([before, *packages]))}
        wheels = _fetch(list(wanted.values())) if wanted else {}
        pins = [pin_of(name, hashlib.sha256(content).hexdigest()) for name, content in wheels.items()]
        for each in pins:
            if (known := wanted.get(each.name)) and known.hashes and each.sha256 not in known.hashes:
                fix = f"If you trust it, name {each.name} in the command."
                raise Failure("invalid", f"What was fetched for {each.name} is not what is pinned. {fix}")
        files = {f"{WHEELS}/{name}": content for name, content in wheels.items()}
        files[REQUIREMENTS] = "".join([_HEADING, *(f"{each}\n" for each in pins)]).encode()
        Folder(zipped(files), needs_entry=False)
        (folder / WHEELS).mkdir(exist_ok=True)
        for name, content in files.items():
            (folder / name).unlink(missing_ok=True)  # so that a link is not followed
            (folder / name).write_bytes(content)
        for old in (folder / WHEELS).glob("*.whl"):
            if old.name not in wheels:
                old.unlink()
    except OSError as error:
        raise Failure("invalid", f"{error.filename}: {error.strerror}.") from None
    return pins


def _fetch(wanted: Sequence[Wanted]) -> dict[str, bytes]:
    # Without markers, which pip would judge by this machine.
    names = [str(each.requirement).partition(";")[0] for each in wanted]
    with tempfile.TemporaryDirectory() as scratch:
        command = [sys.executable, "-P", "-m", "pip", "download", "--no-input", *_PURE.split(), "-d", scratch]
        try:
            # In an empty folder, so that pip cannot take a name for that of a file to build.
            done = subprocess.run(
                [*command, *names], cwd=scratch, capture_output=True, text=True, timeout=FETCH_S
            )
        except subprocess.TimeoutExpired:
            raise Failure("unavailable", f"pip took over {FETCH_S // 60} minutes. Try again.") from None
        if done.returncode != 0:
            raise _explained(done.stderr)
        return {each.name: each.read_bytes() for each in sorted(Path(scratch).glob("*.whl"))}


def _explained(said: str) -> Failure:
    missing = re.search(r"No matching distribution found for (\S+)", said)
    if missing and "Retrying" not in said:
        problem = f"{missing[1]} has no pure-Python wheel, and the sandbox cannot run native code."
        return Failure("invalid", f"{problem} Check its spelling and version, or choose another package.")
    lines = [each for each in said.splitlines() if each.startswith("ERROR") or "Retrying" in each]
    return Failure("unavailable", "\n".join(["pip could not fetch the packages:", *(lines or [said])[-4:]]))
