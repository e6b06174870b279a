"""How messages and tasks name files, and how a file is deleted with the last event that names it."""

from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import Field, TypeAdapter, ValidationError

from holon_node.core.errors import HolonError, quoted
from holon_node.core.hooks import Expired
from holon_node.core.steps import Scope, Step
from holon_node.core.tables import number_key
from holon_node.core.timers import move_timer
from holon_node.peering.attachments import chunk_server, downloads, records
from holon_node.peering.attachments.records import KNOWN, SHARES, USES, Attached, FileReference, KnownFile
from holon_node.peering.connections import peers
from holon_protocol.attachments import FILES, File
from holon_protocol.connections import State

TIMER = "attachment"
UNUSED_MS = 86_400_000

FileReferences = Annotated[
    Sequence[FileReference], Field(max_length=FILES, description="Files that are here, or on their way")
]


def named(scope: Scope, references: Sequence[Attached | str]) -> tuple[File, ...] | None:
    """The files as an envelope names them. One that is still arriving here can already be passed on."""
    files = []
    for reference in references:
        known = records.find(scope, reference)
        if known.whole is None and not known.coming:
            raise missing(known)
        name = known.called(reference)
        files.append(File(name=name, size=known.size, hash=bytes.fromhex(known.hash)))
    return tuple(dict.fromkeys(files)) or None


def named_by(scope: Scope, value: Any, where: str) -> tuple[Attached, ...]:
    """The files that a workflow's value names: one, or a list. `where` is what an error calls the value."""
    try:
        listed = TypeAdapter(FileReferences).validate_python(
            [value] if isinstance(value, dict | str) else value
        )
    except ValidationError:
        raise HolonError("invalid", f"{where} is not a file or a list of up to {FILES} files.") from None
    return shown(named(scope, listed))


def missing(known: KnownFile) -> HolonError:
    again = f"`holon-node attachment fetch {known.hash[:12]}` asks its sender again."
    problem = f"{quoted(known.name)} is not here: {known.problem}."
    return HolonError("refused", problem, again if known.sender else "Add it again.")


def shown(files: Sequence[File] | None) -> tuple[Attached, ...]:
    return tuple(map(Attached.of, files)) if files else ()


def in_event(files: Sequence[File] | None) -> dict[str, Any]:
    return {"files": [each.model_dump() for each in shown(files)]} if files else {}


def sent(step: Step, peer: str, files: Sequence[File] | None, seq: int) -> None:
    for file in files or ():
        chunk_server.share(step, use(step, Attached.of(file), seq), peer)


def received(step: Step, peer: str, files: Sequence[File] | None, seq: int) -> None:
    for file in files or ():
        known = records.save(step, use(step, Attached.of(file), seq).changed(sender=peer))
        if peers.peer_or_new(step, peer).state is not State.BLOCKED:
            downloads.begin(step.because_of(seq, step.source), known, file.size, peer)


def note(step: Step, file: Attached) -> KnownFile:
    new = KnownFile(hash=file.hash, name=file.name, size=file.size, time_ms=step.time_ms, coming={})
    known = records.get(step, file.hash) or new.changed(problem="nobody was asked for it")
    earlier = [each for each in (known.name, *known.earlier_names) if each != file.name]
    return known.changed(name=file.name, earlier_names=tuple(earlier[: records.EARLIER_NAMES]))


def use(step: Step, file: Attached, seq: int) -> KnownFile:
    """Keeps the file for as long as that event."""
    known, name = note(step, file), file.hash.encode()
    step.put(USES, b"f" + name + number_key(seq), b"")
    step.put(USES, b"e" + number_key(seq) + name, b"")
    move_timer(step, TIMER, file.hash, known.lapse_ms, None)
    return records.save(step, known.changed(lapse_ms=None, event=seq))


def keep_for_now(step: Step, known: KnownFile) -> KnownFile:
    """Keeps a newly added file for a day, even though no event names it yet."""
    lapse_ms = None if _is_used(step, known.hash) else step.time_ms + UNUSED_MS
    move_timer(step, TIMER, known.hash, known.lapse_ms, lapse_ms)
    return records.save(step, known.changed(lapse_ms=lapse_ms))


def _is_used(scope: Scope, file_hash: str) -> bool:
    return next(scope.scan(USES, b"f" + file_hash.encode()), None) is not None


def drop_content(step: Step, known: KnownFile) -> KnownFile:
    blobs = [known.whole, *(records.coming(step, known, source) for source in known.coming)]
    for blob in filter(None, blobs):
        records.release(step, blob)
        downloads.ask_on(step, blob.source)
    known = records.save(step, known.changed(whole=None, coming={}, problem="it was removed"))
    chunk_server.answer_parked(step, known.hash)
    return known


def forget_if_unused(step: Step, file_hash: str) -> None:
    if (known := records.get(step, file_hash)) is None or _is_used(step, file_hash):
        return
    drop_content(step, known)
    move_timer(step, TIMER, file_hash, known.lapse_ms, None)
    for peer, _ in records.shares(step, file_hash):
        step.put(SHARES, f"{file_hash}{peer}".encode(), None)
    step.put(KNOWN, file_hash.encode(), None)


def release_files(step: Step, event: Expired) -> None:
    prefix = b"e" + number_key(event.seq)
    for name, _ in list(step.scan(USES, prefix)):
        step.put(USES, prefix + name, None)
        step.put(USES, b"f" + name + number_key(event.seq), None)
        forget_if_unused(step, name.decode())
