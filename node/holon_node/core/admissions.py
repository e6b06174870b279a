"""Lets a feature above have a say in whom a holon deals with, and on what terms."""

from dataclasses import dataclass
from typing import Literal

from holon_node.core.steps import Scope
from holon_protocol.values import Trusted


class Proposal(Trusted, frozen=True):
    """A connection that a peer seeks, or a task that we are about to offer, consider or accept."""

    what: Literal["connection", "offering", "working"]
    peer: str
    task: str | None = None
    domain: str | None = None
    price: int = 0
    stake: int = 0


@dataclass(frozen=True, slots=True)
class Objection:
    reason: str
    to_peer: str  # it keeps our score and our witnesses to ourselves
    to_owner: str


def objection_to(scope: Scope, proposal: Proposal) -> Objection | None:
    for check in scope.runtime.features.admissions:
        if (objection := check(scope, proposal)) is not None:
            return objection
    return None
