"""The Python API's objects. Their methods are the CLI's commands, and raise HolonError where those fail."""

from collections.abc import AsyncIterator, Callable
from typing import Any

import trio

from holon_node.api import command_groups, jobs
from holon_node.api.methods import Handle, Method
from holon_node.automation.agents import ask as asking
from holon_node.automation.agents import spending
from holon_node.automation.sandbox import code_runner
from holon_node.automation.sandbox import grants as granting
from holon_node.automation.teams import team_reports
from holon_node.automation.templates import template_export
from holon_node.automation.workflows import story
from holon_node.core.events import Event
from holon_node.devices import remote, switching
from holon_node.peering.connections import (
    answers,
    disconnection,
    introductions,
    outgoing,
    peer_list,
    peer_updates,
    tickets,
)
from holon_node.upkeep.alerts import senders as alerts
from holon_node.upkeep.audit import operations, transcript_files, verification
from holon_node.upkeep.health import doctor, status
from holon_node.upkeep.holons import configuration, creation
from holon_node.upkeep.moving import backup, recovery, source_side
from holon_node.work.messages import feature as messages
from holon_node.work.reputation import assessments, candidates, credit_accounts, vouches


class Holon(Handle):
    """One holon, with its owner's authority."""

    invite = Method(tickets.invite)
    join = Method(outgoing.join)
    connect = Method(outgoing.connect)
    find = Method(candidates.find)
    introduce = Method(introductions.introduce)
    peers = Method(peer_list.list_peers)
    requests = Method(peer_list.list_requests)
    approve = Method(answers.approve)
    decline = Method(answers.decline)
    allow = Method(peer_updates.allow)
    role = Method(peer_updates.role)
    rename = Method(peer_updates.rename)
    disconnect = Method(disconnection.disconnect)
    unblock = Method(disconnection.unblock)
    send = Method(messages.send)
    send_many = Method(messages.send_many)
    send_lines = Method(messages.send_lines)
    trust = Method(assessments.trust)
    choose = Method(candidates.choose)
    vouch = Method(vouches.vouch)
    balances = Method(credit_accounts.balances)
    events = Method(operations.events)
    emit = Method(operations.emit)
    why = Method(operations.why)
    story = Method(story.story)
    verify = Method(verification.verify)
    transcript = Method(transcript_files.transcript)
    config = Method(configuration.config)
    apply = Method(configuration.apply)
    export = Method(template_export.export)
    test_alerts = Method(alerts.send_test)
    recover = Method(recovery.recover)
    move = Method(source_side.move)
    code = Method(code_runner.code)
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
    def notes(self) -> command_groups.Notes:
        return command_groups.Notes(self._transport, self._acting)

    @property
    def plugin(self) -> command_groups.Plugins:
        return command_groups.Plugins(self._transport, self._acting)

    @property
    def sensors(self) -> command_groups.Sensors:
        return command_groups.Sensors(self._transport, self._acting)

    @property
    def outputs(self) -> command_groups.Outputs:
        return command_groups.Outputs(self._transport, self._acting)

    @property
    def mailbox(self) -> command_groups.Mailbox:
        return command_groups.Mailbox(self._transport, self._acting)

    @property
    def key(self) -> command_groups.Keys:
        return command_groups.Keys(self._transport, self._acting)

    @property
    def secret(self) -> command_groups.Secrets:
        return command_groups.Secrets(self._transport, self._acting)

    @property
    def task(self) -> command_groups.Tasks:
        return command_groups.Tasks(self._transport, self._acting)

    @property
    def child(self) -> command_groups.Children:
        return command_groups.Children(self._transport, self._acting)

    @property
    def team(self) -> command_groups.Teams:
        return command_groups.Teams(self._transport, self._acting)

    @property
    def attachment(self) -> command_groups.Attachments:
        return command_groups.Attachments(self._transport, self._acting)

    @property
    def receipt(self) -> command_groups.Receipts:
        return command_groups.Receipts(self._transport, self._acting)

    @property
    def harm(self) -> command_groups.Harm:
        return command_groups.Harm(self._transport, self._acting)

    @property
    def group(self) -> command_groups.Groups:
        return command_groups.Groups(self._transport, self._acting)

    @property
    def run(self) -> command_groups.Runs:
        return command_groups.Runs(self._transport, self._acting)

    @property
    def approval(self) -> command_groups.Approvals:
        return command_groups.Approvals(self._transport, self._acting)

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

    new = Method(creation.new)
    status = Method(status.status)
    holarchy = Method(team_reports.holarchy)
    doctor = Method(doctor.doctor)
    check = Method(configuration.check)
    compiling = Method(code_runner.compiling)
    stop_all = Method(remote.stop_all)
    make_safe = Method(switching.make_safe)
    backup = Method(backup.backup)
    recover_all = Method(recovery.recover_all)

    @property
    def move(self) -> command_groups.Moves:
        return command_groups.Moves(self._transport, None)

    @property
    def template(self) -> command_groups.Templates:
        return command_groups.Templates(self._transport, None)

    @property
    def parts(self) -> command_groups.Parts:
        return command_groups.Parts(self._transport, None)

    @property
    def network(self) -> command_groups.Network:
        return command_groups.Network(self._transport, None)

    @property
    def web(self) -> command_groups.Web:
        return command_groups.Web(self._transport, None)

    def holon(self, name: str | None = None) -> Holon:
        """The holon with that name or id. None means the only one."""
        return Holon(self._transport, name)
