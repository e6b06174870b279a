"""A caller: a token with the grant `a2a`, and the stand-in that holds its tasks."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TypeVar
from urllib.parse import quote

from holon_node.automation.a2a_format import ErrorCode
from holon_node.core.errors import quoted
from holon_node.core.operations import Call
from holon_node.core.runtime import Runtime
from holon_node.core.steps import Scope, Step
from holon_node.gateways.a2a_server import records
from holon_node.gateways.a2a_server.rpc import RpcError
from holon_node.gateways.tokens import Token, of_holon, public_url
from holon_node.peering.connections import peers
from holon_node.upkeep.stand_ins import lifecycle as stand_ins
from holon_node.work.tasks import Record
from holon_node.work.tasks import records as tasks
from holon_protocol.charters import Charter
from holon_protocol.connections import State

T = TypeVar("T")


def permissions_in(grants: Iterable[str]) -> list[str]:
    """What those of a token let it do as a peer: `a2a:water` gives `task:water`."""
    words = (each.partition(":") for each in grants)
    return [f"task{colon}{domain}" for word, colon, domain in words if word == records.GRANT]


def url_of(host: Scope) -> str:
    return f"{public_url(host.runtime) or ''}/a2a/{quote(host.holon.name, safe='')}"


@dataclass(frozen=True)
class Caller:
    runtime: Runtime
    token: Token

    @property
    def key(self) -> str:
        """A later token with the same name is another caller."""
        return f"{records.key_prefix(self.token.name)}{self.token.hash.hex()[:16]}"

    @property
    def permissions(self) -> list[str]:
        return permissions_in(self.token.may)

    @property
    def is_turned_away(self) -> bool:
        """Whether the owner has disconnected or blocked it, as they can any peer."""
        holon_id = stand_ins.find(host := self.host(), self.key)
        return holon_id is not None and peers.peer_or_new(host, holon_id).state is not State.CONNECTED

    def host(self) -> Scope:
        return Scope(self.runtime, self.runtime.view, self.token.holon)

    def stand_in(self) -> Scope | None:
        """It has none before its first message."""
        holon_id = stand_ins.find(self.host(), self.key)
        return None if holon_id is None else Scope(self.runtime, self.runtime.view, holon_id)

    async def become_peer(self) -> None:
        """In a commit of its own, because trust reads only holons that are on disk."""

        def create(host: Step) -> None:
            is_valid = of_holon(host).get(self.token.name) == self.token
            if is_valid and stand_ins.find(host, self.key) is None:
                stand_ins.create(host, self.key, self.token.name, Charter(), may=self.permissions)

        if self.stand_in() is None:
            await self._call.decide(create)

    async def decide(self, decide: Callable[[Step, Step], T]) -> T:
        """Hands `decide` the steps of the host and of the stand-in."""

        def with_both(host: Step) -> T:
            if (holon_id := stand_ins.find(host, self.key)) is None:
                raise RpcError(ErrorCode.TASK_NOT_FOUND, "You have no tasks here.")
            return decide(host, stand_ins.step_of(host, holon_id))

        return await self._call.decide(with_both)

    @property
    def _call(self) -> Call:
        return Call(self.runtime, self.token.holon, self.token.source)


def task_of(stand_in: Scope | None, task_id: str) -> tuple[Scope, Record]:
    if stand_in is None or (record := tasks.get(stand_in, task_id)) is None:
        raise RpcError(ErrorCode.TASK_NOT_FOUND, f"You have no task {quoted(task_id)} here.")
    return stand_in, record
