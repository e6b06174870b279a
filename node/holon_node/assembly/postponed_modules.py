"""Keeps libraries from loading the parts of themselves that a node does not use.

Importing any of libp2p imports all of it, with QUIC, WebSockets, TLS, a DNS client and Prometheus. Most of
that comes in through a package's `__init__`, or for a name that is seldom or never called.

Importing a *postponed* module gives an empty stand-in. Asking that for a name imports the real module in its
place, so whoever does use the module gets all of it. The exceptions are the stand-in's *placeholders*, which
`from module import name` gets for free, and which load the module only when they are called.
"""

import sys
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cache, partial
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

# By module, patterns for its placeholders. One may be called, have its methods called, or be given to
# `isinstance`. It cannot be a base class, an exception or a constant.
NEVER_USED: Mapping[str, tuple[str, ...]] = {
    "cryptography.hazmat.primitives.serialization.ssh": ("*SSH*", "*ssh_*", "MLDSA*"),
    "google.protobuf.internal.python_message": (),
    "libp2p": (),
    "libp2p.bitswap": (),
    "libp2p.pubsub": (),
    "libp2p.rcmgr.manager": ("ResourceLimits", "ResourceManager", "new_resource_manager"),
    "libp2p.security": (),
    "libp2p.security.pnet.protector": ("new_protected_conn",),
    "libp2p.transport": (),
    "libp2p.transport.quic.stream": ("QUICStream",),
    "libp2p.utils.version": ("get_agent_version",),
    "logging.config": ("dictConfig", "fileConfig"),
    "multiprocessing.synchronize": ("Event",),
    "netaddr.eui": ("*",),
    "netaddr.strategy.eui48": ("*",),
    "netaddr.strategy.eui64": ("*",),
    "psutil": (),
}
# A request or a peer can cause one of these to be loaded, which takes some 10 ms, and 0.1 s on a Pi.
SELDOM_USED: Mapping[str, tuple[str, ...]] = {
    "h2.events": (),
    "hypercorn.protocol.h2": ("H2Protocol",),
    "hypercorn.protocol.ws_stream": ("WSStream",),
    "libp2p.crypto.rsa": ("RSAPrivateKey", "RSAPublicKey"),
    "libp2p.crypto.secp256k1": ("Secp256k1PrivateKey", "Secp256k1PublicKey"),
    "packaging.requirements": (),
    "packaging.utils": (),
    "prometheus_client": ("Counter",),
}
_OVERLAY = "holon_node.adapters.network.overlay"


class _Placeholder(type):
    """Each is a class, so that it can stand in an annotation such as `ResourceManager | None`."""

    def __call__(cls, *positional: Any, **named: Any) -> Any:
        return cls._real()(*positional, **named)

    def __getattr__(cls, method: str) -> Any:
        if method.startswith("_"):
            raise AttributeError(method)
        return lambda *positional, **named: getattr(cls._real(), method)(*positional, **named)

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, cls._real())

    def _real(cls) -> Any:
        return getattr(_FINDER.load(cls.__module__), cls.__name__)


class _Resolver:
    """Takes the place of multiaddr's DNSResolver, of which libp2p creates one before any name is dialled."""

    async def resolve(self, address: Any) -> Any:
        import trio

        def create() -> Any:
            return import_module("multiaddr.resolvers.dns").DNSResolver()

        resolver = await trio.to_thread.run_sync(create)  # the import takes a second on a Pi
        return await resolver.resolve(address)


# Stand-ins with values of our own, which are all that the modules' importers need.
_GIVEN: Mapping[str, Mapping[str, object]] = {
    "libp2p.tools.constants": {"MAX_READ_LEN": 65535},  # the rest of it needs pubsub
    "multiaddr.resolvers": {"DNSResolver": _Resolver},
    # pydantic would search every installed package for plugins, and show them all that a node validates.
    "pydantic.plugin._loader": {"get_plugins": tuple},
}


class _Finder:
    """Both the finder and the loader of stand-ins, for `sys.meta_path`."""

    def __init__(self) -> None:
        self._postponed = {**NEVER_USED, **SELDOM_USED, **dict.fromkeys(_GIVEN, ())}
        self._lock = threading.Lock()

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        if name not in self._postponed or (spec := PathFinder.find_spec(name, path)) is None:
            return None
        spec.loader = self  # type: ignore[assignment]
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        """An ordinary module will do."""

    def exec_module(self, stand_in: ModuleType) -> None:
        name = stand_in.__name__
        vars(stand_in).update(_GIVEN.get(name, {}), __getattr__=partial(self._look_up, name))

    def _look_up(self, module: str, name: str) -> Any:
        # Python asks any module for names such as `__path__`, and a package for a submodule to be imported.
        is_a_probe = name.startswith("__") and name not in ("__all__", "__version__")
        if is_a_probe or f"{module}.{name}" in self._postponed:
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        if any(fnmatchcase(name, pattern) for pattern in self._postponed.get(module, ())):
            return _Placeholder(name, (), {"__module__": module})
        return getattr(self.load(module), name)

    def load(self, name: str) -> ModuleType:
        """By ordinary imports, whose locks make it safe for two threads to get here at once."""
        if (stand_in := import_module(name)).__loader__ is not self:  # type: ignore[comparison-overlap]
            return stand_in
        with self._lock:
            if self._postponed.pop(name, None) is not None:
                del sys.modules[name]
        real = import_module(name)
        for key, value in dict(vars(stand_in)).items():
            if isinstance(value, ModuleType):  # a submodule that was imported meanwhile
                vars(real).setdefault(key, value)
        return real


_FINDER = _Finder()


def postpone_unused() -> None:
    """Affects only modules that have not been imported yet."""
    if _FINDER not in sys.meta_path:
        sys.meta_path.insert(0, _FINDER)


@cache
def load_seldom_used() -> None:
    """Starts loading them on a thread. A node with devices does, so that no import can delay a switch-off."""

    def load() -> None:
        for name in (*SELDOM_USED, _OVERLAY):
            with suppress(ImportError):  # whoever needs the module will report that
                _FINDER.load(name)

    if _FINDER in sys.meta_path:
        threading.Thread(target=load, name="imports", daemon=True).start()
