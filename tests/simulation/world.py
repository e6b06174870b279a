"""One run's machines and holons, and the record of what their owners were told."""

import random
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from typing import Any

import trio

from holon_node.api.handles import Holon
from holon_node.core.errors import HolonError
from tests.kit.cluster import Cluster
from tests.simulation.hosts import Down, Host
from tests.simulation.network import Lan
from tests.simulation.oracles import compatibility

ACKNOWLEDGED, REFUSED, UNKNOWN = "acknowledged", "refused", "unknown"


@dataclass(eq=False)
class Member:
    name: str
    id: str
    host: Host
    shown: dict = field(default_factory=dict)  # by number, the events that a follower has been given
    seen_live_s: dict = field(default_factory=dict)  # by text, when a waiting follower was given a message
    forgotten: list = field(default_factory=list)  # the events that restores took away
    restored_s: list = field(default_factory=list)
    recovered_s: list = field(default_factory=list)
    config: str = ""

    @property
    def api(self):
        return Holon(self.host, self.id)

    async def configure(self, tables):
        """Adds to its holon.toml."""
        self.config += f"{tables}\n"
        await self.api.apply(self.config)

    def was_reset_since(self, time_s):
        return any(each >= time_s for each in (*self.restored_s, *self.recovered_s))


@dataclass(eq=False)
class Command:
    """What an owner asked for, and what came of it as far as the owner knows."""

    by: Member
    verb: str
    details: dict[str, Any]
    began_s: float
    ended_s: float | None = None
    outcome: str = UNKNOWN
    reply: Any = None


class World(Cluster):
    def __init__(self, nursery, seed, plan, trace, folder):
        super().__init__(nursery, seed)
        self.plan, self.trace, self.folder = plan, trace, folder
        # Apart, so that a change in what a node sends leaves a seed's steps much as they were.
        self.chance, self.luck = random.Random(f"steps {seed}"), random.Random(f"luck {seed}")
        self.lan = Lan(random.Random(f"lan {seed}"), trace, self.plan.latency_s)
        self.is_stormy = False
        self.hosts, self.members, self.commands = [], [], []
        self.mover = self.garden = self.liar = self.keeper = None
        self.parts = {}  # by the kind of work that each does: see parts/__init__.py
        self.violations = []
        self._numbers = count(1)
        self.lan.watch = partial(compatibility.check_write, self)

    async def add_host(self, lacks=()):
        host = Host(self, f"node{len(self.hosts) + 1}")
        host.lacks = set(lacks)
        self.hosts.append(host)
        self.nursery.start_soon(host.live)
        await host.wait_until_up()
        return host

    def violate(self, invariant, text):
        self.trace.note("", "VIOLATED", f"{invariant}: {text}")
        self.violations.append((invariant, text))

    def text(self):
        """One that nobody has used, so that whatever carries it can be traced."""
        return f"text {next(self._numbers)}"

    def asked(self, *verbs):
        return [each for each in self.commands if each.verb in verbs]

    async def command(self, member, verb, call, **details):
        """`call` is given the holon's handle."""
        command = Command(member, verb, details, trio.current_time())
        self.commands.append(command)
        await self.attempt(command, call)
        return command

    async def keyed_command(self, member, verb, call, **details):
        """As a careful program does, it repeats a command whose reply was lost."""
        command = await self.command(member, verb, call, **details)
        while command.outcome == UNKNOWN and not member.host.is_up:
            await member.host.wait_until_up()
            if member.was_reset_since(command.began_s):  # the key may be forgotten
                break
            await self.attempt(command, call)
        return command

    async def attempt(self, command, call):
        why = ""
        try:
            command.reply = await call(command.by.api)
            command.outcome = ACKNOWLEDGED
        except Down:
            command.outcome = UNKNOWN
        except HolonError as error:
            # A refusal says nothing of an earlier try.
            command.outcome, why = REFUSED if command.ended_s is None else UNKNOWN, error.problem
            if error.code in ("internal", "invalid"):
                self.violate("no bugs", f"{command.verb} gave {error}")
        command.ended_s = trio.current_time()
        details = {key: getattr(value, "name", value) for key, value in command.details.items()}
        self.trace.note(command.by.name, f"{command.verb}: {command.outcome}", f"{details} {why}")


async def history_of(holon):
    events = []
    while True:
        page = await holon.events(after=events[-1].seq if events else 0)
        events += page.events
        if not page.more:
            return events
