"""Imports libp2p without its AutoTLS clients, which no node uses, and which load `requests` and `httpx`."""

import sys
from collections.abc import Callable
from importlib import import_module
from types import ModuleType
from typing import Any

# By module, the names that libp2p imports from it. It only ever calls them.
_DEFERRED = {
    "libp2p.security.tls.autotls.acme": ("ACMEClient", "compute_b36_peer_id"),
    "libp2p.security.tls.autotls.broker": ("BrokerClient",),
}


def import_libp2p() -> None:
    """A program that embeds a node can still use AutoTLS: each name loads its module when it is called."""
    if "libp2p" in sys.modules:
        return
    for module, names in _DEFERRED.items():
        sys.modules[module] = stand_in = ModuleType(module)
        vars(stand_in).update({name: _deferred(module, name) for name in names})
    try:
        package = import_module("libp2p")
    finally:
        for module in _DEFERRED:
            del sys.modules[module]
    if "setup_logging" not in vars(package):
        # `holon-node run` postpones the package's `__init__`, of which this keeps libp2p out of our log.
        import_module("libp2p.utils.logging").setup_logging()


def _deferred(module: str, name: str) -> Callable[..., Any]:
    return lambda *positional, **named: getattr(import_module(module), name)(*positional, **named)
