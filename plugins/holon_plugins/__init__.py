"""A sandbox for Python code and WebAssembly plugins. A guest can do only what its host answers.

The names here are the whole API. wasmtime is loaded when the first guest runs.
"""

from holon_plugins import foreign
from holon_plugins.errors import Failure, Kind, Refusal
from holon_plugins.files import PluginFile, bundled
from holon_plugins.jobs import Host, Usage
from holon_plugins.limits import COMPONENT_BYTES, Limits
from holon_plugins.manifests import Effect, Function, Handler, Manifest, Need, by_name, did_you_mean
from holon_plugins.sandbox import Plugin, Sandbox

__all__ = [
    "COMPONENT_BYTES",
    "Effect",
    "Failure",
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
    "foreign",
]
