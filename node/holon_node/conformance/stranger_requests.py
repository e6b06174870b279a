"""Requests from strangers. One with a false ticket is always answered and stores nothing (CONN-ANSWER).

Whether it is answered thus shows whether its seat and card were found valid.
"""

from typing import Any

from holon_node.conformance.frame_monitor import Heard
from holon_node.conformance.links import Link, Said
from holon_node.conformance.personas import Draft, Persona
from holon_node.conformance.results import RuleBroken
from holon_node.conformance.tester import ALLOWING, Tester
from holon_protocol.connections import ANSWER, REQUEST


def request(tester: Tester, by: Persona, round: int = 1, **content: Any) -> Draft:
    content = {"card": by.card(), "secret": tester.random(16), **content}
    return tester.unnumbered(REQUEST, {"round": round}, content, by=by)


async def answer(tester: Tester, by: Persona, *said: Said, link: Link | None = None) -> Heard:
    link = link or tester.link
    start = len(link.heard)
    await tester.links.say(link, *said)

    def found() -> Heard | None:
        return next((each for each in link.heard[start:] if each.kind == ANSWER and each.to == by.id), None)

    return await tester.links.until(found, ANSWER, link)


async def answers(tester: Tester, what: str, by: Persona | None = None, **content: Any) -> Heard:
    """Sends a `request` with that content, by default from a new stranger."""
    by = by or tester.stranger()
    draft = request(tester, by, **content)
    tester.trying(what, draft)
    return await answer(tester, by, draft)


async def answers_us(tester: Tester, what: str, **content: Any) -> Heard:
    """A request from the tester's own holon, by default with its present round and usual permissions."""
    return await answers(tester, what, tester.me, **{"round": tester.round, "allowed": ALLOWING, **content})


async def flush(tester: Tester, link: Link, *said: Said) -> None:
    """Sends these, and returns once a request that was sent behind them has been answered."""
    control = tester.stranger(node=link.local.node)
    await answer(tester, control, *said, request(tester, control), link=link)


async def ignores(
    tester: Tester,
    what: str,
    by: Persona,
    draft: Draft | None = None,
    link: Link | None = None,
    **content: Any,
) -> None:
    """Sends the draft, or else a `request` with that content.

    The proof is that two later exchanges end, with nothing for `by` on any link.
    """
    draft = draft or request(tester, by, **content)
    tester.trying(what, draft)
    start = len(tester.links.heard)

    async def attempt() -> None:
        await flush(tester, link or tester.link, draft)
        await tester.resumed()

    await tester.provoke(attempt)
    nothing_for(tester, by, start)


def nothing_for(tester: Tester, by: Persona, start: int) -> None:
    for heard in tester.links.heard[start:]:
        if heard.to.startswith(by.id[:56]):
            raise RuleBroken(f"{heard}, so it was not dropped")
