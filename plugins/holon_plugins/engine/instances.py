"""Instantiates components, and calls into them. An instance's methods run on a job's thread."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TypeVar

import wasmtime
from wasmtime.component import Component, Func, FuncType, Linker

from holon_plugins.engine import native_code, repairs, settings
from holon_plugins.engine.repairs import guarded, this_thread
from holon_plugins.engine.ticker import Ticker
from holon_plugins.engine.values import Codec, Codecs, python_name
from holon_plugins.errors import Failure
from holon_plugins.jobs import Job

T = TypeVar("T")

HOST = "holon:plugin/host@1.0.0"
_CLOCK = "wasi:clocks/monotonic-clock@0.2.12"
_WALL_CLOCK = _CLOCK.replace("monotonic", "wall")


def _as_datetime(time_ms: int) -> SimpleNamespace:
    return SimpleNamespace(seconds=time_ms // 1000, nanoseconds=time_ms % 1000 * 1_000_000)


def _refuse_to_wait(*arguments: object) -> None:
    raise Failure("time", "It tried to wait through WASI, which cannot be interrupted. Use the host's sleep.")


class Engine:
    fingerprint = settings.FINGERPRINT

    def __init__(self, clock_ms: Callable[[], int] | None = None) -> None:
        """With `clock_ms`, guests read that in place of the machine's clocks."""
        self.wasmtime = native_code.new_engine()
        self.ticker = Ticker(self.wasmtime.increment_epoch)
        self.linker = Linker(self.wasmtime)
        # WASI with nothing in it: no folder, network, environment or stream. It gives time and randomness.
        self.linker.add_wasip2()
        self.linker.allow_shadowing = True
        with self.linker.root() as root:
            with root.add_instance(HOST) as host:
                host.add_func("call", guarded(self._ask))
            with root.add_instance(_CLOCK) as clock:
                # A guest that waits inside WASI never reaches an epoch check.
                clock.add_func("subscribe-duration", guarded(_refuse_to_wait))
                clock.add_func("subscribe-instant", guarded(_refuse_to_wait))
                if clock_ms is not None:
                    clock.add_func("now", guarded(lambda: clock_ms() * 1_000_000))
            if clock_ms is not None:
                with root.add_instance(_WALL_CLOCK) as clock:
                    clock.add_func("now", guarded(lambda: _as_datetime(clock_ms())))

    def _ask(self, name: str, arguments: str) -> str:
        assert this_thread.job is not None
        self.ticker.leave()
        try:
            return this_thread.job.ask(name, arguments)
        finally:
            self.ticker.enter()

    def read(self, path: Path) -> Component | None:
        return native_code.read_compiled(self.wasmtime, path)

    def instance(self, component: Component) -> "Instance":
        return Instance(self, component)


@dataclass(frozen=True)
class Export:
    name: str  # as WIT spells it
    parameters: dict[str, Codec]
    result: Codec


class Instance:
    def __init__(self, engine: Engine, component: Component) -> None:
        self._engine = engine
        self._component = component
        self._store: wasmtime.Store | None = None
        self._functions: dict[str, Func] = {}

    @property
    def alive(self) -> bool:
        return self._store is not None

    def start(self, job: Job) -> None:
        store = self._store = wasmtime.Store(self._engine.wasmtime)
        store.set_wasi(wasmtime.WasiConfig())
        # The limit is for each memory, so there must be only one.
        store.set_limits(
            job.allowed.memory_mib << 20, table_elements=100_000, instances=100, tables=16, memories=1
        )
        repairs.check_at_each_epoch(store)
        self._instance = self._inside(job, lambda: self._engine.linker.instantiate(store, self._component))

    def exports(self, wanted: set[str]) -> dict[str, Export]:
        """The functions that the component exports under those Python names."""
        found, codecs = {}, Codecs()
        for name, export in self._component.type.exports(self._engine.wasmtime).items():
            if python_name(name) in wanted and isinstance(kind := export.ty, FuncType):
                parameters = {python_name(each): codecs.of(given) for each, given in kind.params}
                found[python_name(name)] = Export(name, parameters, codecs.result(kind.result))
        return found

    def call(self, job: Job, name: str, *arguments: Any) -> Any:
        store = self._store
        assert store is not None
        if name not in self._functions:
            function = self._instance.get_func(store, name)
            assert function is not None
            self._functions[name] = function
        return self._inside(job, lambda: self._functions[name](store, *arguments))

    def close(self) -> None:
        if self._store is not None:
            self._store.close()
            self._store = None

    def _inside(self, job: Job, enter: Callable[[], T]) -> T:
        assert self._store is not None
        self._store.set_epoch_deadline(1)
        self._engine.ticker.enter()
        this_thread.job, this_thread.items = job, 0
        try:
            return enter()
        except wasmtime.WasmtimeError as error:
            self.close()  # a trap ends an instance for good
            raise this_thread.error or _explained(native_code.cause_of(error), str(error), job) from None
        finally:
            this_thread.job = this_thread.error = None
            self._engine.ticker.leave()


def _explained(cause: str, whole: str, job: Job) -> Failure:
    memory = f"its limit of {job.allowed.memory_mib} MiB"
    if "call stack exhausted" in cause:
        return Failure("stack", "It ran out of stack. Look for endless recursion, or data nested too deeply.")
    if "exceeds memory limits" in cause or "cabi_realloc" in whole or "realloc return" in cause:
        return Failure("memory", f"It needs more memory than {memory}. Use less, or raise the limit.")
    if "too much data is being copied" in whole:
        return Failure("invalid", "Its result is far too large. Use smaller parts.")
    if "component imports" in whole:
        fix = f"A plugin may import only {HOST} and WASI 0.2, without wasi:http."
        return Failure("invalid", f"It cannot be linked: {whole.splitlines()[0][:300]}. {fix}")
    return Failure("trap", f"It crashed: {cause[:300]}. That is a bug in it, unless it ran into {memory}.")
