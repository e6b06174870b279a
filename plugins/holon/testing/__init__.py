"""Fakes for testing plugins and tracks. They are the same under pytest and under `holon-node plugin test`.

Inside `with FakeHolon() as fake:`, each call that code makes through `holon` reaches the fake in place of a
node. `_catalogue.py` is generated from the node's own declarations, and gives the fake each function's
parameters and the fields of its result. `_runner.py` runs tests inside the sandbox.
"""

from holon.testing._fake import FakeHolon

__all__ = ["FakeHolon"]
