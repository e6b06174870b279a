"""The engine's settings, which the compiler and the node must share. Reading them loads no wasmtime."""

from importlib.metadata import version

from holon_plugins import limits

SETTINGS = {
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

FINGERPRINT = f"wasmtime {version('wasmtime')} {SETTINGS}"
