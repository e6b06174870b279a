"""The running hash by which `send --lines --key` knows that its input begins as it did the last time.

The CLI computes it too, so this module has no heavy imports.
"""

import hashlib


def extend(running_hash: bytes, peer: str, line: str) -> bytes:
    return hashlib.sha256(running_hash + peer.encode() + line.encode()).digest()
