"""How other programs reach a node: HTTP on a Unix socket, and Python.

Both derive from the operations that the features declare (`core/operations.py`), so nothing here names one.
`routes.py` gives each operation a POST route, `openapi.py` describes them, and `server.py` serves them on the
home's socket. Whoever can open that socket is the owner.

In Python, `embed` runs a node inside the program and `attach` reaches a running one (`entry_points.py`). Both
give the same `Node` and `Holon` (`handles.py`), over different transports. Their methods are made at run time
(`methods.py`). Type checkers read `methods.pyi`, which `python -m scripts.generate` writes.

The CLI uses `offline.py` where no node is running, and `permissions.py` to print who may call what.
"""
