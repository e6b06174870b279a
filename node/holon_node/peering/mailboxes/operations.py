"""`mailbox use`, `mailbox off` and `mailbox show`."""

from contextlib import suppress
from typing import Literal

import trio

from holon_node.core.errors import HolonError, quoted
from holon_node.core.grants import permits
from holon_node.core.operations import Call, procedure, query
from holon_node.core.ports import Unreachable
from holon_node.core.reports import Reference, Report
from holon_node.core.setting_types import size_bytes
from holon_node.core.steps import Scope, Step
from holon_node.peering.channels import Links, outbox, routes
from holon_node.peering.connections import peers
from holon_node.peering.mailboxes import keeper_choice, parcel_contents, records, settings
from holon_node.peering.mailboxes.keeper_requests import ask_keeper
from holon_node.peering.mailboxes.keeper_side import PERMISSION
from holon_node.peering.mailboxes.recipient_side import Collection, Collector
from holon_node.peering.mailboxes.sender_side import Depositor, has_news
from holon_protocol.frames import MailOpen

ANSWER_S = 5.0


class OwnMailbox(Report):
    keeper: str
    name: str
    state: Literal["open", "opening", "out-of-reach", "failing"]
    problem: str | None


class Outgoing(Report):
    """Mail for a peer that is out of reach."""

    peer: str
    name: str
    undelivered: int
    left: int  # how many of those are in its mailbox
    state: Literal["left", "leaving", "failing"]  # `left`: this node has nothing more to do, and may stop
    problem: str | None


class KeptBox(Report):
    peer: str
    name: str
    parcels: int
    size_bytes: int
    quota_bytes: int


class Mailboxes(Report):
    own: OwnMailbox | None
    outgoing: tuple[Outgoing, ...]
    kept: tuple[KeptBox, ...]  # for other holons


@procedure("mailbox.use")
async def use(call: Call, peer: Reference) -> Mailboxes:
    """Has an always-on peer hold this holon's envelopes while it is away. The peer must allow `mailbox`."""

    def choose(step: Step) -> str:
        keeper = peers.connected_peer(step, peer)
        route = routes.route_to(step, keeper.id)
        if route is None or route.node == call.runtime.node:
            problem = f"{quoted(keeper.name)} lives on this node, so it is away whenever this holon is."
            raise HolonError("refused", problem, "Name a peer on a machine that is always on.")
        if not permits(keeper.granted, PERMISSION):
            raise HolonError(
                "refused",
                f"{quoted(keeper.name)} does not keep mail for {step.holon.name}.",
                f"Its owner can change that with `holon-node allow PEER --add {PERMISSION}`.",
            )
        keeper_choice.choose(step, keeper.id)
        return keeper.id

    before = keeper_choice.keeper_of(call.scope())
    if before not in (None, await call.decide(choose)):
        await _close(call, before)
    with trio.move_on_after(ANSWER_S):
        while (own := _own(call.scope())) and own.state == "opening":
            await call.runtime.signals.wait(Collection)
    return report(call.scope())


@procedure("mailbox.off")
async def off(call: Call) -> Mailboxes:
    """Stops using a mailbox. Nothing is lost: the senders of what lies in it still have that."""
    before = keeper_choice.keeper_of(call.scope())
    await call.decide(lambda step: keeper_choice.choose(step, None))
    await _close(call, before)
    return report(call.scope())


async def _close(call: Call, keeper: str | None) -> None:
    route = None if keeper is None else routes.route_to(call.scope(), keeper)
    if route and (line := call.runtime.part(Links).up.get(route.node)):
        with trio.move_on_after(ANSWER_S), suppress(Unreachable):
            await ask_keeper(
                call.runtime,
                line.link,
                lambda query: MailOpen(query=query, box=call.holon_id, keeper=route.peer, close=True),
            )


@query("mailbox.show")
def show(scope: Scope) -> Mailboxes:
    """This holon's mailbox, what it has left in others, and those that it keeps."""
    return report(scope)


def report(scope: Scope) -> Mailboxes:
    quota_bytes = size_bytes(settings.KEEPER.of(scope).quota)
    kept = []
    for holon in [key.decode() for key, box in scope.view.scan(records.BOXES) if box.keeper == scope.id]:
        sizes = [each.size_bytes for each in records.labels(scope.view, holon).values()]
        name = peers.name_of(scope, holon)
        kept.append(
            KeptBox(peer=holon, name=name, parcels=len(sizes), size_bytes=sum(sizes), quota_bytes=quota_bytes)
        )
    outgoing = (_outgoing(scope, route) for _, route in list(scope.scan(routes.ROUTES)))
    return Mailboxes(own=_own(scope), outgoing=tuple(filter(None, outgoing)), kept=tuple(kept))


def _own(scope: Scope) -> OwnMailbox | None:
    keeper = keeper_choice.keeper_of(scope)
    if keeper is None or (route := routes.route_to(scope, keeper)) is None:
        return None
    own = scope.runtime.part(Collector).collections.get(scope.id)
    own = own if own and own.keeper == keeper else Collection(keeper)
    line = scope.runtime.part(Links).up.get(route.node)
    is_open = line is not None and own.opened is not None and own.opened[0] is line.link
    return OwnMailbox(
        keeper=keeper,
        name=peers.name_of(scope, keeper),
        state="out-of-reach"
        if line is None
        else "open"
        if is_open
        else "failing"
        if own.problem
        else "opening",
        problem=own.problem if line else None,
    )


def _outgoing(scope: Scope, route: routes.Route) -> Outgoing | None:
    if route.node in scope.runtime.part(Links).up or not parcel_contents.has_mail(scope, route.peer):
        return None
    deposit = scope.runtime.part(Depositor).open.get((scope.id, route.peer))
    left_n, problem = (deposit.left_n, deposit.problem) if deposit else (None, None)
    named, usable = parcel_contents.named_drop(scope, route.peer), parcel_contents.drop_for(scope, route.peer)
    if (named is None and (usable is None or problem)) or (named and named.node == scope.runtime.node):
        return None
    channel = outbox.sending(scope, route.peer)
    left = max(0, (left_n or 0) - channel.acknowledged_n)
    done = left_n is not None and not has_news(scope, route.peer, left_n)
    why = "its mailbox is on a node that this one is not allowed to contact" if usable is None else problem
    return Outgoing(
        peer=route.peer,
        name=peers.name_of(scope, route.peer),
        undelivered=channel.undelivered,
        left=left,
        state="failing" if why else "left" if done else "leaving",
        problem=None if why is None else str(why),
    )
