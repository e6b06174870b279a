"""The `[partners]` table: whom a holon works with, by domain, and what each may do here.

A *part* of a machine is a holon that has this table, or a person's. The `parts` operations connect all of
them at once, each with the permissions that its table declares.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Annotated, Self

import trio
from pydantic import ConfigDict, Field, model_validator

from holon_node.core.concerns import Concern
from holon_node.core.config import Section, Settings
from holon_node.core.durations import duration_ms
from holon_node.core.errors import HolonError
from holon_node.core.grants import Permissions, permits
from holon_node.core.holons import Holon, all_holons
from holon_node.core.hooks import Finding
from holon_node.core.operations import Call, procedure
from holon_node.core.ports import Unreachable
from holon_node.core.reports import Duration, Reference, Report, TypedDomain, as_time
from holon_node.core.runtime import Runtime
from holon_node.core.steps import Scope, Step
from holon_node.core.transaction import Transaction
from holon_node.core.typed import tickets as pasted
from holon_node.peering.channels import Links
from holon_node.peering.connections import outgoing, peers, tickets
from holon_protocol.connections import SECRET_BYTES, State
from holon_protocol.identity import id_of, key_of
from holon_protocol.tickets import (
    ANYONE,
    PARTS,
    PEOPLE,
    MachineTicket,
    Part,
    Ticket,
    allowed_by,
    domains_of,
    read_machine_ticket,
    write_machine_ticket,
)
from holon_protocol.values import Text

Tickets = Annotated[Sequence[str], Field(max_length=16)]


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


def _partners_of(scope: Scope) -> dict[str, Partner]:
    return SECTION.of(scope).__pydantic_extra__


def check_partners(runtime: Runtime) -> Iterator[Finding]:
    for holon in all_holons(runtime.view):
        scope = Scope(runtime, runtime.view, holon.id)
        absent = [
            f"{domain} ({partner.why})"
            for domain, partner in _partners_of(scope).items()
            if partner.why and not (partner.needed or _connected_in(scope, domain) or _near(scope, domain))
        ]
        if absent:
            yield Finding(level="ok", text=f"{holon.name} has no optional partner in {', '.join(absent)}.")


def _connected_in(scope: Scope, domain: str) -> list[peers.PeerRecord]:
    connected = (each for each in peers.all_peers(scope) if each.state is State.CONNECTED)
    return [each for each in connected if each.card and domain in domains_of(each.card.profile)]


def _near(scope: Scope, domain: str) -> Holon | None:
    others = (each for each in all_holons(scope.view) if each.is_listed and each.id != scope.id)
    return next((each for each in others if domain in domains_of(each.card.profile)), None)


def missing_partners(scope: Scope) -> Iterator[Concern]:
    name = scope.holon.name
    for domain, partner in _partners_of(scope).items():
        why, found = f" ({partner.why})" if partner.why else "", _connected_in(scope, domain)
        if not found and (near := _near(scope, domain)):
            text = f"it is not connected with {near.name}, its partner in {domain}{why}."
            yield Concern(f"partner:{domain}", "problem" if partner.needed else "notice", text, _CONNECT)
        elif not found and partner.needed:
            fix = "Make one with `holon-node new`, or run `holon-node parts invite` on its machine."
            yield Concern(f"partner:{domain}", "problem", f"it needs a partner in {domain}{why}.", fix)
        for peer in found:
            about = f"{peers.short_id(peer.id)}:{domain}"
            if lacking := _lacking(peer.allowed, partner.allow):
                fix = f"If that is not on purpose, run `holon-node allow PEER --add {lacking}`, as {name}."
                yield Concern(f"allows:{about}", "notice", f"it does not allow {peer.name} {lacking}.", fix)
            if lacking := _lacking(peer.granted, partner.expects):
                fix = f"On its machine, run `holon-node allow PEER --add {lacking}`, as {peer.name}."
                text = f"{peer.name} does not allow {name} {lacking}{why}."
                yield Concern(f"expects:{about}", "problem", text, fix)


_CONNECT = "Run `holon-node parts connect`."


def _lacking(granted: tuple[str, ...], wanted: Iterable[str]) -> str:
    return ",".join(each for each in wanted if not permits(granted, *each.split(":", 1)))


class Offer(Report):
    holon: str
    domain: str  # `people` is any person's holon, and `*` any holon
    allowed: tuple[str, ...]


class MachineInvitation(Report):
    ticket: str
    offers: tuple[Offer, ...]
    machines: int
    expires: datetime


class Pairing(Report):
    holon: str
    partner: str
    allowed: tuple[str, ...]  # what the partner may do at the holon
    connected: bool
    problem: str | None = None


@dataclass(frozen=True)
class _Local:
    part: Part
    gives: dict[str, tuple[str, ...]]  # by domain

    @property
    def id(self) -> str:
        return id_of(self.part.key)


@dataclass(frozen=True)
class _Pair:
    local: _Local
    other: Part
    ticket: MachineTicket | None  # None for a part of this machine


def _parts_here(runtime: Runtime) -> list[_Local]:
    """A holon takes part if it has `[partners]`, or is a person's."""
    found = []
    for holon in all_holons(runtime.view):
        domains = domains_of(holon.card.profile)
        partners = _partners_of(Scope(runtime, runtime.view, holon.id))
        gives = {domain: tuple(each.allow) for domain, each in partners.items()}
        if PEOPLE in domains and not partners:
            gives = {ANYONE: ("message",)}
        if gives and holon.hold is None:
            part = Part(key=key_of(holon.id), name=holon.name, domains=domains, partners=tuple(partners))
            found.append(_Local(part, gives))
    if not found:
        fix = "Make a part with `holon-node new NAME --from TEMPLATE`, or yourself with `new NAME --human`."
        raise HolonError("refused", "No holon here names any [partners].", fix)
    return found


@procedure("parts.offers", on_node=True)
async def offers(call: Call) -> list[Offer]:
    """What a machine's ticket would let the holons of each domain do here."""
    return _offers(_parts_here(call.runtime))


def _offers(parts: Iterable[_Local]) -> list[Offer]:
    return [
        Offer(holon=each.part.name, domain=domain, allowed=allowed)
        for each in parts
        for domain, allowed in each.gives.items()
    ]


@procedure("parts.invite", on_node=True)
async def invite(
    call: Call,
    *,
    machines: Annotated[int, Field(ge=1, le=64)] = 4,
    expires: Duration = "1h",
    at: Reference | None = None,
) -> MachineInvitation:
    """Makes one ticket for all the parts here, which each of up to `machines` other machines can use."""
    runtime, parts, lifetime_ms = call.runtime, _parts_here(call.runtime), duration_ms(expires)
    if len(parts) > PARTS:
        fix = "Connect them one by one, with `holon-node invite`."
        raise HolonError("refused", f"A ticket holds {PARTS} parts, and this machine has {len(parts)}.", fix)
    ticket = MachineTicket(
        node=runtime.node,
        addresses=tickets.addresses_for(runtime, at),
        secret=await _issue(call, parts, machines, lifetime_ms),
        parts=tuple(each.part for each in parts),
    )
    return MachineInvitation(
        ticket=write_machine_ticket(ticket),
        offers=tuple(_offers(parts)),
        machines=machines,
        expires=as_time(runtime.clock.time_ms() + lifetime_ms),
    )


async def _issue(call: Call, parts: Iterable[_Local], machines: int, lifetime_ms: int) -> bytes:
    secret = call.runtime.random(SECRET_BYTES)

    def decide(transaction: Transaction) -> None:
        for each in parts:
            step = Step(call.runtime, transaction, each.id, call.source)
            tickets.issue(step, secret, lifetime_ms, by_domain=each.gives, machines=machines)

    await call.runtime.writer.decide(decide)
    return secret


def _pairs(runtime: Runtime, typed: Sequence[str]) -> list[_Pair]:
    """Each pair in which one names a domain of the other. Those on this machine come both ways round."""
    here = _parts_here(runtime)
    others: dict[bytes, tuple[Part, MachineTicket | None]] = {
        each.part.key: (each.part, None) for each in here
    }
    for text in typed:
        fix = "Copy it again, whole, from `holon-node parts invite`."
        ticket = pasted.read_pasted(text, pasted.MACHINE, read_machine_ticket, "a machine's ticket", fix)
        if ticket.node != runtime.node:
            others |= {each.key: (each, ticket) for each in ticket.parts}
    return [
        _Pair(local, other, ticket)
        for local in here
        for other, ticket in others.values()
        if other.key != local.part.key
        and ({*local.part.partners} & {*other.domains} or {*other.partners} & {*local.part.domains})
    ]


def _report(runtime: Runtime, pair: _Pair, problem: str | None = None) -> Pairing:
    """A connected peer keeps the permissions that it has."""
    peer = peers.peer_or_new(Scope(runtime, runtime.view, pair.local.id), id_of(pair.other.key))
    had = peer.allowed if peer.state is State.CONNECTED else ()
    allowed = tuple(dict.fromkeys((*had, *allowed_by(pair.local.gives, pair.other.domains))))
    return Pairing(
        holon=pair.local.part.name,
        partner=pair.other.name,
        allowed=allowed,
        connected=peer.state is State.CONNECTED and allowed == had,
        problem=problem,
    )


@procedure("parts.plan", on_node=True)
async def plan(call: Call, tickets: Tickets = ()) -> list[Pairing]:
    """Whom `parts.connect` would connect, and what each would be allowed here. It changes nothing."""
    return [_report(call.runtime, each) for each in _pairs(call.runtime, tickets)]


async def _dial(runtime: Runtime, ticket: MachineTicket) -> None:
    """Dials a machine once, so that its pairs share one link. Each pair reports its own failure."""
    with suppress(Unreachable):
        await runtime.part(Links).reach(ticket.node, ticket.addresses)


@procedure("parts.connect", on_node=True)
async def connect(call: Call, tickets: Tickets = ()) -> list[Pairing]:
    """Connects the parts of this machine with each other, and with those on the tickets. Safe to repeat."""
    runtime, pairs = call.runtime, _pairs(call.runtime, tickets)
    lacking = [each for each in pairs if each.ticket is None and not _report(runtime, each).connected]
    inviting = {each.id: each for each in _parts_here(runtime) if any(p.other == each.part for p in lacking)}
    secret = await _issue(call, inviting.values(), 1, 60_000)
    own = MachineTicket.model_construct(node=runtime.node, addresses=(), secret=secret)
    problems: dict[tuple[bytes, bytes], str] = {}

    async def join(pair: _Pair) -> None:
        given = pair.ticket or own
        ticket = Ticket(key=pair.other.key, node=given.node, addresses=given.addresses, secret=given.secret)
        try:
            allowed = _report(runtime, pair).allowed
            await outgoing.with_ticket(Call(runtime, pair.local.id, call.source), ticket, allowed)
        except HolonError as error:
            problems[pair.local.part.key, pair.other.key] = str(error).replace(
                "node invite", "node parts invite"
            )

    for pair in lacking:
        if not _report(runtime, pair).connected:  # the other way round may have seen to it
            await join(pair)
    async with trio.open_nursery() as nursery:
        for ticket in {each.ticket.node: each.ticket for each in pairs if each.ticket}.values():
            nursery.start_soon(_dial, runtime, ticket)
    async with trio.open_nursery() as nursery:
        for pair in pairs:
            if pair.ticket is not None:
                nursery.start_soon(partial(join, pair))
    return [_report(runtime, each, problems.get((each.local.part.key, each.other.key))) for each in pairs]
