"""A sandbox for Python code and WebAssembly plugins. It serves `holon_node`, and is not a public API.

A *guest* is a WebAssembly component under wasmtime: a compiled plugin, or the bundled CPython running
somebody's source. It has no files, network or environment. All that it can do is call its *host*, an async
function that takes a name and JSON arguments. So this package knows nothing of holons or grants: the caller's
host decides what is allowed.

Start with `sandbox.py`, which runs code and loads plugins. `jobs.py` runs each call on a thread, within its
limits of CPU, time and output. `manifests.py` and `shapes.py` describe and check a plugin's functions.
`folders.py` checks a plugin that is a folder, and `carried.py` serves its files to the guest.
`engine/` holds all use of wasmtime, which is loaded when the first guest runs. `guest/` is the code that runs
inside the sandbox, and `bundled/` has the plugins that ship with the node.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from holon_plugins.bundling import bundled
    from holon_plugins.cancellation import Cancellation
    from holon_plugins.errors import Failure, Kind, Refusal
    from holon_plugins.files import PluginFile
    from holon_plugins.folders import Folder
    from holon_plugins.jobs import Host, Usage
    from holon_plugins.limits import COMPONENT_BYTES, Limits
    from holon_plugins.manifests import Effect, Function, Handler, Manifest, Need, by_name, did_you_mean
    from holon_plugins.sandbox import Plugin, Sandbox

__all__ = [
    "COMPONENT_BYTES",
    "Cancellation",
    "Effect",
    "Failure",
    "Folder",
    "Function",
    "Handler",
    "Host",
    "Kind",
    "Limits",
    "Manifest",
    "Need",
    "Plugin",
    "PluginFile",
    "Refusal",
    "Sandbox",
    "Usage",
    "bundled",
    "by_name",
    "did_you_mean",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        # Loaded on first use, because each run of the compiler imports this package and needs none of it.
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        parts = (
            "cancellation",
            "errors",
            "files",
            "folders",
            "bundling",
            "jobs",
            "limits",
            "manifests",
            "sandbox",
        )
        modules = (import_module(f"{__name__}.{part}") for part in parts)
        return next(getattr(module, name) for module in modules if hasattr(module, name))
