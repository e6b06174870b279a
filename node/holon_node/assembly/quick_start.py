"""Speeds up importing a node, which is nearly all of its start.

It changes how the whole process imports, so it is for `holon-node run`, and not for `embed`.
"""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module

from holon_node.assembly.lazy_dataclasses import lazy_dataclasses
from holon_node.assembly.plain_modules import plain_modules
from holon_node.assembly.postponed_modules import postpone_unused


@contextmanager
def quick_start() -> Iterator[None]:
    """Import the node inside this. It adds the network, which `machine.py` would otherwise import later."""
    gc.disable()  # imports leave almost no garbage
    try:
        postpone_unused()
        with plain_modules(), lazy_dataclasses():
            yield
            import_module("holon_node.adapters.network.host")
    finally:
        gc.freeze()
        gc.enable()
