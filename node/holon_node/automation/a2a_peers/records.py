"""What is kept about each agent, and about each task that was passed on to one."""

import hashlib
from typing import Literal

from holon_node.core.steps import Scope, Step
from holon_node.core.tables import table_of
from holon_node.work.tasks import records as tasks
from holon_protocol.charters import Charter
from holon_protocol.values import Items, Value

RELAY = "a2a.relay"  # the job
ACCEPT = "a2a.accept"  # the timer


class Choices(Value):
    """What the owner said. A card can change none of it."""

    address: str
    name: str | None = None
    secret: str | None = None  # the name of one of the host's secrets
    domains: Items[str] = ()
    also: Items[str] = ()  # origins, besides that of the address

    @property
    def key(self) -> str:
        """Of its stand-in. An agent is known by its address, since it has no keys."""
        return f"a2a:{hashlib.sha256(self.address.encode()).hexdigest()[:32]}"


class Login(Value):
    """Where a request carries the secret."""

    place: Literal["bearer", "basic", "header", "query", "cookie"] = "bearer"
    name: str = ""


class AgentSkill(Value):
    id: str
    domain: str
    description: str


class Agent(Value):
    """The owner's choices, and what the card said when it was last read."""

    choices: Choices
    name: str
    charter: Charter
    skills: Items[AgentSkill]
    url: str
    binding: Literal["JSONRPC", "HTTP+JSON"]
    tenant: str
    streaming: bool
    takes_data: bool
    login: Login


class Relayed(Value):
    """How far a task has got at the agent."""

    task_id: str = ""  # the agent's
    context_id: str = ""
    # The id of a message that may have reached the agent. It is stored before the first byte is sent, and
    # cleared by the answer, so no crash can make us send a message twice.
    unconfirmed: str = ""
    sent_through: int = 0  # the last `task.input` event that was sent on
    # Of the latest status, so that one that is seen again is not reported again.
    state: str = ""
    message_id: str = ""
    timestamp: str = ""
    reports: int = 0
    is_over: bool = False  # there is nothing left to cancel


# The host has a row for each agent, by key, which moves with it. A stand-in has one row, which outlasts the
# agent's removal, so that its last tasks can still be cancelled.
AGENTS = table_of("a2a_agents", Agent)
RELAYED = table_of("a2a_tasks", Relayed)  # the stand-in's, by our task id


def relayed(scope: Scope, task_id: str) -> Relayed:
    return scope.get(RELAYED, task_id.encode()) or Relayed()


def note(step: Step, task_id: str, /, **changes: object) -> None:
    if (new := (old := relayed(step, task_id)).changed(**changes)) != old:
        step.put(RELAYED, task_id.encode(), new)
        step.signal(tasks.topic(step.id, task_id))
