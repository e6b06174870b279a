"""A part's side: telling its concerns to the peers that observe it, at once and whenever they change."""

from contextlib import suppress
from dataclasses import dataclass

from holon_node.core.errors import HolonError
from holon_node.core.grants import permits
from holon_node.core.runtime import Runtime
from holon_node.core.steps import Scope
from holon_node.peering.channels import Link, direct
from holon_node.peering.connections import peers
from holon_node.upkeep.alerts import is_sending
from holon_node.upkeep.health import accounts, table
from holon_node.upkeep.health.records import Listed
from holon_protocol import devices
from holon_protocol.connections import State
from holon_protocol.devices import Asking, ObservedContent


@dataclass
class _Observer:
    asking: Asking
    link: Link | None
    told: object = None


class _Observers:
    def __init__(self, runtime: Runtime) -> None:
        self.of: dict[str, dict[str, _Observer]] = {}  # by holon and peer


def answer(scope: Scope, peer: str, asking: Asking) -> None:
    """For a peer that may observe. Its question stands until its next one, or the end of the link."""
    observers = scope.runtime.part(_Observers).of.setdefault(scope.id, {})
    observers[peer] = _Observer(asking, direct.link_to(scope, peer))
    _tell(scope, peer, observers[peer], table.of_holon(scope))


def tell_of_changes(scope: Scope, concerns: list[Listed]) -> None:
    observers = scope.runtime.part(_Observers).of.get(scope.id, {})
    for peer_id, observer in list(observers.items()):
        peer = peers.peer_or_new(scope, peer_id)
        is_allowed = peer.state is State.CONNECTED and permits(peer.allowed, "observe")
        if is_allowed and observer.link is direct.link_to(scope, peer_id):
            with suppress(HolonError):  # its key is missing
                _tell(scope, peer_id, observer, concerns)
        else:
            del observers[peer_id]


def forget(runtime: Runtime, holon_id: str, *, hang_up: bool = False) -> None:
    """A held holon may send nothing, so it can only take its last account back by ending the link."""
    for observer in runtime.part(_Observers).of.pop(holon_id, {}).values():
        if hang_up and observer.link and observer.link.node != runtime.node:
            observer.link.close()


def _tell(scope: Scope, peer: str, observer: _Observer, concerns: list[Listed]) -> None:
    account = accounts.account_for(scope, peer, concerns, is_sending(scope))
    told = {each.changed(age_s=0, heard_s=None) for each in account}  # growing older is no news
    if told != observer.told:
        observer.told = told
        health = "cannot-store" if scope.runtime.writer.failure else "ok"
        content = ObservedContent(health=health, concerns=account)
        direct.send(scope, peer, devices.OBSERVED, content, observer.asking)
