"""The only package that imports wasmtime. A node loads wasmtime only when a guest is to run.

`instances.py` starts a component and calls it, and `values.py` converts between JSON and WIT. A guest is
stopped through wasmtime's epochs: `ticker.py` advances them, and at each one the guest's job checks its
limits. `repairs.py` mends wasmtime-py through its private API. `compiler.py` is the subprocess that
turns a component into native code, and `paged_heap.py` keeps its memory small.
"""
