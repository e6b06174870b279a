"""The rules of the holon protocol, as `specs/` states them. It is not a public API.

Nothing here does I/O, or reads a clock or a random source: those come in as arguments. So every rule can be
tested and fuzzed alone. `Invalid` means that a peer broke a rule, and `NotAllowed` that we were about to.

Signed things build on each other. An identity key (`identity.py`) signs a *seat* (`seats.py`), which names
the holon's node and its signing key. That key signs *cards*, by which holons meet, and *envelopes*
(`envelopes.py`), which carry everything else. `channels.py` numbers envelopes so that each is recorded once
and in order, and `frames.py` carries them between nodes. Each `open_...` function verifies before it returns,
so holding a Seat or a Card means that it verified. All is deterministic CBOR (`encoding.py`).

`tasks.py` and `connections.py` are the state machines. `chain.py`, `checkpoints.py` and `transcripts.py` make
a history provable. `slices.py` and `packed.py` explain how large data is handled without stalling the node.
"""
