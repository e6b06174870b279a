"""The families of devices that a node can read and switch.

A dialect is one module or folder here, with a `DIALECTS` tuple. It is found by being here, so adding one
touches nothing else. `dialect.py` says what it provides.
"""

import pkgutil
from functools import cache
from importlib import import_module

from holon_node.devices.dialects.dialect import Dialect


@cache
def all_dialects() -> tuple[Dialect, ...]:
    modules = (import_module(f"{__name__}.{each.name}") for each in pkgutil.iter_modules(__path__))
    return tuple(dialect for module in modules for dialect in getattr(module, "DIALECTS", ()))
