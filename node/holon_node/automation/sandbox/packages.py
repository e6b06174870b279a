"""A plugin's file with its grants, apart from any holon, as a template installs or exports it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import PurePosixPath

from holon_node.automation.sandbox import deployment, grants, records
from holon_node.automation.sandbox.engine import Engine
from holon_node.automation.sandbox.mounted_plugin import Mount
from holon_node.automation.sandbox.mounts import Mounts
from holon_node.core.errors import HolonError
from holon_node.core.plugin_names import plugin_name
from holon_node.core.runtime import Runtime
from holon_node.core.steps import Scope, Step
from holon_plugins import Failure, Limits, Manifest, PluginFile, Usage, bundled
from holon_plugins.empty_host import empty_host


@dataclass(frozen=True)
class Package:
    file: PluginFile
    grants: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return self.file.name

    @property
    def file_name(self) -> str:
        return self.file.file_name

    @property
    def content(self) -> bytes:
        return self.file.content

    @property
    def source(self) -> str:
        return self.file.source()

    @property
    def is_bundled(self) -> bool:
        return bundled().get(self.name) == self.file

    def granted(self, given: tuple[str, ...]) -> "Package":
        return replace(self, grants=given)


@dataclass(frozen=True)
class CheckedPackage:
    package: Package
    manifest: Manifest


def of_file(path: str, content: bytes) -> Package:
    """Raises ValueError."""
    file = PurePosixPath(path)
    try:
        kind = deployment.KINDS[file.suffix.lower()]
        return Package(PluginFile(plugin_name(file.stem), kind, content))
    except KeyError:
        raise ValueError("a plugin is a .py file, a folder or a .wasm file") from None
    except Failure as failure:
        raise ValueError(failure.message.rstrip(".")) from None


def of_bundled(name: str) -> Package:
    """Raises ValueError."""
    if name not in bundled():
        raise ValueError(f"there is no plugins/{name}.py, and the bundled ones are {', '.join(bundled())}")
    return Package(bundled()[name])


async def try_out(runtime: Runtime, package: Package) -> CheckedPackage:
    """Loads it with no authority at all. This works on a stopped node too."""

    try:
        plugin = await runtime.part(Engine).sandbox.load(package.file, empty_host, Limits(), Usage())
        plugin.close()
        return CheckedPackage(package, deployment.with_parsed_grants(plugin.manifest))
    except Failure as failure:
        problem = (
            f"The plugin {package.name} was not accepted.\n{failure.traceback.strip() or failure.message}"
        )
        raise HolonError("invalid", problem, "Nothing was made.") from None


def install(step: Step, tried: CheckedPackage) -> None:
    package = tried.package
    origin = ("bundled:" if package.is_bundled else "") + package.file_name
    deployment.record(package.file, tried.manifest, origin, list(package.grants), False, step)


async def start(runtime: Runtime, holon_id: str, names: Iterable[str]) -> None:
    """Has the versions that were installed serve. A stopped node does that when it starts."""
    if runtime.network is not None:
        mounts = runtime.part(Mounts)
        for name in names:
            mount = await mounts.mount(holon_id, name)
            await mount.in_turn(partial(_restart, mounts, mount), bounded=False)


async def _restart(mounts: Mounts, mount: Mount) -> None:
    mount.replace_with(None)
    mounts.watch(mount)


def came_bundled(scope: Scope, name: str) -> bool:
    """Also true of an earlier release's version of a bundled plugin."""
    return records.find(scope, name).current.origin.startswith("bundled:")


def installed(scope: Scope) -> Iterator[Package]:
    for each in records.installed(scope):
        if not records.is_bridged(scope, each.name):
            yield Package(
                records.file_of(scope, each.name, each.current), grants.granted_to(scope, each.name)
            )
