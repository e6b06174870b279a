"""Requests from strangers. One with a false ticket is always answered and stores nothing (CONN-ANSWER).

Whether it is answered thus shows whether its seat and card were found valid.
"""

from typing import Any

from holon_node.conformance.findings import Broken
from holon_node.conformance.frame_monitor import Heard
from holon_node.conformance.links import Link, Said
from holon_node.conformance.personas import Draft, Persona
from holon_node.conformance.visits import Visit
from holon_protocol.connections import ANSWER, REQUEST


def stranger(visit: Visit, **seat: Any) -> Persona:
    return Persona(visit.random, **{"node": visit.here.node, **seat})


def request(visit: Visit, by: Persona, round: int = 1, **content: Any) -> Draft:
    content = {"card": by.card(), "secret": visit.random(16), **content}
    return visit.unnumbered(REQUEST, {"round": round}, content, by=by)


async def answer(visit: Visit, by: Persona, *said: Said, link: Link | None = None) -> Heard:
    link = link or visit.link
    start = len(link.heard)
    await visit.links.say(link, *said)

    def found() -> Heard | None:
        return next((each for each in link.heard[start:] if each.kind == ANSWER and each.to == by.id), None)

    return await visit.links.until(found, ANSWER, link)


async def answers(visit: Visit, what: str, by: Persona, draft: Draft | None = None) -> Heard:
    draft = draft or request(visit, by)
    visit.trying(what, draft)
    return await answer(visit, by, draft)


async def flush(visit: Visit, link: Link, *said: Said) -> None:
    """Sends these, and returns once a request that was sent behind them has been answered."""
    control = stranger(visit, node=link.place.node)
    await answer(visit, control, *said, request(visit, control), link=link)


async def ignores(
    visit: Visit, what: str, by: Persona, draft: Draft | None = None, link: Link | None = None
) -> None:
    """The proof is that two later exchanges end, with nothing for `by` on any link."""
    draft = draft or request(visit, by)
    visit.trying(what, draft)
    start = len(visit.links.heard)

    async def attempt() -> None:
        await flush(visit, link or visit.link, draft)
        await visit.resumed()

    await visit.provoke(attempt)
    nothing_for(visit, by, start)


def nothing_for(visit: Visit, by: Persona, start: int) -> None:
    for heard in visit.links.heard[start:]:
        if heard.to.startswith(by.id[:56]):
            raise Broken(f"{heard}, so it was not dropped")
