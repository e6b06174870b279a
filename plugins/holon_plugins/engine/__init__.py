"""The only package that imports wasmtime. Nothing imports it until a guest is to run.

`instances.py` starts a component and calls it, and `values.py` converts between JSON and WIT. A guest is
stopped through wasmtime's epochs: `ticker.py` advances them, and at each one the guest's job checks its
limits. `repairs.py` holds every use of wasmtime-py's private API.
"""
