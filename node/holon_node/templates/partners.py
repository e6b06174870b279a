"""The `[partners]` table: whom a holon works with, by domain, and what each may do here."""

from collections.abc import Iterator
from typing import Annotated

from pydantic import ConfigDict, Field

from holon_node.connections import peers
from holon_node.core.config import Section, Settings
from holon_node.core.findings import Finding
from holon_node.core.grants import Permissions
from holon_node.core.holons import all_holons
from holon_node.core.reports import TypedDomain
from holon_node.core.runtime import Runtime
from holon_node.core.steps import Scope
from holon_protocol.connections import State
from holon_protocol.values import Text


class Partner(Settings):
    why: Annotated[Text, Field(max_length=200)] = ""
    allow: Permissions = ()
    needed: bool = False


class Partners(Settings):
    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[TypedDomain, Partner] = Field(init=False)


SECTION = Section("partners", Partners)


def partners_of(scope: Scope) -> dict[str, Partner]:
    return SECTION.of(scope).__pydantic_extra__


def check_partners(runtime: Runtime) -> Iterator[Finding]:
    for holon in all_holons(runtime.view):
        scope = Scope(runtime, runtime.view, holon.id)
        for domain, partner in partners_of(scope).items():
            yield from _findings(scope, domain, partner)


def _findings(scope: Scope, domain: str, partner: Partner) -> Iterator[Finding]:
    name, why = scope.holon.name, f" ({partner.why})" if partner.why else ""
    connected = (each for each in peers.all_peers(scope) if each.state is State.CONNECTED)
    found = [each for each in connected if each.card and domain in each.card.profile.charter.domains]
    if not found and partner.needed:
        fix = "Make one with `holon-node new`, and connect it with `invite` and `join`."
        yield Finding(level="problem", text=f"{name} needs a partner in {domain}{why}.", fix=fix)
    elif not found:
        yield Finding(level="ok", text=f"{name} does without a partner in {domain}{why}.")
