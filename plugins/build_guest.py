"""Makes the CPython component. Git holds its source, and the wheel the result."""

import hashlib
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from importlib.metadata import distribution, version
from pathlib import Path

PACKAGE = Path(__file__).parent / "holon_plugins"
# What plugins import. Its subpackage for tests is not built in.
API = Path(__file__).parent / "holon"
COMPONENT = PACKAGE / "python.wasm"
STAMP = PACKAGE / "python.wasm.source"
# Pure-Python distributions that go into the component, with what each installs.
LIBRARIES = {"python-dateutil": "dateutil", "six": "six.py"}

# The tool's script need not be on PATH in a build environment. It compiles Python too, in order to run its
# imports, and with an ordinary heap takes more memory for that than a small Pi has.
_TOOL = f"""
import pathlib, runpy, sys, componentize_py
runpy.run_path({str(PACKAGE / "engine/paged_heap.py")!r})["page_heap_to"](pathlib.Path({str(PACKAGE)!r}))
sys.exit(componentize_py.script())
"""


def build_if_stale(say: Callable[[str], None]) -> None:
    # Builds are not byte-identical, so a needless one would also cost a needless compile.
    stamp = _stamp()
    if not (COMPONENT.exists() and STAMP.exists() and STAMP.read_text() == stamp):
        say("Building the sandbox's Python component")
        _build()
        STAMP.write_text(stamp)


def _stamp() -> str:
    digest = hashlib.sha256(" ".join(map(version, ["componentize-py", *LIBRARIES])).encode())
    for path in [
        PACKAGE / "plugin.wit",
        *sorted((PACKAGE / "guest").rglob("*.py")),
        *sorted(API.glob("*.py")),
    ]:
        digest.update(f"\0{path.relative_to(PACKAGE.parent)}\0".encode() + path.read_bytes())
    return digest.hexdigest()


def _build() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        guest = shutil.copytree(
            PACKAGE / "guest", Path(scratch, "guest"), ignore=shutil.ignore_patterns("__pycache__")
        )
        shutil.copytree(API, guest / "holon", ignore=shutil.ignore_patterns("__pycache__", "testing"))
        for name, installed in LIBRARIES.items():
            source = Path(str(distribution(name).locate_file(installed)))
            (shutil.copytree if source.is_dir() else shutil.copy)(source, guest / installed)
        world = ["-d", str(PACKAGE / "plugin.wit"), "-w", "python"]
        command = [sys.executable, "-c", _TOOL, *world, "componentize", "-p", str(guest), "app"]
        subprocess.run([*command, "-o", "python.wasm"], cwd=scratch, check=True)
        # A running node may be reading the old one.
        Path(shutil.move(Path(scratch, "python.wasm"), COMPONENT.with_suffix(".wasm.new"))).replace(COMPONENT)
