"""Asks a node for the cards that its holons publish, and answers the same question."""

from dataclasses import dataclass, field

import trio

from holon_node.core.features import references_for
from holon_node.core.holons import all_holons
from holon_node.core.hooks import Audience
from holon_node.core.runtime import Runtime
from holon_node.core.steps import Scope
from holon_node.peering.channels.link import Link
from holon_protocol.cards import Card, open_card
from holon_protocol.errors import Invalid
from holon_protocol.frames import Find, Found

CARDS = 32  # in one node's answer
QUESTIONS_PER_SECOND = 10


def matches(card: Card, domain: str | None) -> bool:
    profile = card.profile
    domains = (None, *profile.charter.domains, *(each.domain for each in profile.skill_summaries))
    return profile.published and domain in domains


Shown = tuple[Card, tuple[bytes, ...] | None]  # with its holon's references


def shown_here(runtime: Runtime, card: Card, domain: str | None) -> Shown:
    return card, references_for(Scope(runtime, runtime.view, card.holon), Audience(None, domain))


@dataclass
class _Question:
    domain: str | None
    cards: list[Shown] = field(default_factory=list)
    answered: trio.Event = field(default_factory=trio.Event)


class CardLookup:
    def __init__(self, runtime: Runtime, link: Link) -> None:
        self._runtime = runtime
        self._link = link
        self._questions: dict[int, _Question] = {}
        self._asked = 0

    async def ask(self, domain: str | None) -> list[Shown]:
        self._asked = number = self._asked + 1
        question = self._questions[number] = _Question(domain)
        try:
            self._link.post(Find(query=number, domain=domain))
            await question.answered.wait()
            return question.cards
        finally:
            del self._questions[number]

    async def answer(self, find: Find) -> None:
        cards = [
            h.card for h in all_holons(self._runtime.view) if not h.hold and matches(h.card, find.domain)
        ]
        for card in cards[:CARDS]:
            _, references = shown_here(self._runtime, card, find.domain)
            self._link.post(Found(query=find.query, card=card.signed, references=references))
        self._link.post(Found(query=find.query))
        await trio.sleep(1 / QUESTIONS_PER_SECOND)

    def hear(self, found: Found) -> None:
        question = self._questions.get(found.query)
        if question is None:
            return
        if found.card is None or len(question.cards) >= CARDS:
            question.answered.set()
            return
        try:
            card = open_card(found.card)
        except Invalid as error:
            self._link.refuse(error)
            return
        if card.seat.node == self._link.node and matches(card, question.domain):
            question.cards.append((card, found.references))
