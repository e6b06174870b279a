"""`plugin list` and `plugin show`, and what `doctor` says of plugins."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from itertools import islice, takewhile
from typing import Any

from holon_node.automation.sandbox import bridges, grants, records
from holon_node.automation.sandbox.capabilities import saved
from holon_node.automation.sandbox.grants import Requested
from holon_node.automation.sandbox.mounted_plugin import State
from holon_node.automation.sandbox.mounts import Mounts
from holon_node.automation.sandbox.records import PluginName
from holon_node.core.concerns import Concern
from holon_node.core.events import Filter, newest
from holon_node.core.operations import query
from holon_node.core.reports import Report, as_time
from holon_node.core.steps import Event, Scope
from holon_plugins import Effect, Failure, Folder, PluginFile
from holon_plugins.files import source_text
from holon_plugins.folders import OWN


class PluginFunction(Report):
    name: str
    signature: str
    effect: Effect
    doc: str
    parameters: dict[str, Any]  # a JSON Schema
    result: dict[str, Any]


class PluginVersion(Report):
    sha256: str
    origin: str
    time: datetime


class Plugin(Report):
    name: str
    kind: str
    sha256: str
    doc: str
    state: State
    problem: str | None  # its latest failure
    functions: tuple[PluginFunction, ...]
    handlers: tuple[str, ...]
    needs: tuple[str, ...]
    granted: tuple[str, ...]
    requested: tuple[Requested, ...]
    persists: str
    saved_keys: int
    saved_bytes: int
    versions: tuple[PluginVersion, ...]  # the one that serves is first
    output: tuple[str, ...]  # the last lines that it printed


class CarriedPackage(Report):
    name: str
    version: str
    sha256: str  # of its wheel


class ShownPlugin(Plugin):
    source: dict[str, str]  # its Python, by file
    data_files: tuple[str, ...] = ()
    packages: tuple[CarriedPackage, ...] = ()


def report(scope: Scope, name: str) -> Plugin:
    installed, manifest = records.find(scope, name), records.manifest_of(scope, name)
    mount = scope.runtime.part(Mounts).all.get((scope.id, name))
    standing, kept = grants.standing(scope, name), saved.totals_of(scope, f"plugin:{name}")
    state, problem = (mount.state, mount.problem) if mount else ("idle", None)
    if (bridge := bridges.bridge_to(scope, name)) is not None:
        state, problem = bridge.health(scope.id, name)
    return Plugin(
        name=name,
        kind=installed.current.kind,
        sha256=installed.current.sha256,
        doc=manifest.doc,
        state=state,
        problem=problem,
        functions=tuple(
            PluginFunction(
                name=each.name,
                signature=each.signature,
                effect=each.effect,
                doc=each.doc,
                parameters={
                    "type": "object",
                    "properties": {p.name: p.type.model_dump(exclude_none=True) for p in each.parameters},
                    "required": [p.name for p in each.parameters if p.required],
                },
                result=each.result.model_dump(exclude_none=True),
            )
            for each in manifest.functions
        ),
        handlers=tuple(
            f"{each.name}: {f'every {each.seconds:g} s' if each.seconds else f'on {each.on}'}"
            for each in manifest.handlers
        ),
        needs=tuple(each.grant for each in manifest.needs),
        granted=standing.granted,
        requested=standing.requested,
        persists=manifest.persists,
        saved_keys=kept.keys,
        saved_bytes=kept.size,
        versions=tuple(
            PluginVersion(sha256=each.sha256, origin=each.origin, time=as_time(each.time_ms))
            for each in installed.versions
        ),
        output=tuple(mount.output) if mount else (),
    )


@query("plugin.list")
def list_plugins(scope: Scope) -> list[Plugin]:
    """The holon's plugins."""
    return [report(scope, each.name) for each in list(records.installed(scope))]


@query("plugin.show")
def show(scope: Scope, name: PluginName, *, packages: bool = False) -> ShownPlugin:
    """A plugin's functions, grants, versions, health and source. `packages` adds its packages' source."""
    current = records.find(scope, name).current
    contents: dict[str, Any] = {"source": {}}
    if current.kind == "python":
        contents = _contents(records.file_of(scope, name, current), packages)
    return ShownPlugin(**dict(report(scope, name)), **contents)


def _contents(file: PluginFile, with_packages: bool) -> dict[str, Any]:
    if not file.is_folder:
        return {"source": {file.file_name: file.source()}}
    folder = Folder(file.content)
    shown = {
        e.removeprefix(OWN): read for e, read in folder.files.items() if with_packages or e.startswith(OWN)
    }
    source = {}
    for path, read in shown.items():
        if path.endswith(".py"):
            with suppress(Failure):  # what is not text cannot be imported either, and is listed as data
                source[path] = source_text(read())
    return {
        "source": source,
        "data_files": tuple(each for each in shown if each not in source),
        "packages": tuple(CarriedPackage(**vars(each)) for each in folder.pins),
    }


def is_changed_since(scope: Scope, alert: Event) -> bool:
    """Whether the version that failed is gone, or lacked a grant and has been given one."""
    later = takewhile(lambda each: each.seq > alert.seq, newest(scope, Filter(stream=records.STREAMS[0])))
    changes = ("plugin.replaced", "plugin.rolled_back", "plugin.removed")
    name, was_denied = alert.data["name"], alert.data.get("kind") == "denied"
    return any(
        (each.type in changes and each.data["name"] == name)
        or (was_denied and each.type == "grant.given" and each.data["holder"] == name)
        for each in islice(later, 200)
    )


def failing_plugins(scope: Scope) -> Iterator[Concern]:
    for (holon_id, name), mount in scope.runtime.part(Mounts).all.items():
        if holon_id == scope.id and mount.failures and mount.problem:
            text, fix = f"the plugin {name} is failing.", f"See `holon-node plugin show {name}`."
            detail = f"It failed {mount.problem}"
            yield Concern(f"plugin:{name}", "warning", text, fix, detail, has_own_alert=True)
