"""The cards that holons chose to publish, on this node, on linked nodes, on the LAN and in the DHT."""

from functools import partial

import trio

from holon_node.core.addresses import Address, Circuit, typed_route
from holon_node.core.errors import HolonError
from holon_node.core.features import take_references
from holon_node.core.holons import all_holons
from holon_node.core.operations import Call
from holon_node.core.ports import Unreachable
from holon_node.core.reports import Report
from holon_node.core.steps import Step
from holon_node.peering.channels import Directory, Links, matches, routes, shown_here
from holon_node.peering.connections import known_cards, peers
from holon_protocol.cards import Card
from holon_protocol.charters import Charter
from holon_protocol.connections import State
from holon_protocol.skills import SkillSummary

SEARCH_S = 3.0
NODES_AT_ONCE = 32


class Candidate(Report):
    name: str
    id: str
    kind: str
    charter: Charter
    connected: bool
    online: bool  # its node answered this search, or has a current record in the DHT
    skills: tuple[SkillSummary, ...] = ()


async def candidates(call: Call, domain: str | None, at: str | None) -> list[Candidate]:
    heard = await search(call, domain, None if at is None else typed_route(at))
    scope = call.scope()
    cards = {each.id: each.card for _, each in scope.scan(known_cards.ACQUAINTANCES) if each.introducer}
    known = {peer.id: peer for peer in peers.all_peers(scope)}
    cards |= {peer.id: peer.card for peer in known.values() if peer.state is State.CONNECTED and peer.card}
    cards |= heard
    found = [
        Candidate(
            name=known[holon].name if holon in known else card.profile.name,
            id=holon,
            kind=card.profile.kind,
            charter=card.profile.charter,
            connected=holon in known and known[holon].state is State.CONNECTED,
            online=holon in heard,
            skills=card.profile.skill_summaries,
        )
        for holon, card in cards.items()
        if matches(card, domain) and not (holon in known and known[holon].state is State.BLOCKED)
    ]
    return sorted(found, key=lambda each: (not each.connected, each.name.casefold(), each.id))


async def search(call: Call, domain: str | None, at: Address | Circuit | None) -> dict[str, Card]:
    """Asks around, and remembers the cards, so that `connect` can take a name."""
    runtime = call.runtime
    links = runtime.part(Links)
    heard: dict[str, tuple[Card, tuple[str, ...]]] = {
        holon.id: (holon.card, ()) for holon in all_holons(runtime.view) if matches(holon.card, domain)
    }
    references = {holon: shown_here(runtime, card, domain)[1] for holon, (card, _) in heard.items()}
    nodes = {node: () for node, line in links.up.items() if line.link.known} | dict(
        links.network.announced() or {}
    )
    if at is not None and at.node is not None:
        nodes[at.node] = [str(at)]
        try:
            await links.reach(at.node, nodes[at.node])
        except Unreachable as error:
            raise HolonError(
                "unreachable", f"Could not reach that node. {error}.", "Check the address."
            ) from None
    elif at is not None:
        raise HolonError(
            "invalid", "That address lacks its node's id.", "Copy it whole from `holon-node status` there."
        )
    nodes.pop(runtime.node, None)
    limiter = trio.CapacityLimiter(NODES_AT_ONCE)

    async def ask(node: str) -> None:
        async with limiter:
            try:
                line = await links.reach(node, nodes[node])
            except Unreachable:
                return
            for card, shown in await line.card_lookup.ask(domain):
                references[card.holon] = shown
                heard[card.holon] = card, tuple(nodes[node]) or line.link.addresses

    async def ask_all() -> None:
        with trio.move_on_after(SEARCH_S):
            async with trio.open_nursery() as nursery:
                for node in nodes:
                    nursery.start_soon(ask, node)

    async with trio.open_nursery() as nursery:
        nursery.start_soon(ask_all)
        listed = [] if domain is None else await runtime.part(Directory).in_domain(domain)
    for record in listed:
        route = routes.route_to(call.scope(), record.seat.holon)
        if record.card is not None and not (route and route.seat and route.seat.rank > record.seat.rank):
            heard.setdefault(record.seat.holon, (record.card, record.addresses))
    heard.pop(call.holon_id, None)

    def remember(step: Step) -> None:
        for card, addresses in list(heard.values())[: known_cards.KEPT]:
            if peers.peer_or_new(step, card.holon).state is not State.CONNECTED:
                known_cards.remember(step, card, addresses)
        known_cards.trim(step)

    await call.decide(remember)
    # Each in a decision of its own, since verifying one holon's takes some milliseconds.
    for holon in [each for each in heard if references.get(each)][: known_cards.KEPT]:
        await call.decide(partial(take_references, subject=holon, shown=references[holon]))
    return {holon: card for holon, (card, _) in heard.items()}
