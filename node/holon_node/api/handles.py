"""The Python API's objects. Their methods are the CLI's commands, and raise HolonError where those fail."""

from collections.abc import AsyncIterator, Callable
from typing import Any

import trio

from holon_node.agents import asking, notes, spending
from holon_node.alerts import sending as alerts
from holon_node.api import jobs
from holon_node.api.methods import Handle, Method
from holon_node.attachments import handling
from holon_node.audit import reading, verifying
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
from holon_node.dashboard import linking
from holon_node.devices import readings, remote, scanning, switching
from holon_node.health import doctor, status
from holon_node.holons import configuring, creating
from holon_node.mailboxes import commands as mail
from holon_node.messages import feature as messages
from holon_node.moving import arrivals, backup, departing, keys, recovering
from holon_node.reach import naming
from holon_node.reach import showing as reach
from holon_node.reputation import accounts, assessing, choosing, harm, portable, vouching
from holon_node.sandbox import deploying, running, secrets
from holon_node.sandbox import grants as granting
from holon_node.sandbox import showing as plugins
from holon_node.tasks import requesting, showing, working
from holon_node.teams import holders
from holon_node.teams import operations as teams
from holon_node.teams import showing as team_reports
from holon_node.teams.children import showing as children
from holon_node.teams.children import spawning
from holon_node.teams.children import steering as child_steering
from holon_node.templates import exporting, making, manifests, parts, planning
from holon_node.workflows import approving as questions
from holon_node.workflows import showing as runs
from holon_node.workflows import steering, story


class Tasks(Handle):
    """`holon.task`."""

    offer = Method(requesting.offer)
    revise = Method(requesting.revise)
    cancel = Method(requesting.cancel)
    input = Method(requesting.send_input)
    rate = Method(requesting.rate)
    accept = Method(working.accept)
    reject = Method(working.reject)
    counter = Method(working.counter)
    progress = Method(working.progress)
    ask = Method(working.ask)
    complete = Method(working.complete)
    fail = Method(working.fail)
    show = Method(showing.show)
    list = Method(showing.list_tasks)
    wait = Method(showing.wait)
    holders = Method(holders.holders)


class Children(Handle):
    """`holon.child`."""

    spawn = Method(spawning.spawn)
    input = Method(child_steering.send_input)
    stop = Method(child_steering.stop)
    changes = Method(child_steering.changes)
    apply = Method(child_steering.apply)
    status = Method(children.status)
    output = Method(children.output)
    wait = Method(children.wait)
    list = Method(children.list_children)


class Teams(Handle):
    """`holon.team`."""

    new = Method(teams.new)
    add = Method(teams.add)
    remove = Method(teams.remove)
    dissolve = Method(teams.dissolve)
    show = Method(team_reports.show)
    wait = Method(team_reports.wait)
    list = Method(team_reports.list_teams)


class Attachments(Handle):
    """`holon.attachment`."""

    add = Method(handling.add)
    upload = Method(handling.upload)
    read = Method(handling.read)
    wait = Method(handling.wait)
    fetch = Method(handling.fetch)
    remove = Method(handling.remove)
    list = Method(handling.list_files)


class Receipts(Handle):
    """`holon.receipt`."""

    export = Method(portable.export)
    verify = Method(portable.verify)
    add = Method(portable.add)


class Harm(Handle):
    """`holon.harm`."""

    trace = Method(harm.trace)
    mark = Method(harm.mark)
    list = Method(harm.list_notices)
    forward = Method(harm.forward)
    dismiss = Method(harm.dismiss)


class Plugins(Handle):
    """`holon.plugin`."""

    add = Method(deploying.add)
    rollback = Method(deploying.rollback)
    remove = Method(deploying.remove)
    call = Method(running.call_plugin)
    show = Method(plugins.show)
    list = Method(plugins.list_plugins)


class Notes(Handle):
    """`holon.notes`."""

    add = Method(notes.add)
    remove = Method(notes.remove)
    list = Method(notes.list_notes)


class Secrets(Handle):
    """`holon.secret`."""

    set = Method(secrets.set_secret)
    remove = Method(secrets.remove_secret)
    list = Method(secrets.list_secrets)


class Groups(Handle):
    """`holon.group`."""

    list = Method(runs.list_groups)
    pause = Method(steering.pause)
    resume = Method(steering.resume)


class Runs(Handle):
    """`holon.run`."""

    list = Method(runs.list_runs)
    show = Method(runs.show)
    retry = Method(steering.retry)
    resolve = Method(steering.resolve)
    cancel = Method(steering.cancel)


class Approvals(Handle):
    """`holon.approval`."""

    list = Method(questions.list_questions)
    answer = Method(questions.answer)


class Templates(Handle):
    """`node.template`."""

    list = Method(manifests.list_templates)
    show = Method(manifests.show)
    plan = Method(planning.plan)
    new = Method(making.new)


class Parts(Handle):
    """`node.parts`."""

    offers = Method(parts.offers)
    invite = Method(parts.invite)
    plan = Method(parts.plan)
    connect = Method(parts.connect)


class Sensors(Handle):
    """`holon.sensors`."""

    read = Method(readings.read)
    status = Method(readings.status)
    series = Method(readings.series_of)
    add = Method(readings.add)
    note = Method(readings.note)
    scan = Method(scanning.scan)
    list = Method(readings.list_sensors)


class Outputs(Handle):
    """`holon.outputs`."""

    on = Method(switching.on)
    off = Method(switching.off)
    set = Method(switching.set_position)
    auto = Method(switching.auto)
    status = Method(switching.status)
    list = Method(switching.list_outputs)


class Mailbox(Handle):
    """`holon.mailbox`."""

    use = Method(mail.use)
    off = Method(mail.off)
    show = Method(mail.show)


class Network(Handle):
    """`node.network`."""

    use = Method(naming.use)
    leave = Method(naming.leave)
    serve = Method(naming.serve)
    show = Method(reach.show)


class Keys(Handle):
    """`holon.key`."""

    show = Method(keys.show)
    change = Method(keys.change)
    export = Method(keys.export)
    remove = Method(keys.remove)
    add = Method(keys.add)


class Moves(Handle):
    """`node.move`."""

    here = Method(arrivals.here)
    cancel = Method(arrivals.cancel)


class Web(Handle):
    """`node.web`."""

    link = Method(linking.link)
    logins = Method(linking.list_logins)
    revoke = Method(linking.revoke)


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
    def notes(self) -> Notes:
        return Notes(self._transport, self._acting)

    @property
    def plugin(self) -> Plugins:
        return Plugins(self._transport, self._acting)

    @property
    def sensors(self) -> Sensors:
        return Sensors(self._transport, self._acting)

    @property
    def outputs(self) -> Outputs:
        return Outputs(self._transport, self._acting)

    @property
    def mailbox(self) -> Mailbox:
        return Mailbox(self._transport, self._acting)

    @property
    def key(self) -> Keys:
        return Keys(self._transport, self._acting)

    @property
    def secret(self) -> Secrets:
        return Secrets(self._transport, self._acting)

    @property
    def task(self) -> Tasks:
        return Tasks(self._transport, self._acting)

    @property
    def child(self) -> Children:
        return Children(self._transport, self._acting)

    @property
    def team(self) -> Teams:
        return Teams(self._transport, self._acting)

    @property
    def attachment(self) -> Attachments:
        return Attachments(self._transport, self._acting)

    @property
    def receipt(self) -> Receipts:
        return Receipts(self._transport, self._acting)

    @property
    def harm(self) -> Harm:
        return Harm(self._transport, self._acting)

    @property
    def group(self) -> Groups:
        return Groups(self._transport, self._acting)

    @property
    def run(self) -> Runs:
        return Runs(self._transport, self._acting)

    @property
    def approval(self) -> Approvals:
        return Approvals(self._transport, self._acting)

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
    def move(self) -> Moves:
        return Moves(self._transport, None)

    @property
    def template(self) -> Templates:
        return Templates(self._transport, None)

    @property
    def parts(self) -> Parts:
        return Parts(self._transport, None)

    @property
    def network(self) -> Network:
        return Network(self._transport, None)

    @property
    def web(self) -> Web:
        return Web(self._transport, None)

    def holon(self, name: str | None = None) -> Holon:
        """The holon with that name or id. None means the only one."""
        return Holon(self._transport, name)
