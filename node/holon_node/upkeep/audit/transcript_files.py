"""`transcript`: a history as a file for a third party, and `verify` of such a file."""

from functools import partial
from pathlib import Path
from typing import BinaryIO

from holon_node.core import steps
from holon_node.core.atomic_files import in_thread
from holon_node.core.errors import HolonError
from holon_node.core.runtime import Runtime
from holon_node.upkeep.audit import events, verification
from holon_node.upkeep.audit.verification import Verification
from holon_protocol import transcripts
from holon_protocol.checkpoints import Gap
from holon_protocol.encoding import decode_loosely
from holon_protocol.errors import Invalid
from holon_protocol.seats import Seat
from holon_protocol.transcripts import Begin, Kept, Pruned, Reader, Signer, Signers, pack


class TranscriptWriter(verification.Observer):
    def __init__(self, runtime: Runtime, file: BinaryIO) -> None:
        self._runtime = runtime
        self._file = file
        self._unwritten = [transcripts.MAGIC]

    def begin(self, seat: Seat, head: bytes, checkpoint: bytes | None) -> None:
        self._signers = Signers(seat)
        self._unwritten.append(pack(Begin(seat=seat.signed, head=head, checkpoint=checkpoint)))

    def signer(self, seat: Seat) -> None:
        if self._signers.find(seat.hash) is None:
            self._signers.add(seat)
            self._unwritten.append(pack(Signer(seat=seat.signed)))

    def event(self, event: bytes) -> None:
        self._unwritten.append(pack(Kept(event=event)))

    def gap(self, gap: Gap) -> None:
        self._unwritten.append(pack(Pruned(**gap._asdict())))

    async def pause(self) -> None:
        await in_thread(self._runtime, partial(self._file.writelines, self._unwritten))
        self._unwritten.clear()


def verify_file(path: Path) -> Verification:
    try:
        with path.open("rb") as file:
            reader, problem, lost = Reader(file.read), None, 0
            try:
                for event in reader.events():
                    lost += _lost_in(event)
            except Invalid as error:
                problem = str(error)
    except OSError as error:
        fix = "Name a transcript, or check a holon of this node with --as NAME."
        raise HolonError("invalid", f"{path} cannot be read: {error.strerror}.", fix) from None
    except Invalid as error:
        fix = "`holon-node transcript FILE` writes one."
        raise HolonError("invalid", f"{path} is not a transcript: {error}.", fix) from None
    checked = verification.with_losses(verification.report(path.name, reader.walk, problem), lost)
    return Verification(ok=problem is None, holons=(checked,))


def _lost_in(event: bytes) -> int:
    """How many events it admits that a repair lost."""
    match decode_loosely(event) if events.REPAIRED.encode() in event else None:
        case {"type": events.REPAIRED, "source": steps.NODE, "data": {"lost_events": int(lost)}}:
            return max(0, lost)
    return 0
