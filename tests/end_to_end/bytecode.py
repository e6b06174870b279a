"""Saves a new installation from compiling its dependencies, which takes longer than most tests."""

import shutil
import sysconfig
from pathlib import Path


def lend_bytecode(tools):
    """Copies this environment's into uv's tool folder. Python uses a file only if its source is the same."""
    ours = Path(sysconfig.get_path("purelib"))
    (theirs,) = tools.glob("holon-node/lib/*/site-packages")
    for cache in ours.rglob("__pycache__"):
        if (package := theirs / cache.parent.relative_to(ours)).is_dir():
            shutil.copytree(cache, package / cache.name, dirs_exist_ok=True)
