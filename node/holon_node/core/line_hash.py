"""The running hash of a series of lines, which the node and the CLI both compute. It stays light."""

import hashlib


def extend(running_hash: bytes, peer: str, line: str) -> bytes:
    return hashlib.sha256(running_hash + peer.encode() + line.encode()).digest()
