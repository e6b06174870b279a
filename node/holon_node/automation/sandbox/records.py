"""The plugins that a holon has, with their earlier versions, as they are stored."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from holon_node.core.errors import HolonError, quoted
from holon_node.core.plugin_names import holder_name, plugin_name
from holon_node.core.steps import Scope
from holon_node.core.tables import bytes_table, table_of
from holon_plugins import Manifest, PluginFile, bundled, did_you_mean
from holon_protocol.values import Items, Value

PLUGINS_EACH = 64  # for one holon
VERSIONS = 5

STREAMS = ("plugins",)

PluginName = Annotated[str, Field(max_length=200), AfterValidator(plugin_name)]
HolderName = Annotated[str, Field(max_length=200), AfterValidator(holder_name)]


class Version(Value):
    sha256: str
    kind: Literal["python", "wasm", "mcp"]
    origin: str
    time_ms: int


class Installed(Value):
    name: str
    versions: Items[Version]  # the one that serves is first

    @property
    def current(self) -> Version:
        return self.versions[0]


PLUGINS = table_of("plugins", Installed)
CONTENTS = bytes_table("plugin_contents")
MANIFESTS = bytes_table("plugin_manifests")  # of the version that serves


def content_key(name: str, sha256: str) -> bytes:
    return f"{name}\0{sha256}".encode()


def installed(scope: Scope) -> Iterator[Installed]:
    return (each for _, each in scope.scan(PLUGINS))


def get(scope: Scope, name: str) -> Installed | None:
    return scope.get(PLUGINS, name.encode())


def find(scope: Scope, name: str) -> Installed:
    if (found := get(scope, name)) is not None:
        return found
    near = did_you_mean(name, [each.name for each in installed(scope)])
    fix = "`holon-node plugin list` lists them, and `plugin add FILE` adds one."
    if name in bundled():
        fix = f"It is bundled: `holon-node plugin add {name}` adds it."
    raise HolonError("unknown", f"{scope.holon.name} has no plugin called {quoted(name)}{near}.", fix)


def is_bridged(scope: Scope, name: str) -> bool:
    return (found := get(scope, name)) is not None and found.current.kind == "mcp"


def check_is_guest(scope: Scope, name: str) -> None:
    if is_bridged(scope, name):
        raise HolonError("refused", f"{name} is an MCP server.", f"Its owner can change [mcp.{name}].")


def file_of(scope: Scope, name: str, version: Version) -> PluginFile:
    assert version.kind != "mcp"
    file = PluginFile(name, version.kind, scope.get(CONTENTS, content_key(name, version.sha256)) or b"\0asm")
    if file.sha256 != version.sha256:
        raise HolonError("storage", f"The stored copy of {name} is damaged.", "Add it again.")
    return file


def manifest_of(scope: Scope, name: str) -> Manifest:
    if (stored := scope.get(MANIFESTS, name.encode())) is None:
        find(scope, name)
    return _read_manifest(stored)


@lru_cache(maxsize=2 * PLUGINS_EACH)
def _read_manifest(stored: bytes) -> Manifest:
    return Manifest.model_validate_json(stored)
