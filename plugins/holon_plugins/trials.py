"""Runs the tests of a plugin or a track in the real sandbox, with no node and no authority."""

import re
from collections.abc import AsyncIterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import holon.testing
from holon.testing._catalogue import OFFERED
from holon_plugins.cache import cache_folder
from holon_plugins.empty_host import empty_host
from holon_plugins.errors import Failure, Refusal
from holon_plugins.files import PluginFile
from holon_plugins.folders import OWN, PACKAGES, Folder, pack, zipped
from holon_plugins.jobs import Usage
from holon_plugins.limits import Limits
from holon_plugins.sandbox import Plugin, Sandbox

_DECLARES = re.compile(rb"^(@(holon\.)?(function|every|on_start|on_timer|on_data)\b|surface\()", re.MULTILINE)
_RUNNER = b"""
import holon
holon.__path__.append("/packages/holon")
import holon.testing._runner
"""
_RUNNER_PATH = f"{PACKAGES}holon/run_tests.py"


@dataclass(frozen=True)
class Trial:
    name: str
    outcome: Literal["passed", "failed", "skipped"]
    problem: str = ""
    output: str = ""
    cpu_s: float = 0.0


@dataclass(frozen=True)
class Subject:
    """What a path stands for: all the files that its tests see, and any plugin among them."""

    name: str
    folder: Folder
    plugin: PluginFile | None


def subject_at(path: Path) -> Subject:
    """A folder; or a plugin's or a track's file, with test_NAME.py beside it. Raises Failure."""
    try:
        path = path.resolve(strict=True)
        if path.is_file() and (path.parent / "__init__.py").exists():
            path = path.parent
        if path.is_dir():
            is_plugin = (path / "__init__.py").exists()
            plugin = PluginFile(path.name, "python", pack(path)) if is_plugin else None
            return Subject(path.name, Folder(pack(path, with_tests=True), needs_entry=False), plugin)
        if path.suffix != ".py":
            raise Failure("invalid", f"{path.name} is not Python. Name a .py file or a folder.")
        path = path.with_name(path.name.removeprefix("test_"))
        files = {e.name: e.read_bytes() for e in (path, path.with_name(f"test_{path.name}")) if e.exists()}
    except OSError as error:
        raise Failure("invalid", f"{error.filename}: {error.strerror}.") from None
    content = files.get(path.name, b"")
    plugin = PluginFile(path.stem, "python", content) if _DECLARES.search(content) else None
    return Subject(path.stem, Folder(zipped(files), needs_entry=False), plugin)


def test_files(subject: Subject) -> list[str]:
    own = (each.removeprefix(OWN) for each in subject.folder.files if each.startswith(OWN))
    return sorted(each for each in own if re.fullmatch(r"(.*/)?test_[^/]*\.py", each))


async def run_trials(subject: Subject, allowed: Limits) -> AsyncIterator[Trial]:
    """First loads the plugin as a node would. Each test has limits of its own."""
    sandbox = Sandbox(cache_folder(), offered=OFFERED)
    if subject.plugin is not None:
        usage = Usage()
        try:
            (await sandbox.load(subject.plugin, empty_host, allowed, usage)).close()
        except Failure as failure:
            yield _failed(f"{subject.name} loads", failure, usage)
            return
        yield Trial(f"{subject.name} loads", "passed", cpu_s=usage.cpu_s)
    runner = _Runner(sandbox, subject, allowed)
    try:
        for file in test_files(subject):
            try:
                names = await runner.call("collect_tests", usage := Usage(), file=file)
            except Failure as failure:
                yield _failed(file, failure, usage)
                continue
            for name in names:
                try:
                    has_run = await runner.call("run_test", usage := Usage(), file=file, name=name)
                    yield Trial(f"{file}::{name}", "passed" if has_run else "skipped", cpu_s=usage.cpu_s)
                except Failure as failure:
                    yield _failed(f"{file}::{name}", failure, usage)
    finally:
        runner.close()


def _failed(name: str, failure: Failure, usage: Usage) -> Trial:
    problem = (failure.traceback.strip() or failure.message).replace(f'File "{OWN}', 'File "')
    return Trial(name, "failed", problem, usage.output, usage.cpu_s)


class _Runner:
    """One instance runs all the tests, and is started again after a test that reached a limit."""

    def __init__(self, sandbox: Sandbox, subject: Subject, allowed: Limits) -> None:
        self._sandbox = sandbox
        self._subject = subject
        self._allowed = allowed
        self._instance: Plugin | None = None
        kit = Path(holon.testing.__file__).parent.glob("*.py")
        subject.folder.files |= {f"{PACKAGES}holon/testing/{each.name}": each.read_bytes for each in kit}
        subject.folder.files[_RUNNER_PATH] = lambda: _RUNNER
        subject.folder.entry = _RUNNER_PATH

    async def call(self, function: str, usage: Usage, **arguments: str) -> Any:
        if self._instance is None or not self._instance.alive:
            instance = await self._sandbox.load(self._subject.folder, _without_a_node, self._allowed, Usage())
            self._instance = instance
            await instance.call(
                "prepare_tests", {"plugin": self._subject.name}, _without_a_node, self._allowed, usage
            )
        return await self._instance.call(function, arguments, _without_a_node, self._allowed, usage)

    def close(self) -> None:
        if self._instance is not None:
            self._instance.close()


async def _without_a_node(name: str, arguments: dict[str, Any]) -> Any:
    try:
        return await empty_host(name, arguments)
    except Refusal:
        fix = "In a test, call it inside `with holon.testing.FakeHolon():`."
        raise Refusal("refused", f"{name} needs a holon. {fix}") from None
