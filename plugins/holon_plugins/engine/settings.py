"""The engine's settings, which the compiler and the node must share."""

from importlib.metadata import version
from pathlib import Path

import wasmtime
from wasmtime.component import Component

from holon_plugins import limits

_SETTINGS = {
    "epoch_interruption": True,
    "max_wasm_stack": limits.STACK_BYTES,
    # By default each instance reserves 4 GiB of addresses, and a Pi's kernel has room for about 120.
    "memory_reservation": 128 << 20,
    "memory_reservation_for_growth": 128 << 20,
    "memory_guard_size": 64 << 10,
    # A store's limiter does not see a shared memory, and nothing interrupts a wait on one.
    "wasm_threads": False,
    "wasm_gc": False,
}

FINGERPRINT = f"wasmtime {version('wasmtime')} {_SETTINGS}"


def new_engine() -> wasmtime.Engine:
    config = wasmtime.Config()
    for name, value in _SETTINGS.items():
        setattr(config, name, value)
    return wasmtime.Engine(config)


def read_compiled(engine: wasmtime.Engine, path: Path) -> Component | None:
    try:
        return Component.deserialize_file(engine, str(path))
    except wasmtime.WasmtimeError:
        return None


def cause_of(error: wasmtime.WasmtimeError) -> str:
    """Its last line, without the backtrace above it."""
    return str(error).strip().rpartition("\n")[2].strip().lstrip("0123456789: ").removeprefix("wasm trap: ")
