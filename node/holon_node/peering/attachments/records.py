"""What a holon keeps of each file. The chunks are rows of the store, so they commit with their cursor."""

from collections.abc import Iterator
from typing import Annotated

from pydantic import Field

from holon_node.core.errors import HolonError, quoted
from holon_node.core.reports import Report
from holon_node.core.steps import Scope, Step
from holon_node.core.tables import bytes_table, number_key, number_table, table_of
from holon_node.core.typed.names import matching
from holon_node.peering.attachments.settings import SETTINGS
from holon_protocol.attachments import File, FileName, chunk_count
from holon_protocol.values import Count, Items, Value

STREAM = "attachments"
OURS = ""  # in place of a peer: the owner, or code here
LEAST_BYTES = 4096  # that a file counts as
SPARE_BYTES = 256 * 1024 * 1024  # of the disk, which the history needs more
SHORT_HASH = 8
EARLIER_NAMES = 8

HexHash = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$", description="SHA-256, in hex")]


class Attached(Report):
    """A file, as a message or a task names it."""

    name: FileName
    size: Count
    hash: HexHash

    @classmethod
    def of(cls, file: File) -> "Attached":
        return cls(name=file.name, size=file.size, hash=file.hash.hex())


FileReference = Attached | Annotated[str, Field(min_length=1, max_length=255)]


class Blob(Value):
    """Chunks, whole or on their way. Nobody reads them before their hash has been checked."""

    number: int
    hash: str
    size: int
    source: str
    got: int = 0  # chunks
    asked: int = 0

    @property
    def is_full(self) -> bool:
        return self.got == chunk_count(self.size)

    @property
    def key(self) -> bytes:
        return f"{self.source} ".encode() + number_key(self.number)


class KnownFile(Value):
    hash: str
    name: str  # the latest that it went by
    earlier_names: Items[str] = ()
    size: int
    time_ms: int
    whole: Blob | None = None
    # By source. Each has chunks of its own, so one that lies or stalls spoils nothing for another.
    coming: Annotated[dict[str, int], Field(default_factory=dict)]
    sender: str | None = None  # the latest
    event: int | None = None  # the latest that names it
    problem: str | None = None
    lapse_ms: int | None = None  # when it goes, unless an event has named it by then

    def called(self, reference: Attached | str) -> str:
        if isinstance(reference, Attached):
            return reference.name
        return next(iter(matching(reference, self.names)), self.name)

    @property
    def names(self) -> tuple[str, ...]:
        return self.name, *self.earlier_names


class Share(Value):
    """A peer that was sent the file's name, and may therefore ask for it."""

    chunks: int  # that it may still be sent
    parked: Items[int] = ()  # what it asked for while the file was on its way here


KNOWN = table_of("attachments", KnownFile)
CHUNKS = bytes_table("attachment_chunks")
COMING = table_of("attachments_coming", Blob)
UNCHECKED = bytes_table("attachments_unchecked")  # the holon's id, by a full blob's key
SHARES = table_of("attachment_shares", Share)
USES = bytes_table("attachment_uses")  # each event that names a file, both ways round
COUNTS = number_table("attachment_counts")

_TOTAL, _BLOBS = b"total", b"blobs"


def topic(holon_id: str, file_hash: str) -> tuple[str, str, str]:
    return "attachment", holon_id, file_hash


def get(scope: Scope, file_hash: str) -> KnownFile | None:
    return scope.get(KNOWN, file_hash.encode())


def save(step: Step, known: KnownFile) -> KnownFile:
    step.put(KNOWN, known.hash.encode(), known)
    step.signal(topic(step.id, known.hash))
    return known


def find(scope: Scope, reference: Attached | str) -> KnownFile:
    """Finds a file by its hash, the start of its hash, or its name."""
    typed = reference if isinstance(reference, str) else reference.hash
    found = []
    if SHORT_HASH <= len(typed) <= 64 and typed.isascii():
        found = [known for _, known in scope.scan(KNOWN, typed.lower().encode())]
    if not found:
        meant = set(matching(typed, (name for _, known in scope.scan(KNOWN) for name in known.names)))
        found = [known for _, known in scope.scan(KNOWN) if meant.intersection(known.names)]
    if len(found) == 1:
        return found[0]
    if found:
        starts = ", ".join(each.hash[:12] for each in found[:10])
        raise HolonError("ambiguous", f"{len(found)} files go by {quoted(typed)}.", f"Say which: {starts}.")
    raise HolonError(
        "unknown",
        f"{scope.holon.name} has no file {quoted(typed)}.",
        "`holon-node attachment list` lists them. A file goes with the last event that names it.",
    )


def coming(scope: Scope, known: KnownFile | None, source: str) -> Blob | None:
    number = None if known is None else known.coming.get(source)
    return None if number is None else scope.get(COMING, f"{source} ".encode() + number_key(number))


def chunk_key(blob: Blob, index: int) -> bytes:
    return number_key(blob.number) + index.to_bytes(4)


def chunk(scope: Scope, blob: Blob, index: int) -> bytes:
    """Empty once the blob has been removed."""
    return scope.get(CHUNKS, chunk_key(blob, index)) or b""


def used_bytes(scope: Scope, source: str | None = None) -> int:
    return scope.get(COUNTS, _TOTAL if source is None else f"from {source}".encode()) or 0


def lack_of_room(scope: Scope, size: int, source: str) -> str | None:
    limits, size = SETTINGS.of(scope), max(size, LEAST_BYTES)
    if size > limits.largest_mib << 20:
        return f"it is larger than {limits.largest_mib:,} MiB (largest_mib in [attachments])"
    if source != OURS and used_bytes(scope, source) + size > limits.from_one_peer_mib << 20:
        return (
            f"one peer's files may take {limits.from_one_peer_mib:,} MiB (from_one_peer_mib in [attachments])"
        )
    if used_bytes(scope) + size > limits.total_mib << 20:
        return f"all files together may take {limits.total_mib:,} MiB (total_mib in [attachments])"
    if scope.runtime.store.free_bytes() < size + SPARE_BYTES:
        return f"it would leave less than {SPARE_BYTES >> 20} MiB of the disk free"
    return None


def reserve(step: Step, file_hash: str, size: int, source: str) -> Blob:
    number = (step.get(COUNTS, _BLOBS) or 0) + 1
    step.put(COUNTS, _BLOBS, number)
    blob = Blob(number=number, hash=file_hash, size=size, source=source)
    _charge(step, blob, +1)
    return blob


def release(step: Step, blob: Blob) -> None:
    for index in range(blob.got):
        step.put(CHUNKS, chunk_key(blob, index), None)
    unlist(step, blob)
    _charge(step, blob, -1)


def unlist(step: Step, blob: Blob) -> None:
    step.put(COMING, blob.key, None)
    step.put(UNCHECKED, blob.key, None)


def _charge(step: Step, blob: Blob, sign: int) -> None:
    for key in (_TOTAL, f"from {blob.source}".encode()):
        step.put(COUNTS, key, (step.get(COUNTS, key) or 0) + sign * max(blob.size, LEAST_BYTES) or None)


def shares(scope: Scope, file_hash: str) -> Iterator[tuple[str, Share]]:
    return iter([(peer.decode(), share) for peer, share in scope.scan(SHARES, file_hash.encode())])
