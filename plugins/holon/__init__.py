"""What code and plugins can use. It runs inside the sandbox, where it has no authority of its own.

The host adds functions of its own, such as `emit`, `send` and `task`; `functions()` lists them.
Outside the sandbox this package gives editors and type checkers the same names, and `holon.testing` stands in
for the host.
"""

import sys
from typing import TYPE_CHECKING, Any

from holon import _remote
from holon._declarations import every, function, needs, on_data, on_start, on_timer, persists, surface
from holon._host import Denied, HolonError, PluginError, sleep
from holon._outside import Response, Socket, commands, files, http, secret, sockets
from holon._remote import functions, plugins
from holon._saved import saved

__all__ = [
    "Denied",
    "HolonError",
    "PluginError",
    "Response",
    "Socket",
    "commands",
    "every",
    "files",
    "function",
    "functions",
    "http",
    "needs",
    "on_data",
    "on_start",
    "on_timer",
    "persists",
    "plugins",
    "saved",
    "secret",
    "sleep",
    "sockets",
    "surface",
]


if not TYPE_CHECKING:
    if sys.platform != "wasi":
        from holon.testing._catalogue import OFFERED

        _remote.offered[:] = OFFERED
        __all__ += OFFERED

    def __getattr__(name: str) -> Any:
        if name in _remote.variables:
            return _remote.variables[name]
        if name not in _remote.offered:
            raise AttributeError(f"module 'holon' has no attribute {name!r}")
        return _remote.Remote(name)
