"""The `attachment` operations: putting a file in, reading it, and making room."""

import hashlib
from base64 import b64decode, b64encode
from datetime import datetime
from typing import Annotated, Literal

import trio
from pydantic import Base64Bytes, Field, PlainValidator

from holon_node.core import history
from holon_node.core.durations import duration_ms
from holon_node.core.errors import HolonError, quoted
from holon_node.core.operations import Call, Exposure, command, procedure, query
from holon_node.core.reports import Duration, Report, as_time
from holon_node.core.steps import Entry, Scope, Step
from holon_node.peering.attachments import downloads, records, references, settings
from holon_node.peering.attachments.records import (
    COMING,
    OURS,
    STREAM,
    Attached,
    Blob,
    FileReference,
    KnownFile,
)
from holon_node.peering.connections import peers
from holon_protocol.attachments import CHUNK_BYTES, FileName
from holon_protocol.values import Count, Text

PART_BYTES = 4 * 1024 * 1024  # in one call
PAGE_FILES = 1000


def _decode(given: object) -> bytes:
    """Takes either alphabet, with line breaks or without padding. Python's default skips other bytes."""
    try:
        if isinstance(given, str | bytes | bytearray):
            encoded = b"".join((given.encode() if isinstance(given, str) else given).split())
            return b64decode(encoded + b"=" * (-len(encoded) % 4), b"-_", validate=True)
    except ValueError:
        pass
    raise ValueError("this is not base64. In Python, give the bytes themselves: add(name, content)")


Base64 = Annotated[bytes, PlainValidator(_decode, json_schema_input_type=Base64Bytes)]


class Attachment(Attached):
    state: Literal["here", "coming", "missing"]
    received: int  # bytes
    sender: str | None  # the name of the peer that last sent it
    problem: str | None  # why it is missing
    time: datetime


class AttachmentPage(Report):
    files: tuple[Attachment, ...]
    cursor: str | None  # if there are more, pass it as `after`
    used_bytes: int
    limit_bytes: int


def report(scope: Scope, known: KnownFile) -> Attachment:
    blobs = [known.whole, *(records.coming(scope, known, source) for source in known.coming)]
    return Attachment(
        name=known.name,
        size=known.size,
        hash=known.hash,
        state="here" if known.whole else "coming" if known.coming else "missing",
        received=max((min(each.size, each.got * CHUNK_BYTES) for each in blobs if each), default=0),
        sender=known.sender and peers.name_of(scope, known.sender),
        problem=None if known.whole or known.coming else known.problem,
        time=as_time(known.time_ms),
    )


def progress_of(scope: Scope, file: Attached) -> int:
    return report(scope, records.find(scope, file)).received


# Its Python method also takes paths, bytes and streams, so it is written by hand.
@command("attachment.add", has_method=False, code=Exposure("idempotent"))
def add(step: Step, name: FileName, text: Text | None = None, *, base64: Base64 | None = None) -> Attached:
    """Keeps text, or bytes in base64, as a file. Pass what it returns in `files=[...]` within a day."""
    if (text is None) == (base64 is None):
        raise HolonError("invalid", "A file needs its content.", "Give text or base64, and not both.")
    content = base64 if text is None else text.encode()
    assert content is not None
    if len(content) > PART_BYTES:
        raise HolonError("invalid", f"That is over {PART_BYTES >> 20} MiB.", "Use attachment.upload.")
    return keep(step, name, content)


def keep(step: Step, name: str, content: bytes) -> Attached:
    file = Attached(name=name, size=len(content), hash=hashlib.sha256(content).hexdigest())
    known = _open_upload(step, file)
    if (blob := records.coming(step, known, OURS)) is not None and not blob.is_full:
        _write(step, file, content[blob.got * CHUNK_BYTES :])
    return file


@command("attachment.upload", role="operate", audit="never", token=Exposure("idempotent", "attachment.add"))
def upload(step: Step, file: Attached, offset: Count = 0, base64: Base64 = b"") -> int:
    """Takes the next part of a large file, in multiples of 256 KiB, and says how many bytes are here.

    With no content it only says that, so an upload that broke off can go on.
    """
    _open_upload(step, file)
    if base64 and offset == _uploaded(step, file):
        if len(base64) > PART_BYTES or (len(base64) % CHUNK_BYTES and offset + len(base64) != file.size):
            fix = f"Send multiples of {CHUNK_BYTES:,} bytes, up to {PART_BYTES >> 20} MiB, and then the rest."
            raise HolonError("invalid", "That part has the wrong length.", fix)
        _write(step, file, base64)
    return _uploaded(step, file)


def _open_upload(step: Step, file: Attached) -> KnownFile:
    known = references.keep_for_now(step, references.note(step, file))
    if (earlier := records.coming(step, known, OURS)) is not None and earlier.size != file.size:
        downloads.give_up(step, earlier, "it does not have the size that was stated")
    downloads.begin(step, records.find(step, file), file.size, OURS)
    return _standing(step, file)


def _standing(step: Step, file: Attached) -> KnownFile:
    known = records.find(step, file)
    if known.whole is None and OURS not in known.coming:
        fix = "`holon-node attachment list` shows what is here, and `attachment remove` makes room."
        raise HolonError("refused", f"{quoted(file.name)} cannot be kept: {known.problem}.", fix)
    return known


def _uploaded(step: Step, file: Attached) -> int:
    blob = records.coming(step, _standing(step, file), OURS)
    return file.size if blob is None else min(file.size, blob.got * CHUNK_BYTES)


def _write(step: Step, file: Attached, content: bytes) -> None:
    for start in range(0, len(content), CHUNK_BYTES):
        if (blob := records.coming(step, _standing(step, file), OURS)) is not None:
            downloads.take(step, blob, content[start : start + CHUNK_BYTES])


async def whole(call: Call, file: Attached | str, timeout: str | float | None = None) -> Blob:
    known = records.find(call.scope(), file)
    with trio.move_on_after(float("inf") if timeout is None else duration_ms(timeout) / 1000):
        while known.whole is None:
            if not known.coming:
                raise references.missing(known)
            await call.runtime.signals.wait(records.topic(call.holon_id, known.hash))
            known = records.find(call.scope(), known.hash)
        return known.whole
    now = report(call.scope(), known)
    problem = f"{quoted(known.name)} is still on its way: {now.received:,} of {now.size:,} bytes are here."
    raise HolonError("timeout", problem, "Wait again. Its sender's node must be running.")


def content_of(scope: Scope, blob: Blob, start: int, end: int) -> bytes:
    first, last = start // CHUNK_BYTES, min(blob.got, end // CHUNK_BYTES + 1)
    joined = b"".join(records.chunk(scope, blob, index) for index in range(first, last))
    return joined[start - first * CHUNK_BYTES : end - first * CHUNK_BYTES]


@procedure("attachment.wait", token=Exposure("read", "attachment.read"))
async def wait(call: Call, file: FileReference, *, timeout: Duration | None = None) -> Attachment:
    """Returns once the file is here and its hash has been checked."""
    blob = await whole(call, file, timeout)
    known = records.find(call.scope(), blob.hash)
    return report(call.scope(), known.changed(name=known.called(file)))


@procedure("attachment.read", role="operate", audit="never", code=Exposure("read"))
async def read(
    call: Call,
    file: FileReference,
    *,
    base64: bool = False,
    offset: Count = 0,
    length: Annotated[int, Field(ge=0, le=PART_BYTES)] | None = None,
) -> str:
    """A file as text, or in base64. It waits for one that is still on its way."""
    blob = await whole(call, file)
    if length is None and blob.size - offset > PART_BYTES:
        fix = "Read it in parts, with offset and length."
        raise HolonError("refused", f"The file is larger than {PART_BYTES >> 20} MiB.", fix)
    content = content_of(call.scope(), blob, offset, blob.size if length is None else offset + length)
    if base64:
        return b64encode(content).decode()
    try:
        return content.decode("utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except UnicodeDecodeError:
        raise HolonError("invalid", "The file is not UTF-8 text.", "Read it with base64=True.") from None


@query("attachment.list", code=Exposure("read"))
def list_files(scope: Scope, *, after: records.HexHash | None = None) -> AttachmentPage:
    """A page of files, in the order of their hashes."""
    files: list[Attachment] = []
    for _, known in scope.scan(records.KNOWN, after=None if after is None else after.encode()):
        files.append(report(scope, known))
        if len(files) == PAGE_FILES:
            break
    return AttachmentPage(
        files=tuple(files),
        cursor=files[-1].hash if len(files) == PAGE_FILES else None,
        used_bytes=records.used_bytes(scope),
        limit_bytes=settings.SETTINGS.of(scope).total_mib << 20,
    )


@command("attachment.fetch", role="operate", token=Exposure("idempotent", "attachment.read"))
def fetch(step: Step, file: FileReference) -> Attachment:
    """Asks its sender again for a file that is missing, or that has stopped coming."""
    known = records.find(step, file)
    if known.whole is None and known.sender is None:
        raise HolonError("refused", f"No peer has sent {quoted(known.name)}.", "Add it again.")
    if known.sender is not None and (blob := records.coming(step, known, known.sender)) is not None:
        step.put(COMING, blob.key, blob.changed(asked=blob.got))
        downloads.ask_on(step, known.sender)
    elif known.sender is not None:
        downloads.begin(step, known, known.size, known.sender)
    known = records.find(step, known.hash)
    if known.whole is None and not known.coming:
        raise HolonError(
            "refused", f"There is no room for it: {known.problem}.", "Raise that, or remove files."
        )
    return report(step, known)


@command("attachment.remove", code=Exposure("idempotent"))
def remove(step: Step, file: FileReference) -> Attachment:
    """Deletes a file's content here. The events that name it stay, and peers can no longer fetch it."""
    removed = report(step, references.drop_content(step, records.find(step, file)))
    data = {"files": [removed.model_dump(include=set(Attached.model_fields))]}
    history.record(step, Entry("attachment.removed", data, (STREAM,)))
    references.forget_if_unused(step, removed.hash)
    return removed
