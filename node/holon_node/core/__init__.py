"""The kernel that every feature plugs into. It imports no feature and no adapter.

Every change takes one way: check, decide, commit, then act. A *decision* is a plain synchronous function. It
is given a `Step`, which is one holon's part of the store inside a transaction. The one `Writer` runs all
waiting decisions as a batch and commits it. Only then does it answer their callers and run their after-commit
actions, such as sending an envelope. So nothing is acknowledged, sent or shown before it is on disk, a
decision needs no lock, and one that raises is undone without harm to the rest of its batch.

A feature is a `Feature`: a list of its operations, tables, event types, envelope kinds and hooks. The clock,
the store and the network are *ports*, protocols that `assembly` fills with adapters and that the simulation
fills with fakes. The `Runtime` carries the ports, the writer and each feature's state in memory.

Read `steps.py`, `writer.py` and `transaction.py` first, and then `features.py`, `operations.py` and
`history.py`. The ports are in `ports.py`, `overlay.py`, `equipment.py` and `models.py`.
"""
