"""Takes a file in, chunk by chunk, and lets it be read only once its hash is right.

The receiver asks and the sender answers, a few chunks at a time. So a large file holds up no message,
and since both are ordinary numbered envelopes, a crash on either side costs no chunk.
"""

import hashlib
from functools import partial
from itertools import islice

import trio

from holon_node.core import history
from holon_node.core.envelope_kinds import Arrival, EnvelopeKind
from holon_node.core.errors import HolonError
from holon_node.core.operations import Call
from holon_node.core.runtime import Runtime
from holon_node.core.steps import NODE, Entry, Step
from holon_node.peering.attachments import chunk_server, records
from holon_node.peering.attachments.records import (
    CHUNKS,
    COMING,
    OURS,
    SHARES,
    STREAM,
    UNCHECKED,
    Blob,
    KnownFile,
    Share,
)
from holon_node.peering.channels import outbox
from holon_node.peering.connections import peers
from holon_protocol.attachments import CHUNK, GONE, WANT, Chunk, Named, Want, chunk_count, chunk_length
from holon_protocol.values import Value

# From one peer at a time.
FILES_AT_ONCE = 4
CHUNKS_AT_ONCE = 4  # of each

_RETRY_S = 5.0


def begin(step: Step, known: KnownFile, size: int, source: str) -> None:
    if source in known.coming or (known.whole is not None and _knows_of(step, known.whole, source)):
        return
    if problem := records.lack_of_room(step, size, source):
        _failed(step, known, source, problem)
        return
    blob = records.reserve(step, known.hash, size, source)
    records.save(step, known.changed(coming={**known.coming, source: blob.number}, problem=None))
    _keep(step, blob)


def _knows_of(step: Step, whole: Blob, source: str) -> bool:
    """Whether the peer knows that we have it. Any other is still asked, or our silence would tell it."""
    return source in (OURS, whole.source) or step.get(SHARES, f"{whole.hash}{source}".encode()) is not None


def take(step: Step, blob: Blob, data: bytes) -> None:
    if len(data) != chunk_length(blob.size, blob.got):
        give_up(step, blob, "it does not have the size that was stated")
        return
    step.put(CHUNKS, records.chunk_key(blob, blob.got), data)
    _keep(step, blob.changed(got=blob.got + 1))


def _keep(step: Step, blob: Blob) -> None:
    step.put(COMING, blob.key, blob)
    if blob.is_full and blob.got <= 1:
        _conclude(step, blob.key, hashlib.sha256(records.chunk(step, blob, 0)).hexdigest())
    elif blob.is_full:  # hashing it here would hold up the writer
        step.put(UNCHECKED, blob.key, step.id.encode())
        step.signal(UNCHECKED)
    ask_on(step, blob.source)


def ask_on(step: Step, source: str) -> None:
    for _, blob in (
        [] if source == OURS else list(islice(step.scan(COMING, f"{source} ".encode()), FILES_AT_ONCE))
    ):
        if (end := min(blob.got + CHUNKS_AT_ONCE, chunk_count(blob.size))) > blob.asked:
            for index in range(blob.asked, end):
                outbox.post(step, source, WANT, Want(hash=bytes.fromhex(blob.hash), index=index))
            step.put(COMING, blob.key, blob.changed(asked=end))


def ask_again(step: Step, entry: Entry) -> None:
    """Repeats open requests, which a restore at either end can lose. A peer's restore shows as a new card."""
    peer = entry.data.get("peer")
    for _, blob in list(step.scan(COMING, b"" if peer is None else f"{peer} ".encode())):
        if blob.asked > blob.got:
            step.put(COMING, blob.key, blob.changed(asked=blob.got))
            ask_on(step, blob.source)


def _conclude(step: Step, key: bytes, found_hash: str) -> None:
    if (blob := step.get(COMING, key)) is None:
        return
    if found_hash != blob.hash:
        give_up(step, blob, "its content does not have the hash that was stated")
        return
    known = records.find(step, blob.hash)
    if known.whole is not None:
        records.release(step, blob)
        if not _knows_of(step, known.whole, blob.source):
            step.put(SHARES, f"{blob.hash}{blob.source}".encode(), Share(chunks=0))
        others = {source: number for source, number in known.coming.items() if source != blob.source}
        known = records.save(step, known.changed(coming=others))
        ask_on(step, blob.source)
    else:
        records.unlist(step, blob)
        for source in known.coming:
            if (rival := records.coming(step, known, source)) is not None:
                records.release(step, rival)
            ask_on(step, source)
        known = records.save(step, known.changed(whole=blob, size=blob.size, coming={}, problem=None))
    if blob.source != OURS:
        _record(step, "received", known, blob.source)
    chunk_server.answer_parked(step, blob.hash)


def give_up(step: Step, blob: Blob, problem: str) -> None:
    known = records.find(step, blob.hash)
    records.release(step, blob)
    others = {source: number for source, number in known.coming.items() if source != blob.source}
    _failed(step, known.changed(coming=others), blob.source, problem)
    ask_on(step, blob.source)


def _failed(step: Step, known: KnownFile, source: str, problem: str) -> None:
    records.save(step, known.changed(problem=problem))
    if source != OURS:
        _record(step, "failed", known, source, text=f"The file was not taken in: {problem}.")
    chunk_server.answer_parked(step, known.hash)


def _record(step: Step, what: str, known: KnownFile, peer: str, **more: str) -> None:
    file = {"name": known.name, "size": known.size, "hash": known.hash}
    data = {"peer": peer, "name": peers.name_of(step, peer), "files": [file], **more}
    history.record(step, Entry(f"attachment.{what}", data, (STREAM,), follows=known.event))


def _asked_of(step: Step, sender: str, raw_hash: bytes) -> Blob | None:
    blob = records.coming(step, records.get(step, raw_hash.hex()), sender)
    return blob if blob is not None and blob.got < blob.asked else None


def _chunk_came(step: Step, arrival: Arrival[Value, Chunk]) -> None:
    blob = _asked_of(step, arrival.sender, arrival.content.hash)
    if blob is not None and arrival.content.index == blob.got:
        take(step, blob, arrival.content.data)


def _gone(step: Step, arrival: Arrival[Value, Named]) -> None:
    if (blob := _asked_of(step, arrival.sender, arrival.content.hash)) is not None:
        give_up(step, blob, "its sender no longer has it")


async def check_hashes(runtime: Runtime) -> None:
    while True:
        if (row := next(runtime.view.scan(UNCHECKED), None)) is None:
            await runtime.signals.wait(UNCHECKED)
            continue
        try:
            call = Call(runtime, row[1].decode(), NODE)
            await _check(call, row[0].removeprefix(call.scope().prefix))
        except HolonError:
            await trio.sleep(_RETRY_S)


async def _check(call: Call, key: bytes) -> None:
    blob, running = call.scope().get(COMING, key), hashlib.sha256()
    assert blob is not None
    for index in range(blob.got):
        running.update(records.chunk(call.scope(), blob, index))
        await trio.lowlevel.checkpoint()
    await call.decide(partial(_conclude, key=key, found_hash=running.hexdigest()))


KINDS = (EnvelopeKind(CHUNK, Value, Chunk, _chunk_came), EnvelopeKind(GONE, Value, Named, _gone))
