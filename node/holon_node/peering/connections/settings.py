"""The `[connections]` table: who is let in without asking the owner."""

from typing import Annotated, Literal

from pydantic import BeforeValidator

from holon_node.core.config import Section, Settings, WrittenDuration
from holon_node.core.grants import Permissions
from holon_node.core.reports import TypedDomain, clean_lower
from holon_protocol.cards import Card

Ruling = Literal["ask", "accept", "decline"]


class Policy(Settings):
    strangers: Annotated[Ruling, BeforeValidator(clean_lower)] = "ask"
    introduced: Annotated[Ruling, BeforeValidator(clean_lower)] = "ask"
    domains: tuple[TypedDomain, ...] = ()  # if any, `accept` is only for charters that name one of them
    allow: Permissions = ("message",)
    ticket_expires: WrittenDuration = "24h"

    def rule(self, card: Card, *, introduced: bool) -> Ruling:
        ruling = self.introduced if introduced else self.strangers
        if ruling == "accept" and self.domains and not set(self.domains) & set(card.profile.charter.domains):
            return "ask"
        return ruling


POLICY = Section("connections", Policy)
