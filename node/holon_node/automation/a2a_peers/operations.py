"""`a2a add`, `list`, `refresh` and `remove`. Only the owner may name an address for the node to contact."""

import importlib
from collections.abc import Sequence
from functools import partial
from typing import Annotated

import trio
from pydantic import Field

from holon_node.automation.a2a_peers import events
from holon_node.automation.a2a_peers.records import AGENTS, Agent, Choices
from holon_node.core import history
from holon_node.core.errors import HolonError, quoted
from holon_node.core.operations import Call, command, procedure, query
from holon_node.core.reports import Reference, Report, TypedDomain, TypedName
from holon_node.core.setting_types import SecretName
from holon_node.core.steps import Entry, Scope, Step
from holon_node.peering.connections import operations as connections
from holon_node.peering.connections import peers
from holon_node.upkeep.stand_ins import lifecycle as stand_ins
from holon_node.work.tasks import skills
from holon_protocol.connections import State
from holon_protocol.skills import Skill
from holon_protocol.values import Text

Address = Annotated[Text, Field(min_length=1, max_length=2000)]


class OutsideAgent(Report):
    name: str
    id: str  # as a peer
    address: str
    connected: bool
    purpose: str
    domains: tuple[str, ...]
    streaming: bool
    secret: str | None  # its name
    also: tuple[str, ...]
    problem: str | None  # why the latest request to it failed


async def load_client() -> None:
    """On a thread, because httpx takes a while to import."""
    await trio.to_thread.run_sync(importlib.import_module, f"{__package__}.task_relay")


@procedure("a2a.add")
async def add(
    call: Call,
    address: Address,
    *,
    name: TypedName | None = None,
    secret: SecretName | None = None,
    domains: Annotated[Sequence[TypedDomain], Field(max_length=16)] = (),
    also: Annotated[Sequence[Address], Field(max_length=8)] = (),
) -> OutsideAgent:
    """Makes the A2A agent at that URL a peer that takes tasks. For a known URL, it replaces the options.

    `secret` names the secret that it wants as a login, and `domains` adds to those of its skills.
    `also` are other origins that its card, its redirects and its files may lead to.
    """
    await load_client()
    from holon_node.automation.a2a_peers import http

    choices = Choices(
        address=http.typed_address(address),
        name=name,
        secret=secret,
        domains=tuple(domains),
        also=tuple(http.origin_of(http.typed_address(each)) for each in also),
    )
    return await call.decide(partial(_install, await _read_card(call, choices)))


@procedure("a2a.refresh")
async def refresh(call: Call, peer: Reference) -> OutsideAgent:
    """Reads an agent's card again, and takes over its charter and skills."""
    choices = _find(call.scope(), peer).choices
    agent = await _read_card(call, choices)

    def install(step: Step) -> OutsideAgent:
        if _find(step, peer).choices != choices:
            raise HolonError("refused", "The agent's options were changed meanwhile.", "Try again.")
        return _install(agent.changed(choices=choices.changed(name=None)), step)

    return await call.decide(install)


@command("a2a.remove")
def remove(step: Step, peer: Reference) -> OutsideAgent:
    """Disconnects an agent, and ends its open tasks. If it is added again, it has its old reputation."""
    agent = _find(step, peer)
    removed = _report(step, agent)
    stand_ins.remove(step, agent.choices.key, "the agent was removed")
    step.put(AGENTS, agent.choices.key.encode(), None)
    history.record(step, Entry(events.REMOVED, {"peer": removed.id, "name": removed.name}, (events.STREAM,)))
    return removed.model_copy(update={"connected": False})


@query("a2a.list")
def list_agents(scope: Scope) -> list[OutsideAgent]:
    """The A2A agents that were added as peers."""
    return reports(scope)


def reports(scope: Scope) -> list[OutsideAgent]:
    found = (
        _report(scope, agent) for key, agent in scope.scan(AGENTS) if stand_ins.find(scope, key.decode())
    )
    return sorted(found, key=lambda each: each.name.casefold())


def add_again_after_move(step: Step, entry: Entry) -> None:
    """Stand-ins do not move, so each agent gets a new one."""
    for key, agent in list(step.scan(AGENTS)):
        if stand_ins.find(step, key.decode()) is None:
            try:
                step.transaction.attempt(_install, agent, step)
            except HolonError:  # this node is full, and that must not undo the move
                step.put(AGENTS, key, None)


async def _read_card(call: Call, choices: Choices) -> Agent:
    await load_client()
    from holon_node.automation.a2a_peers import cards

    return await cards.read(call.runtime, call.holon_id, choices)


def _install(agent: Agent, host: Step) -> OutsideAgent:
    key, chosen = agent.choices.key, agent.choices.name
    known = peers.get_peer(host, stand_ins.find(host, key) or "-")
    # A known agent keeps its label, so that no card can slip into another peer's place.
    name = chosen or (known.name if known else agent.name)
    for other in peers.matching(host, name):
        if other.state is State.CONNECTED and (known is None or (chosen and other.id != known.id)):
            problem = f"{host.holon.name} already has a peer called {quoted(name)}."
            raise HolonError("refused", problem, "Choose another name with --name.")
    made = stand_ins.create(host, key, name, agent.charter, takes=("task",))
    if peers.name_of(host, made.id) != name:
        connections.rename.within(host, {"peer": made.id, "name": name})
    _publish_skills(made, agent)
    agent = agent.changed(name=name)
    host.put(AGENTS, key.encode(), agent)
    made.put(AGENTS, b"", agent)
    made.put(peers.SILENT, b"", None)
    data = {
        "peer": made.id,
        "name": name,
        **agent.choices.model_dump(mode="json", exclude={"name", "domains"}),
    }
    history.record(host, Entry(events.ADDED, data, (events.STREAM,)))
    return _report(host, agent)


def _publish_skills(made: Step, agent: Agent) -> None:
    wanted = [Skill(domain=each.domain, description=each.description) for each in agent.skills]
    made.if_possible(skills.publish_for_groups, wanted)  # with no room on the card, the domains must do


def _find(scope: Scope, reference: str) -> Agent:
    peer = peers.find_peer(scope, reference)
    for key, agent in scope.scan(AGENTS):
        if stand_ins.find(scope, key.decode()) == peer.id:
            return agent
    raise HolonError(
        "unknown", f"{quoted(peer.name)} is no A2A agent here.", "`holon-node a2a list` lists them."
    )


def _report(scope: Scope, agent: Agent) -> OutsideAgent:
    holon_id = stand_ins.find(scope, agent.choices.key)
    assert holon_id is not None
    peer = peers.peer_or_new(scope, holon_id)
    return OutsideAgent(
        name=peer.name,
        id=peer.id,
        address=agent.choices.address,
        connected=peer.state is State.CONNECTED,
        purpose=agent.charter.purpose,
        domains=agent.charter.domains,
        streaming=agent.streaming,
        secret=agent.choices.secret,
        also=agent.choices.also,
        problem=peers.why_silent(scope, peer),
    )
