"""Sends a backup to its keeper, and fetches one from there. A broken link costs only the piece on its way."""

import hashlib
from collections.abc import Callable, Sequence
from functools import partial
from typing import BinaryIO

import trio

from holon_node.core.atomic_files import in_thread
from holon_node.core.errors import HolonError
from holon_node.core.holons import HOLONS
from holon_node.core.ports import Unreachable
from holon_node.core.runtime import Runtime
from holon_node.core.steps import Scope
from holon_node.peering.channels import Links, Redialler, check_not_held, queries, routes
from holon_node.peering.connections import peers
from holon_node.upkeep.backups.records import Target
from holon_protocol import frames
from holon_protocol.frames import PIECE_BYTES, BackupAnswer, BackupFetch, BackupOffer, BackupPart
from holon_protocol.tickets import BackupTicket

PATIENCE_S = 300.0  # with no link, in the middle of a transfer

_ANSWER_S = 120.0
_READ_BYTES_PER_S = 500_000  # the least at which a keeper reads a backup back
_AGAIN_S = 2.0
_OFFERS = 5  # each time that the keeper restarts, the backup is offered again
_SMALLEST_PIECE_BYTES = 2048
_PIECE_S = 0.5


class _Line:
    """Questions to one node. Pieces are sized to take about half a second, so `stop-all` can pass them."""

    def __init__(
        self, runtime: Runtime, node: str, addresses: Callable[[], Sequence[str]], name: str
    ) -> None:
        self._runtime, self._node, self._addresses, self._name = runtime, node, addresses, name
        self._patience_s = 0.0
        self.piece_bytes = _SMALLEST_PIECE_BYTES

    async def ask(self, question: frames.Frame, more_s: float = 0) -> BackupAnswer:
        deadline = None
        while True:
            try:
                return await self._ask_once(question, _ANSWER_S + more_s)
            except Unreachable as error:
                deadline = deadline or trio.current_time() + self._patience_s
                if trio.current_time() >= deadline:
                    fix = "Check that its node is running, and can be reached."
                    raise HolonError("unreachable", f"{self._name} is out of reach: {error}.", fix) from None
            await trio.sleep(_AGAIN_S)

    async def _ask_once(self, question: frames.Frame, timeout_s: float) -> BackupAnswer:
        link = (await self._runtime.part(Links).reach(self._node, self._addresses())).link
        if link.hello is None or frames.BACKUPS not in (link.hello.extensions or ()):
            problem = f"{self._name} runs a version that cannot keep backups."
            raise HolonError("refused", problem, "Ask its owner to upgrade holon-node.")
        link.welcome()
        began = trio.current_time()
        answer = await queries.ask(
            self._runtime,
            link,
            lambda query: question.changed(query=query),
            BackupAnswer,
            timeout_s,
            "the link broke",
        )
        if answer is None:
            raise Unreachable("it does not answer")
        wanted = self.piece_bytes * min(2.0, _PIECE_S / max(trio.current_time() - began, 0.001))
        self.piece_bytes = min(max(round(wanted), _SMALLEST_PIECE_BYTES), PIECE_BYTES)
        self._patience_s = PATIENCE_S
        return answer


class Upload:
    def __init__(self, runtime: Runtime, target: Target) -> None:
        if runtime.view.get(HOLONS, target.holon.encode()) is None:
            problem = f"The holon that was a peer of {target.name} has left this node."
            raise HolonError("refused", problem, "Schedule them again, as another of its peers.")
        scope = Scope(runtime, runtime.view, target.holon)
        check_not_held(scope)
        peers.connected_peer(scope, target.keeper)
        route = routes.route_to(scope, target.keeper)
        if route is None or route.node == runtime.node:
            problem = f"{target.name} lives on this node, so its backups would be lost with it."
            raise HolonError("refused", problem, "Choose a peer on another machine.")
        self._runtime, self._target, self._own_name = runtime, target, scope.holon.name
        self._line = _Line(
            runtime, route.node, partial(runtime.part(Redialler).addresses, route.node), target.name
        )
        self._offer = BackupOffer(query=0, holon=target.holon, keeper=target.keeper, keep=target.keep)

    async def check_welcome(self) -> None:
        if (answer := await self._line.ask(self._offer)).outcome != "ready":
            raise self._refusal(answer, 0)

    async def send(self, file: BinaryIO, size_bytes: int) -> None:
        """Returns once the keeper has read it back from its disk, and found it the same."""
        file_hash = await hash_of(self._runtime, file)
        for _ in range(_OFFERS):
            answer = await self._line.ask(self._offer.changed(size=size_bytes, hash=file_hash))
            offset = -1
            while (
                answer.outcome in ("ready", "more") and offset < (offset := answer.offset or 0) < size_bytes
            ):
                piece = await in_thread(
                    self._runtime, partial(_read_at, file, offset, self._line.piece_bytes)
                )
                part = BackupPart(query=0, holon=self._target.holon, offset=offset, piece=piece)
                is_last = offset + len(piece) == size_bytes
                answer = await self._line.ask(part, is_last * size_bytes / _READ_BYTES_PER_S)
            if answer.outcome == "kept":
                return
            if answer.outcome != "dropped":
                break
        raise self._refusal(answer, size_bytes)

    def _refusal(self, answer: BackupAnswer, size_bytes: int) -> HolonError:
        keep = f"`holon-node backups keep {self._own_name} --quota SIZE`"
        look = "Its earlier backups are untouched. Ask its owner to run `holon-node backups`."
        problem, fix = {
            "not-allowed": ("has not agreed to keep backups", f"Ask its owner to run {keep}."),
            "quota": (
                f"allows {_size(answer.size or 0)}, too little for this backup of {_size(size_bytes)} "
                "beside the last good one",
                f"Ask its owner for more, with {keep}.",
            ),
            "full": (f"has no room on its disk for {_size(size_bytes)}", "Ask its owner to free some space."),
            "storage": ("cannot write to its disk", look),
            "damaged": ("did not read back from its disk what it was sent", look),
        }.get(answer.outcome, (f"did not take the backup, and answered {answer.outcome}", look))
        return HolonError("refused", f"{self._target.name} {problem}.", fix)


class Download:
    """Fetches a keeper's backups, from the newest to the oldest."""

    def __init__(self, ticket: BackupTicket) -> None:
        self._ticket = ticket
        self._at_most: int | None = None

    async def next_into(self, runtime: Runtime, file: BinaryIO, progress: Callable[[int, int], None]) -> bool:
        """False if there is no other. `progress` is told how many bytes the file has, and of how many."""
        if self._at_most == 0:
            return False
        line = _Line(runtime, self._ticket.node, lambda: self._ticket.addresses, "The keeper")
        number, offset, size = self._at_most, 0, 1
        while offset < size:
            question = BackupFetch(
                query=0, secret=self._ticket.secret, number=number, offset=offset, size=line.piece_bytes
            )
            answer = await line.ask(question)
            if answer.outcome in ("ticket-unknown", "ticket-expired"):
                problem = "The ticket has expired, or the keeper has made a newer one."
                raise HolonError("refused", problem, "Run `holon-node backups ticket PEER` there again.")
            if answer.outcome == "none" and not offset:
                return False
            if answer.outcome not in ("ok", "none") or (answer.outcome == "ok" and answer.number is None):
                problem = f"The keeper could not read its backups, and answered {answer.outcome}."
                raise HolonError("refused", problem, "Run `holon-node backups` there.")
            if not offset:
                number, size = answer.number, answer.size or 0
                if self._at_most is not None and (number or 0) > self._at_most:
                    return False
            if answer.number != number or not answer.piece:  # it is gone, and the file is left cut short
                break
            await in_thread(runtime, partial(_append, file, answer.piece))
            progress(offset := offset + len(answer.piece), size)
        self._at_most = (number or 1) - 1
        return True


async def hash_of(runtime: Runtime, file: BinaryIO) -> bytes:
    state = hashlib.sha256()
    file.seek(0)
    while data := await in_thread(runtime, partial(file.read, 1024 * 1024)):
        state.update(data)
    return state.digest()


def _read_at(file: BinaryIO, offset: int, size_bytes: int) -> bytes:
    file.seek(offset)
    return file.read(size_bytes)


def _append(file: BinaryIO, data: bytes) -> None:
    file.write(data)
    file.flush()


def _size(count_bytes: int) -> str:
    return f"{count_bytes / 2**20:,.1f} MiB" if count_bytes >> 20 else f"{count_bytes >> 10} KiB"
