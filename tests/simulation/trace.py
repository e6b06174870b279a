"""All that happens in a run: as a digest, as counts, and for one seed as lines to read."""

import hashlib
from collections import Counter

import cbor2
import trio

# Counted in the bytes of each write, where these CBOR texts stand for them. Decoding all would be slow.
_ON_THE_WIRE = {
    "wire: bundles": b"\x61t\x66bundle",
    "wire: fragments": b"\x61t\x68fragment",
    "wire: singly": b"\x66singly",
    "wire: parcels left": b"\x6cmail.deposit",
    "wire: mailbox full": b"\x67outcome\x64full",
    "wire: unknown kind refused": b"\x6cunknown-kind",
}


class Trace:
    def __init__(self, show=None):
        self._hash = hashlib.sha256()
        self.show = show
        self.counts = Counter()
        self.folder = b""  # the run's temporary one, whose name is not the seed's choice

    @property
    def digest(self):
        return self._hash.hexdigest()[:16]

    def note(self, who, what, detail=""):
        """`what` is counted, so it has no names or numbers in it."""
        self.counts[what] += 1
        self._add(who, f"{what} {detail}".encode(), lambda: f"{what} {detail}")

    def wrote(self, who, to, data):
        self.counts["writes to the network"] += 1
        for what, sign in _ON_THE_WIRE.items():
            if sign in data:
                self.counts[what] += data.count(sign)
        self._add(who, data, lambda: f"  -> {to}: {_frames(data)}")

    def committed(self, who, changes):
        self.counts["commits"] += 1
        rows = (
            b"%s%s%s" % (table.encode(), key, changes[table][key] or b"")
            for table in sorted(changes)
            for key in sorted(changes[table])
        )
        self._add(
            who, b"".join(rows).replace(self.folder, b""), lambda: f"  commit: {' '.join(sorted(changes))}"
        )

    def _add(self, who, data, describe):
        self._hash.update(b"%r %s %s" % (trio.current_time(), who.encode(), data))
        if self.show:
            self.show(f"{trio.current_time():9.3f} {who:8} {describe()}")


def split(data):
    """The bytes of each frame in one write."""
    while data:
        end = 4 + int.from_bytes(data[:4])
        yield data[4:end]
        data = data[end:]


def header_of(frame):
    return cbor2.loads(cbor2.loads(frame["signed"])[2])


def _frames(data):
    said = []
    for raw in split(data):
        try:
            said.append(_frame(cbor2.loads(raw)))
        except (cbor2.CBORError, LookupError, TypeError, ValueError):
            said.append("?")
    return ", ".join(said)


def _frame(frame):
    if frame["t"] == "bundle":
        return f"bundle({len(frame['earlier']) + 1} through #{header_of(frame)['n']})"
    if frame["t"] != "envelope":
        return f"{frame['t']} {frame.get('outcome', '')}".strip()
    header = header_of(frame)
    fields = header.get("fields", {})
    shown = [fields[key] for key in ("n", "round", "outcome", "reason") if key in fields]
    shown += [fields["task"][-6:]] if "task" in fields else []
    number = f"#{header['n']}" if "n" in header else ""
    return f"{header['kind']}{number}({' '.join(map(str, [header['seat'][:2].hex(), *shown]))})"
