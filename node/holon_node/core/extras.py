"""Imports the optional packages of the extra `models` on first use."""

import importlib
import importlib.util
from typing import Any

import trio

from holon_node.core.errors import HolonError

FIX = "Install the extra holon-node[models], as `./install.sh --models` does, and start the node again."


def is_installed(package: str) -> bool:
    return importlib.util.find_spec(package) is not None


async def import_with(package: str, module: str) -> Any:
    """Imports on a thread, because an SDK takes seconds to import and the node must not stall."""
    if not is_installed(package):
        raise HolonError("refused", f"This needs the Python package {package}, which is not installed.", FIX)
    return await trio.to_thread.run_sync(importlib.import_module, module)
