"""The `[partners]` table: whom a holon works with, by domain, and what each may do here."""

from collections.abc import Iterable, Iterator
from typing import Annotated, Self

from pydantic import ConfigDict, Field, model_validator

from holon_node.core.config import Section, Settings
from holon_node.core.grants import Permissions, permits
from holon_node.core.holons import all_holons
from holon_node.core.hooks import Finding
from holon_node.core.reports import TypedDomain
from holon_node.core.runtime import Runtime
from holon_node.core.steps import Scope
from holon_node.peering.connections import peers
from holon_protocol.connections import State
from holon_protocol.tickets import domains_of
from holon_protocol.values import Text


class Partner(Settings):
    why: Annotated[Text, Field(max_length=200)] = ""
    allow: Permissions = ()  # what it may do here
    expects: Permissions = ()  # what this holon must be allowed there
    needed: bool = False


class Partners(Settings):
    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[TypedDomain, Partner] = Field(init=False)

    @model_validator(mode="after")
    def _fit_on_a_ticket(self) -> Self:
        if len(self.__pydantic_extra__) > 32:
            raise ValueError("a holon may name 32 domains of partners")
        return self


SECTION = Section("partners", Partners)


def partners_of(scope: Scope) -> dict[str, Partner]:
    return SECTION.of(scope).__pydantic_extra__


def check_partners(runtime: Runtime) -> Iterator[Finding]:
    for holon in all_holons(runtime.view):
        scope = Scope(runtime, runtime.view, holon.id)
        absent: list[str] = []
        for domain, partner in partners_of(scope).items():
            yield from _findings(scope, domain, partner, absent)
        if absent:
            yield Finding(level="ok", text=f"{holon.name} does without partners in {', '.join(absent)}.")


def _findings(scope: Scope, domain: str, partner: Partner, absent: list[str]) -> Iterator[Finding]:
    name, why = scope.holon.name, f" ({partner.why})" if partner.why else ""
    connected = (each for each in peers.all_peers(scope) if each.state is State.CONNECTED)
    found = [each for each in connected if each.card and domain in domains_of(each.card.profile)]
    here = (each for each in all_holons(scope.view) if domain in domains_of(each.card.profile))
    if not found and (near := next((each for each in here if each.id != scope.id), None)):
        text = f"{name} is not connected with {near.name}, its partner in {domain}{why}."
        yield Finding(level="problem" if partner.needed else "warning", text=text, fix=_CONNECT)
    elif not found and partner.needed:
        fix = "Make one with `holon-node new`, or run `holon-node parts invite` on its machine."
        yield Finding(level="problem", text=f"{name} needs a partner in {domain}{why}.", fix=fix)
    elif not found and why:
        absent.append(domain + why)
    for peer in found:
        if lacking := _lacking(peer.allowed, partner.allow):
            fix = f"If that is not on purpose, run `holon-node allow PEER --add {lacking}`, as {name}."
            yield Finding(level="warning", text=f"{name} does not allow {peer.name} {lacking}.", fix=fix)
        if lacking := _lacking(peer.granted, partner.expects):
            fix = f"On its machine, run `holon-node allow PEER --add {lacking}`, as {peer.name}."
            yield Finding(level="problem", text=f"{peer.name} does not allow {name} {lacking}{why}.", fix=fix)


_CONNECT = "Run `holon-node parts connect`."


def _lacking(granted: tuple[str, ...], wanted: Iterable[str]) -> str:
    return ",".join(each for each in wanted if not permits(granted, *each.split(":", 1)))
