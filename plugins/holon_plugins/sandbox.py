"""Runs code in a fresh instance, and loads plugins into long-lived ones."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import trio

from holon_plugins import limits
from holon_plugins.cache import Cache
from holon_plugins.cancellation import Cancellation
from holon_plugins.carried import Carried, trim_bytecode
from holon_plugins.errors import Failure
from holon_plugins.files import PluginFile
from holon_plugins.folders import Folder
from holon_plugins.guests import CompiledGuest, PythonGuest, ask_python, check_size
from holon_plugins.jobs import Host, Job, Usage
from holon_plugins.limits import Limits
from holon_plugins.manifests import Handler, Manifest
from holon_plugins.precompiled import Precompiled
from holon_plugins.shapes import Mismatch, check

if TYPE_CHECKING:
    from holon_plugins.engine.instances import Engine, Instance

T = TypeVar("T")

PYTHON = Path(__file__).with_name("python.wasm")


def _new_engine(clock: Callable[[], int] | None) -> Engine:
    from holon_plugins.engine.instances import Engine

    return Engine(clock)


def _fingerprint() -> str:
    from holon_plugins.engine.settings import FINGERPRINT

    return FINGERPRINT


def _python_component() -> Path:
    if not PYTHON.exists():
        raise Failure("unavailable", f"{PYTHON} is missing. Install the package again.")
    return PYTHON


class Sandbox:
    """`offered` names the host's functions that Python guests see. `lockstep` is for a simulated clock."""

    def __init__(self, cache: Path, *, offered: Sequence[str] = (), lockstep: bool = False) -> None:
        self.cache = Cache(cache, lockstep)
        self._offered = list(offered)
        self._lockstep = lockstep
        self._preparing = trio.Lock()
        self._engine: Engine | None = None
        self._python: Any = None
        self._precompiled = Precompiled(self.run)
        # Unix milliseconds, for guests to see in place of the machine's clocks. Set it before the first run.
        self.clock: Callable[[], int] | None = None

    async def run(
        self,
        source: str,
        host: Host,
        allowed: Limits,
        usage: Usage,
        *,
        file: str = "<code>",
        variables: Mapping[str, Any] | str | None = None,
    ) -> Any:
        """The value of the code's last expression. Raises Failure. `variables` may be JSON already."""
        bytecode = await self._precompiled.bytecode(source, file)
        request = self._request(source, file, variables or {}, bytecode=bytecode)
        instance = await self._instance_of_python()
        job = Job(host, allowed, usage, self._lockstep)

        def work() -> Any:
            try:
                instance.start(job)
                return ask_python(instance, job, "run", request)
            finally:
                instance.close()

        return await job.run(work)

    async def compile_python(self) -> None:
        """Compiles the interpreter, unless this machine has, without loading wasmtime. Raises Failure."""
        async with self._preparing:
            if self._python is None:
                await self.cache.fill(_python_component(), "Python", await self.cache.offload(_fingerprint))

    async def prepare(self, file: PluginFile) -> None:
        """Does the compiling that `load` would. Raises Failure."""
        await (self._instance_of_python() if file.kind == "python" else self._instance_of_compiled(file))
        if file.is_folder:
            await self.cache.offload(trim_bytecode, self.cache.folder)

    async def load(self, file: PluginFile | Folder, host: Host, allowed: Limits, usage: Usage) -> Plugin:
        """A new instance of the plugin, which the caller closes. Raises Failure."""
        guest: PythonGuest | CompiledGuest
        carried = None
        if isinstance(file, Folder) or file.is_folder:
            folder = file if isinstance(file, Folder) else await self.cache.offload(Folder, file.content)
            request = self._request(folder.source(folder.entry), folder.entry, {}, list(folder.files))
            instance = await self._instance_of_python()
            guest = PythonGuest(instance, request)
            carried = Carried(folder, self.cache, await self.cache.key_of(PYTHON), self.run)
            host = partial(carried.answer, host)
            allowed = replace(allowed, time_s=max(allowed.time_s, limits.FOLDER_LOAD_S))
        elif file.kind == "python":
            request = self._request(file.source(), f"{file.name}.py", {})
            instance = await self._instance_of_python()
            guest = PythonGuest(instance, request)
        else:
            instance = await self._instance_of_compiled(file)
            guest = CompiledGuest(instance)
        job = Job(host, allowed, usage, self._lockstep)

        def work() -> Manifest:
            instance.start(job)
            return guest.load(job)

        try:
            return Plugin(await job.run(work), instance, guest, carried, self._lockstep)
        except BaseException:
            instance.close()
            raise

    def _request(
        self,
        source: str,
        file: str,
        variables: Mapping[str, Any] | str,
        paths: Sequence[str] = (),
        bytecode: str | None = None,
    ) -> str:
        if len(source.encode(errors="replace")) > limits.SOURCE_BYTES:
            raise Failure("invalid", f"The code is longer than {limits.SOURCE_BYTES >> 10} KiB. Split it up.")
        rest = json.dumps(
            {"source": source, "file": file, "offered": self._offered, "paths": paths, "bytecode": bytecode}
        )
        given = variables if isinstance(variables, str) else json.dumps(variables)
        return f'{rest[:-1]}, "variables": {given}}}'

    async def _prepared_engine(self) -> Engine:
        if self._engine is None:
            async with self._preparing:
                self._engine = self._engine or await self.cache.offload(_new_engine, self.clock)
        return self._engine

    async def _instance_of_compiled(self, file: PluginFile) -> Instance:
        engine = await self._prepared_engine()
        label = f"{file.name}.wasm"
        return engine.instance(await self.cache.load(file.content, label, engine.fingerprint, engine.read))

    async def _instance_of_python(self) -> Instance:
        if self._python is None:
            await self.compile_python()  # first, so that the engine's memory does not add to the compiler's
        engine = await self._prepared_engine()
        if self._python is None:
            async with self._preparing:
                self._python = self._python or await self.cache.load(
                    _python_component(), "Python", engine.fingerprint, engine.read
                )
        return engine.instance(self._python)


class Plugin:
    """A live instance. It takes one call at a time, and is not `alive` once one was cut short."""

    def __init__(
        self,
        manifest: Manifest,
        instance: Instance,
        guest: PythonGuest | CompiledGuest,
        carried: Carried | None,
        lockstep: bool,
    ) -> None:
        self.manifest = manifest
        self._instance = instance
        self._guest = guest
        self._carried = carried
        self._lockstep = lockstep
        self._busy = False

    @property
    def alive(self) -> bool:
        return self._instance.alive

    async def call(
        self,
        name: str,
        arguments: Mapping[str, Any],
        host: Host,
        allowed: Limits,
        usage: Usage,
        cancellation: Cancellation | None = None,
    ) -> Any:
        """Checks the arguments, calls, and checks the result. Raises Failure."""
        function = self.manifest.function(name)

        def work(job: Job) -> Any:
            check_size(json.dumps(arguments, ensure_ascii=False), "The arguments are")
            result = self._guest.invoke(job, name, function.bind(arguments))
            try:
                check(function.result, result, "its result")
            except Mismatch as mismatch:
                raise Failure("exception", f"It broke its own signature: {mismatch}.") from None
            return result

        return await self._run(work, self._job(host, allowed, usage, cancellation))

    async def handle(
        self, handler: Handler, arguments: dict[str, Any], host: Host, allowed: Limits, usage: Usage
    ) -> None:
        job = self._job(host, allowed, usage)
        await self._run(lambda job: self._guest.invoke(job, handler.name, arguments), job)

    def _job(
        self, host: Host, allowed: Limits, usage: Usage, cancellation: Cancellation | None = None
    ) -> Job:
        answer = partial(self._carried.answer, host) if self._carried else host
        return Job(answer, allowed, usage, self._lockstep, cancellation)

    async def _run(self, work: Callable[[Job], T], job: Job) -> T:
        if self._busy or not self.alive:
            raise RuntimeError("the instance is in use, or has ended")
        self._busy = True
        try:
            return await job.run(lambda: work(job))
        finally:
            self._busy = False

    def close(self) -> None:
        if self._busy:  # freeing a store under a running guest would crash the process
            raise RuntimeError("the instance is in use")
        self._instance.close()
