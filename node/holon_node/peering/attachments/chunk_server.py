"""Answers a peer's requests for chunks, of those files only that were sent to it."""

from holon_node.core.envelope_kinds import Arrival, EnvelopeKind
from holon_node.core.steps import Step
from holon_node.peering.attachments import records
from holon_node.peering.attachments.records import SHARES, KnownFile, Share
from holon_node.peering.channels import outbox
from holon_node.peering.connections import peers
from holon_protocol.attachments import CHUNK, GONE, WANT, Chunk, Named, Want, chunk_count
from holon_protocol.connections import State
from holon_protocol.values import Value

COPIES = 4  # that a peer may fetch each time a file is sent to it
PARKED = 64


def share(step: Step, known: KnownFile, peer: str) -> None:
    key = f"{known.hash}{peer}".encode()
    before = step.get(SHARES, key) or Share(chunks=0)
    step.put(SHARES, key, before.changed(chunks=COPIES * chunk_count(known.size)))


def _wanted(step: Step, arrival: Arrival[Value, Want]) -> None:
    _answer(step, arrival.sender, arrival.content.hash.hex(), arrival.content.index)


def _answer(step: Step, peer: str, file_hash: str, index: int) -> None:
    """Every refusal gets the same answer, so that nobody learns which other files are here."""
    key, raw = f"{file_hash}{peer}".encode(), bytes.fromhex(file_hash)
    known, shared = records.get(step, file_hash), step.get(SHARES, key)
    if known is None or shared is None or peers.peer_or_new(step, peer).state is State.BLOCKED:
        outbox.post(step, peer, GONE, Named(hash=raw))
    elif known.whole is not None and index < known.whole.got and shared.chunks:
        step.put(SHARES, key, shared.changed(chunks=shared.chunks - 1))
        outbox.post(
            step, peer, CHUNK, Chunk(hash=raw, index=index, data=records.chunk(step, known.whole, index))
        )
    elif known.whole is None and known.coming and len(shared.parked) < PARKED:
        step.put(SHARES, key, shared.changed(parked=(*shared.parked, index)))
    else:
        outbox.post(step, peer, GONE, Named(hash=raw))


def answer_parked(step: Step, file_hash: str) -> None:
    """Answers the requests that waited for a file, now that it has arrived or failed."""
    for peer, shared in records.shares(step, file_hash):
        if shared.parked:
            step.put(SHARES, f"{file_hash}{peer}".encode(), shared.changed(parked=()))
            for index in shared.parked:
                _answer(step, peer, file_hash, index)


KIND = EnvelopeKind(WANT, Value, Want, _wanted)
