"""What a test needs from its machine. Without it the test skips, but in CI it fails."""

import os
import shutil
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).parent.parent


def need(condition, reason):
    if not condition:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def need_program(name):
    found = shutil.which(name)
    need(found, f"needs the program {name}")
    return found


def need_root():
    need(os.geteuid() == 0, "needs root")


def shared_file(name):
    """Outside data, which lies beside the checkout and never in it."""
    path = REPOSITORY.parent / "shared" / name
    if not path.exists():  # also in CI, which cannot install it
        pytest.skip(f"needs the outside file ../shared/{name}")
    return path
