"""Adds, replaces, rolls back and removes plugins while the node runs.

A change takes its turn among the plugin's calls: those before it finish on the old version, and those
behind it run on the new one.
"""

from base64 import b64decode
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import PurePosixPath
from typing import Annotated, Any, Literal

import trio
from pydantic import BeforeValidator, Field

from holon_node.automation.sandbox import grants, plugin_reports, records
from holon_node.automation.sandbox.capabilities import http, saved, timers
from holon_node.automation.sandbox.engine import Engine
from holon_node.automation.sandbox.grant_syntax import Grants, parse_grant
from holon_node.automation.sandbox.mounted_plugin import Instance, Mount
from holon_node.automation.sandbox.mounts import Mounts
from holon_node.automation.sandbox.policy import Caller, Denied
from holon_node.automation.sandbox.records import STREAMS, Installed, PluginName, Version
from holon_node.core import history
from holon_node.core.errors import HolonError, as_invalid, quoted
from holon_node.core.operations import Call, Exposure, procedure
from holon_node.core.plugin_names import INSTALLER, plugin_name
from holon_node.core.reports import Report, clean_lower
from holon_node.core.steps import Entry, Step
from holon_plugins import COMPONENT_BYTES, Failure, Manifest, PluginFile, Usage, bundled
from holon_protocol.values import Text

DOWNLOAD_S = 120.0

KINDS: dict[str, Literal["python", "wasm"]] = {".py": "python", ".zip": "python", ".wasm": "wasm"}

Sha256 = Annotated[str, BeforeValidator(clean_lower), Field(pattern=r"^[0-9a-f]{64}$")]
Change = Literal["added", "replaced", "rolled_back", "unchanged"]


class Deployed(plugin_reports.Plugin):
    change: Change


class Removed(Report):
    name: str
    saved_keys: int  # that are kept for a later plugin of this name


@procedure("plugin.add", code=Exposure("idempotent", "configure:plugins"))
async def add(
    call: Call,
    file: Annotated[Text, Field(min_length=1, max_length=2048)],
    *,
    source: Text | None = None,
    base64: Text | None = None,
    name: PluginName | None = None,
    sha256: Sha256 | None = None,
    grant: Grants | None = None,
) -> Deployed:
    """Adds a plugin, or replaces it while it runs. A version that does not load changes nothing.

    `file` is a name like tally.py, with its content in `source` or `base64`; or a bundled plugin's name;
    or a URL, with its `sha256`. A plugin that is a folder is given as a ZIP archive, like tally.zip.
    """
    origin = file
    if source is not None or base64 is not None:
        content = source.encode() if source is not None else _decoded(base64 or "")
    elif "://" in file:
        origin = file.partition("?")[0].partition("#")[0]  # a query may hold a token
        content = await _download(call, file, sha256)
    elif file in bundled():
        with _explaining_failure(call, file):
            found = await call.runtime.part(Engine).sandbox.cache.offload(bundled().__getitem__, file)
        origin, content = f"bundled:{found.file_name}", found.content
    else:
        fix = f"Give a .py or .wasm file, a folder, a URL, or one of: {', '.join(bundled())}."
        raise HolonError("unknown", f"There is no file or bundled plugin called {quoted(file)}.", fix)
    path = PurePosixPath(origin.removeprefix("bundled:"))
    if path.suffix.lower() not in KINDS:
        fix = "Give a .py or a .wasm file, a folder, or a folder's .zip."
        raise HolonError("invalid", f"{quoted(path.name)} is not a plugin.", fix)
    with as_invalid(fix="Rename the file, or give --name."):
        name = name or plugin_name(path.stem)
    with _explaining_failure(call, name):
        plugin_file = PluginFile(name, KINDS[path.suffix.lower()], content)
    if sha256 not in (None, plugin_file.sha256):
        problem = f"{path.name} has the SHA-256 {plugin_file.sha256}, and not the one that was given."
        raise HolonError("refused", problem, "Nothing was added. Ask its author for the right hash.")
    return await _deploy(call, name, lambda: (plugin_file, origin), given=grant or [])


def _decoded(text: str) -> bytes:
    try:
        return b64decode(text, validate=True)
    except ValueError:
        raise HolonError("invalid", "base64: this is not Base64.", "Encode the file's bytes.") from None


async def _download(call: Call, text: str, sha256: str | None) -> bytes:
    if sha256 is None:
        fix = "Give --sha256, from its author or from `sha256sum` of a copy that you have read."
        raise HolonError("invalid", "A plugin from a URL must be pinned by its hash.", fix)
    installer, (url, origin) = Caller.of_holder(call, INSTALLER), http.parse_url(text)
    try:
        installer.require("http", origin)
        with trio.fail_after(DOWNLOAD_S):
            answer = await http.fetch(installer, http.Outgoing("GET", url), COMPONENT_BYTES)
    except Denied as denial:
        await installer.ask_owner(denial)
        raise
    except trio.TooSlowError:
        raise HolonError("timeout", f"The download took over {DOWNLOAD_S:g} s.", "Try again.") from None
    if answer.status != 200:
        raise HolonError("unreachable", f"{origin} answered with status {answer.status}.", "Check the URL.")
    return answer.body


@procedure("plugin.rollback", code=Exposure("once", "configure:plugins"))
async def rollback(call: Call, name: PluginName) -> Deployed:
    """Drops the version that serves, and goes back to the one before it. `saved` stays as it is."""

    def earlier() -> tuple[PluginFile, str]:
        versions = records.find(call.scope(), name).versions
        if len(versions) < 2:
            raise HolonError(
                "refused", f"{name} has no earlier version.", "Add a corrected one, or remove it."
            )
        return records.file_of(call.scope(), name, versions[1]), versions[1].origin

    return await _deploy(call, name, earlier, given=[], back=True)


async def _deploy(
    call: Call,
    name: str,
    choose: Callable[[], tuple[PluginFile, str]],
    *,
    given: list[str],
    back: bool = False,
) -> Deployed:
    records.check_is_guest(call.scope(), name)
    with _explaining_failure(call, name):  # before its turn, so that no call waits for a compile
        await call.runtime.part(Engine).sandbox.prepare(choose()[0])
    mounts = call.runtime.part(Mounts)
    mount = await mounts.mount(call.holon_id, name)

    async def swap() -> Deployed:
        (file, origin), usage = choose(), Usage()
        instance = await mount.load(file, usage)
        try:
            manifest = with_parsed_grants(instance.plugin.manifest)
            started = await _try_start(mount, instance, usage)
            change = await call.decide(partial(record, file, manifest, origin, given, back))
        except BaseException:
            instance.close()
            raise
        if not started:
            instance.close()
        mount.replace_with(instance if started else None)
        mount.keep_output(usage)
        mounts.watch(mount)
        return Deployed(**dict(plugin_reports.report(call.scope(), name)), change=change)

    try:
        with _explaining_failure(call, name):
            return await mount.in_turn(swap, bounded=False)
    finally:
        mounts.drop_if_unused(mount)


async def _try_start(mount: Mount, instance: Instance, usage: Usage) -> bool:
    """While a sound version serves, a new one must also start before it takes over.

    Otherwise it starts under supervision, since it may first need its grants.
    """
    if instance.plugin.manifest.handler("start") is None:
        return True
    if mount.instance is None:
        return False
    try:
        await mount.begin(instance, usage)
    except Failure as failure:
        if failure.kind != "denied":
            raise
        return False
    return True


def with_parsed_grants(manifest: Manifest) -> Manifest:
    try:
        needs = tuple(each.model_copy(update={"grant": parse_grant(each.grant)}) for each in manifest.needs)
    except ValueError as error:
        raise Failure("invalid", f"Among its needs, {error}.") from None
    return manifest.model_copy(update={"needs": needs})


@contextmanager
def _explaining_failure(call: Call, name: str) -> Iterator[None]:
    try:
        yield
    except Failure as failure:
        kept = "The version that was there goes on serving. " if records.get(call.scope(), name) else ""
        problem = f"The plugin {name} was not accepted.\n{failure.traceback.strip() or failure.message}"
        if failure.kind == "unavailable":
            raise HolonError("refused", problem, kept.strip()) from None
        raise HolonError("invalid", problem, f"{kept}Correct it, and add it again.") from None


def record(
    file: PluginFile, manifest: Manifest, origin: str, given: list[str], back: bool, step: Step
) -> Change:
    name, sha256 = file.name, file.sha256
    records.check_is_guest(step, name)
    before = found.versions if (found := records.get(step, name)) else ()
    if not before and sum(1 for _ in records.installed(step)) >= records.PLUGINS_EACH:
        raise HolonError("refused", f"A holon may have {records.PLUGINS_EACH} plugins.", "Remove one first.")
    change: Change = "rolled_back" if back else "replaced" if before else "added"
    if before and before[0].sha256 == sha256:
        change = "unchanged"
    else:
        new = Version(sha256=sha256, kind=file.kind, origin=origin, time_ms=step.time_ms)
        versions = before[1:] if back else (new, *(each for each in before if each.sha256 != sha256))
        _keep_versions(step, name, before, versions[: records.VERSIONS])
        data: dict[str, Any] = {"name": name, "sha256": sha256, "kind": file.kind, "origin": origin}
        if before:
            data["previous"] = before[0].sha256
        step = step.because_of(history.record(step, Entry(f"plugin.{change}", data, STREAMS)), step.source)
    step.put(records.CONTENTS, records.content_key(name, sha256), file.content)
    step.put(records.MANIFESTS, name.encode(), manifest.model_dump_json(exclude_unset=True).encode())
    # These two reach nothing outside the plugin, so adding it is consent enough.
    needed = {each.grant for each in manifest.needs}
    own = {"saved": manifest.persists, "timers": manifest.handler("timer")}
    grants.give(
        step, name, (each for each, used in own.items() if used or each in needed), unless_declined=True
    )
    grants.give(step, name, given)
    for each in manifest.needs:
        grants.request(step, name, each.grant, each.why)
    return change


def _keep_versions(step: Step, name: str, before: tuple[Version, ...], kept: tuple[Version, ...]) -> None:
    step.put(records.PLUGINS, name.encode(), Installed(name=name, versions=kept) if kept else None)
    for sha256 in sorted({each.sha256 for each in before} - {each.sha256 for each in kept}):
        step.put(records.CONTENTS, records.content_key(name, sha256), None)


@procedure("plugin.remove", code=Exposure("once", "configure:plugins"))
async def remove(call: Call, name: PluginName, *, forget: bool = False) -> Removed:
    """Removes a plugin with its grants and timers, once its waiting calls are done.

    What it saved is kept for a later plugin of the same name, unless `forget` says otherwise.
    """
    namespace = f"plugin:{name}"

    def decide(step: Step) -> Removed:
        records.check_is_guest(step, name)
        if not (forget and saved.totals_of(step, namespace).keys) or records.get(step, name):
            installed = records.find(step, name)
            _keep_versions(step, name, installed.versions, ())
            step.put(records.MANIFESTS, name.encode(), None)
            grants.forget(step, name)
            timers.forget(step, name)
            data = {"name": name, "sha256": installed.current.sha256, "forgotten": forget}
            history.record(step, Entry("plugin.removed", data, STREAMS))
        if forget:
            saved.forget(step, namespace)
        return Removed(name=name, saved_keys=saved.totals_of(step, namespace).keys)

    mounts = call.runtime.part(Mounts)
    mount = await mounts.mount(call.holon_id, name)

    async def unmount() -> Removed:
        removed = await call.decide(decide)
        mount.replace_with(None)
        mounts.watch(mount)
        return removed

    try:
        return await mount.in_turn(unmount, bounded=False)
    finally:
        mounts.drop_if_unused(mount)
