"""The running hash of a series of lines. The CLI computes it too, so this has no heavy imports."""

import hashlib


def extend(running_hash: bytes, peer: str, line: str) -> bytes:
    return hashlib.sha256(running_hash + peer.encode() + line.encode()).digest()
