"""How other programs reach a node: HTTP on a Unix socket, and Python.

Both derive from the operations that the features declare (`core/operations.py`). `routes.py` gives each
operation a POST route, `openapi.py` describes them, and `server.py` serves them on the home's socket. Whoever
can open that socket is the owner. `hosting.py` runs a node with that server.

In Python, `embed` runs a node inside the program, and `attach` and `attach_sync` reach a running one
(`entry_points.py`). All give the same `Node` and `Holon` (`handles.py`), over different transports.

The client imports no feature, and uses anyio, so it starts fast and runs under asyncio and trio. For that,
`python -m scripts.generate` writes a method for each operation (`methods.py`) and a copy of each result class
(`results.py`). `binding.py` makes each method either awaited or blocking. The methods that take several calls
are written by hand: `following.py`, `files.py` and `jobs.py`.

The CLI uses `offline.py` where no node is running, and `permissions.py` to print who may call what.
"""
