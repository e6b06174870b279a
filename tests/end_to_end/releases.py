"""Nodes that run a released version, installed from git history with that version's own install.sh.

def test_an_old_peer_is_understood(release, tmp_path):
    with ReleasedNode(tmp_path / "bed", release) as bed:
        bed.start()

The fixture `release` runs a test once for each of RELEASES, and marks it slow.
"""

import fcntl
import os
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

from tests.end_to_end.bytecode import lend_bytecode
from tests.end_to_end.processes import Node, environment
from tests.needs import REPOSITORY, need, need_program

# Each release adds a line. None is taken away while homes or peers of that version may exist.
RELEASES = [
    "b6ea2f7ac5ed4d4e520dc2bc3ed446883a821e10",
]

_SANDBOX = "plugins/holon_plugins"
_IGNORED = ("PYTHONPATH", "VIRTUAL_ENV")  # they could lead to today's code


class ReleasedNode(Node):
    def __init__(self, home, program, **options):
        super().__init__(home, **options)
        self.program = program

    def command(self, *arguments, under=()):
        inside = self.namespace.enter if self.namespace else ()
        apart = ("env", *(word for name in _IGNORED for word in ("-u", name)))
        return [*inside, *under, *apart, str(self.program), "--home", str(self.home), *map(str, arguments)]


def installed(commit, cache):
    """Returns that commit's `holon-node`. Later tests and later runs find it in the cache."""
    folder = cache / f"{commit[:12]}-python{sys.version_info.major}.{sys.version_info.minor}"
    program, finished = folder / "bin" / "holon-node", folder / "finished"
    with (cache / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # pytest's other workers wait for this one
        # An environment holds absolute paths, so it is of no use once the checkout or Python has moved.
        made_for = f"{folder}\n{os.path.realpath(sys.executable)}"
        if not finished.exists() or finished.read_text() != made_for:
            shutil.rmtree(folder, ignore_errors=True)
            with tempfile.TemporaryDirectory() as source:
                _unpack(commit, Path(source))
                _install(Path(source), folder)
            finished.write_text(made_for)
    return program


def _unpack(commit, source):
    need_program("git")
    archive = subprocess.run(["git", "-C", REPOSITORY, "archive", commit], capture_output=True)
    need(
        archive.returncode == 0,
        f"needs the commit {commit[:7]} in git history. In a shallow clone, run `git fetch --unshallow`",
    )
    subprocess.run(["tar", "--extract", "--directory", source], input=archive.stdout, check=True)
    # This saves building the sandbox's Python. The build hook keeps it only if the sources are the same.
    for built in (REPOSITORY / _SANDBOX).glob("python.wasm*"):
        shutil.copy(built, source / _SANDBOX)


def _install(source, folder):
    need_program("uv")
    project = tomllib.loads((source / "pyproject.toml").read_text())
    variables = environment(
        UV_EXCLUDE_NEWER=project["tool"]["uv"]["exclude-newer"],  # the dependencies of its own day
        UV_COMPILE_BYTECODE="0",  # of every dependency, which takes longer than all the rest
        UV_PYTHON=sys.executable,
        UV_TOOL_DIR=str(folder / "tools"),
        UV_TOOL_BIN_DIR=str(folder / "bin"),
    )
    variables = {name: value for name, value in variables.items() if name not in _IGNORED}
    done = subprocess.run([source / "install.sh"], cwd=source, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, f"install.sh failed:\n{done.stdout}{done.stderr}"
    lend_bytecode(folder / "tools")
