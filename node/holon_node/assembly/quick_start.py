"""Speeds up importing a node, which is nearly all of its start.

No one import is slow: the time goes on 1,500 modules and the classes that they define. So each measure here
is general, and none changes what a module means. They do change how the whole process imports, so they are
for `holon-node run`, and not for `embed`. `scripts/benchmarks/start.py` shows what they save.
"""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module

from holon_node.assembly.lazy_dataclasses import lazy_dataclasses
from holon_node.assembly.lazy_models import lazy_models
from holon_node.assembly.plain_modules import plain_modules
from holon_node.assembly.postponed_modules import postpone_unused


@contextmanager
def quick_start() -> Iterator[None]:
    """Import the node inside this. It adds the network, which `machine.py` would otherwise import later."""
    gc.disable()  # imports leave almost no garbage
    try:
        postpone_unused()
        with plain_modules(), lazy_dataclasses(), lazy_models():
            yield
            import_module("holon_node.adapters.network.host")
    finally:
        from holon_node.assembly.heap import freeze_for_good  # not earlier, since it imports trio

        freeze_for_good()
        gc.enable()
