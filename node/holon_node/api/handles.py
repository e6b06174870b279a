"""The Python API's objects. Their methods are the CLI's commands, and raise HolonError where those fail."""

from collections.abc import AsyncIterator, Callable
from typing import Any

import trio

from holon_node.agents import asking, spending
from holon_node.alerts import sending as alerts
from holon_node.api import jobs, topics
from holon_node.api.methods import Handle, Method
from holon_node.audit import reading, transcribing, verifying
from holon_node.connections import (
    approving,
    introductions,
    joining,
    listing,
    parting,
    tickets,
    upkeep,
)
from holon_node.core.events import Event
from holon_node.devices import remote, switching
from holon_node.health import doctor, status
from holon_node.holons import configuring, creating
from holon_node.messages import feature as messages
from holon_node.moving import backup, departing, recovering
from holon_node.reputation import accounts, assessing, choosing, vouching
from holon_node.sandbox import grants as granting
from holon_node.sandbox import running
from holon_node.teams import showing as team_reports
from holon_node.templates import exporting
from holon_node.workflows import story


class Holon(Handle):
    """One holon, with its owner's authority."""

    invite = Method(tickets.invite)
    join = Method(joining.join)
    connect = Method(joining.connect)
    find = Method(choosing.find)
    introduce = Method(introductions.introduce)
    peers = Method(listing.list_peers)
    requests = Method(listing.list_requests)
    approve = Method(approving.approve)
    decline = Method(approving.decline)
    allow = Method(upkeep.allow)
    role = Method(upkeep.role)
    rename = Method(upkeep.rename)
    disconnect = Method(parting.disconnect)
    unblock = Method(parting.unblock)
    send = Method(messages.send)
    send_many = Method(messages.send_many)
    send_lines = Method(messages.send_lines)
    trust = Method(assessing.trust)
    choose = Method(choosing.choose)
    vouch = Method(vouching.vouch)
    balances = Method(accounts.balances)
    events = Method(reading.events)
    emit = Method(reading.emit)
    why = Method(reading.why)
    story = Method(story.story)
    verify = Method(verifying.verify)
    transcript = Method(transcribing.transcript)
    config = Method(configuring.config)
    apply = Method(configuring.apply)
    export = Method(exporting.export)
    test_alerts = Method(alerts.send_test)
    recover = Method(recovering.recover)
    move = Method(departing.move)
    code = Method(running.code)
    grants = Method(granting.list_grants)
    grant = Method(granting.grant)
    revoke = Method(granting.revoke)
    arm = Method(switching.arm)
    disarm = Method(switching.disarm)
    observe = Method(remote.observe)
    ask = Method(asking.ask)
    ask_begin = Method(asking.begin)
    ask_wait = Method(asking.wait)
    spending = Method(spending.spending)

    @property
    def notes(self) -> topics.Notes:
        return topics.Notes(self._transport, self._acting)

    @property
    def plugin(self) -> topics.Plugins:
        return topics.Plugins(self._transport, self._acting)

    @property
    def sensors(self) -> topics.Sensors:
        return topics.Sensors(self._transport, self._acting)

    @property
    def outputs(self) -> topics.Outputs:
        return topics.Outputs(self._transport, self._acting)

    @property
    def mailbox(self) -> topics.Mailbox:
        return topics.Mailbox(self._transport, self._acting)

    @property
    def key(self) -> topics.Keys:
        return topics.Keys(self._transport, self._acting)

    @property
    def secret(self) -> topics.Secrets:
        return topics.Secrets(self._transport, self._acting)

    @property
    def task(self) -> topics.Tasks:
        return topics.Tasks(self._transport, self._acting)

    @property
    def child(self) -> topics.Children:
        return topics.Children(self._transport, self._acting)

    @property
    def team(self) -> topics.Teams:
        return topics.Teams(self._transport, self._acting)

    @property
    def attachment(self) -> topics.Attachments:
        return topics.Attachments(self._transport, self._acting)

    @property
    def receipt(self) -> topics.Receipts:
        return topics.Receipts(self._transport, self._acting)

    @property
    def harm(self) -> topics.Harm:
        return topics.Harm(self._transport, self._acting)

    @property
    def group(self) -> topics.Groups:
        return topics.Groups(self._transport, self._acting)

    @property
    def run(self) -> topics.Runs:
        return topics.Runs(self._transport, self._acting)

    @property
    def approval(self) -> topics.Approvals:
        return topics.Approvals(self._transport, self._acting)

    async def follow(
        self, *, type: str | None = None, stream: str | None = None, task: str | None = None, after: int = 0
    ) -> AsyncIterator[Event]:
        """The matching history after `after`, and then each new event, for ever."""
        while True:
            page = await self.events(type=type, stream=stream, task=task, after=after, wait="1h")
            for event in page.events:
                yield event
            after = page.cursor

    async def serve(
        self,
        domain: str,
        function: Callable[..., Any],
        *,
        idempotent: bool = False,
        concurrency: int = 32,
        task_status: Any = trio.TASK_STATUS_IGNORED,
    ) -> None:
        """Does the domain's tasks with `function`, until cancelled. A task's input is its arguments.

        Returning completes the task, raising fails it, and the requester's cancel cancels the call.
        If this program or the node dies meanwhile the task fails, unless `idempotent` says that the
        function is safe to call again.
        """
        server = jobs.Server(self._transport, self._acting, function, concurrency)
        await server.run(domain, idempotent, task_status)


class Node(Handle):
    """A running node, embedded or attached."""

    new = Method(creating.new)
    status = Method(status.status)
    holarchy = Method(team_reports.holarchy)
    doctor = Method(doctor.doctor)
    check = Method(configuring.check)
    compiling = Method(running.compiling)
    stop_all = Method(remote.stop_all)
    make_safe = Method(switching.make_safe)
    backup = Method(backup.backup)
    recover_all = Method(recovering.recover_all)

    @property
    def move(self) -> topics.Moves:
        return topics.Moves(self._transport, None)

    @property
    def template(self) -> topics.Templates:
        return topics.Templates(self._transport, None)

    @property
    def parts(self) -> topics.Parts:
        return topics.Parts(self._transport, None)

    @property
    def network(self) -> topics.Network:
        return topics.Network(self._transport, None)

    @property
    def web(self) -> topics.Web:
        return topics.Web(self._transport, None)

    def holon(self, name: str | None = None) -> Holon:
        """The holon with that name or id. None means the only one."""
        return Holon(self._transport, name)
