"""Makes the engine, compiles with it, and loads what it has compiled."""

import ctypes
from pathlib import Path

import wasmtime
from wasmtime import _ffi
from wasmtime.component import Component

from holon_plugins.engine.checksums import is_intact
from holon_plugins.engine.settings import SETTINGS


def new_engine(parallel: bool = True) -> wasmtime.Engine:
    config = wasmtime.Config()
    config.parallel_compilation = parallel
    for name, value in SETTINGS.items():
        setattr(config, name, value)
    return wasmtime.Engine(config)


def native_code_of(engine: wasmtime.Engine, source: bytes) -> memoryview:
    """It is never freed. `Component.serialize` would copy it while holding the GIL, past the heap's pager."""
    code = _ffi.wasm_byte_vec_t()
    with Component(engine, source) as component:
        if error := _ffi.wasmtime_component_serialize(component.ptr(), ctypes.byref(code)):
            raise wasmtime.WasmtimeError._from_ptr(error)  # noqa: SLF001
    return memoryview((ctypes.c_char * code.size).from_address(ctypes.addressof(code.data.contents)))


def read_compiled(engine: wasmtime.Engine, path: Path) -> Component | None:
    try:
        return Component.deserialize_file(engine, str(path)) if is_intact(path) else None
    except wasmtime.WasmtimeError:
        return None


def cause_of(error: wasmtime.WasmtimeError) -> str:
    """Its last line, without the backtrace above it."""
    return str(error).strip().rpartition("\n")[2].strip().lstrip("0123456789: ").removeprefix("wasm trap: ")
