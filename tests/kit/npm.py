"""Installs the packages that a test's package.json pins, beside it."""

import fcntl
import json
import subprocess

from tests.needs import need_program


def npm(folder, *arguments):
    need_program("node")
    command = [need_program("npm"), *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


def install(folder):
    def is_installed(name, version):
        manifest = folder / "node_modules" / name / "package.json"
        return manifest.exists() and json.loads(manifest.read_text())["version"] == version

    need_program("node")
    # Tests may run in several processes, of which one at a time may install.
    with (folder / "package.json").open() as manifest:
        fcntl.flock(manifest, fcntl.LOCK_EX)
        if not all(is_installed(*each) for each in json.load(manifest)["dependencies"].items()):
            npm(folder, "install", "--no-audit", "--no-fund")
