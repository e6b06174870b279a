"""The parts of a Holon or Node that stand for a command with subcommands, like `holon.task`."""

from holon_node.api.methods import Handle, Method
from holon_node.automation.agents import notes
from holon_node.automation.sandbox import code_runner, deployment, secrets
from holon_node.automation.sandbox import plugin_reports as plugins
from holon_node.automation.teams import child_reports as children
from holon_node.automation.teams import creation, holders, team_reports
from holon_node.automation.teams import operations as teams
from holon_node.automation.teams import parent_operations as child_steering
from holon_node.automation.templates import creation as making
from holon_node.automation.templates import manifests, parts, plans
from holon_node.automation.workflows import approval_requests as questions
from holon_node.automation.workflows import operations as steering
from holon_node.automation.workflows import run_reports as runs
from holon_node.dashboard import operations as linking
from holon_node.devices import readings, scan, switching
from holon_node.peering.attachments import operations
from holon_node.peering.mailboxes import operations as mail
from holon_node.peering.reach import network_report as reach
from holon_node.peering.reach import operations as naming
from holon_node.upkeep.moving import destination_records, keys
from holon_node.work.reputation import harm, receipt_files
from holon_node.work.tasks import requester_operations, task_reports, worker_operations


class Tasks(Handle):
    """`holon.task`."""

    offer = Method(requester_operations.offer)
    revise = Method(requester_operations.revise)
    cancel = Method(requester_operations.cancel)
    input = Method(requester_operations.send_input)
    rate = Method(requester_operations.rate)
    accept = Method(worker_operations.accept)
    reject = Method(worker_operations.reject)
    counter = Method(worker_operations.counter)
    progress = Method(worker_operations.progress)
    ask = Method(worker_operations.ask)
    complete = Method(worker_operations.complete)
    fail = Method(worker_operations.fail)
    show = Method(task_reports.show)
    list = Method(task_reports.list_tasks)
    wait = Method(task_reports.wait)
    holders = Method(holders.holders)


class Children(Handle):
    """`holon.child`."""

    spawn = Method(creation.spawn)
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

    add = Method(operations.add)
    upload = Method(operations.upload)
    read = Method(operations.read)
    wait = Method(operations.wait)
    fetch = Method(operations.fetch)
    remove = Method(operations.remove)
    list = Method(operations.list_files)


class Receipts(Handle):
    """`holon.receipt`."""

    export = Method(receipt_files.export)
    verify = Method(receipt_files.verify)
    add = Method(receipt_files.add)


class Harm(Handle):
    """`holon.harm`."""

    trace = Method(harm.trace)
    mark = Method(harm.mark)
    list = Method(harm.list_notices)
    forward = Method(harm.forward)
    dismiss = Method(harm.dismiss)


class Plugins(Handle):
    """`holon.plugin`."""

    add = Method(deployment.add)
    rollback = Method(deployment.rollback)
    remove = Method(deployment.remove)
    call = Method(code_runner.call_plugin)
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
    plan = Method(plans.plan)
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
    scan = Method(scan.scan)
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

    here = Method(destination_records.here)
    cancel = Method(destination_records.cancel)


class Web(Handle):
    """`node.web`."""

    link = Method(linking.link)
    logins = Method(linking.list_logins)
    revoke = Method(linking.revoke)
