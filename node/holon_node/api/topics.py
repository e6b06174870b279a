"""The parts of a Holon or Node that stand for a command with subcommands, like `holon.task`."""

from holon_node.agents import notes
from holon_node.api.methods import Handle, Method
from holon_node.attachments import handling
from holon_node.dashboard import linking
from holon_node.devices import readings, scanning, switching
from holon_node.mailboxes import commands as mail
from holon_node.moving import arrivals, keys
from holon_node.reach import naming
from holon_node.reach import showing as reach
from holon_node.reputation import harm, portable
from holon_node.sandbox import deploying, running, secrets
from holon_node.sandbox import showing as plugins
from holon_node.tasks import requesting, showing, working
from holon_node.teams import holders
from holon_node.teams import operations as teams
from holon_node.teams import showing as team_reports
from holon_node.teams.children import showing as children
from holon_node.teams.children import spawning
from holon_node.teams.children import steering as child_steering
from holon_node.templates import making, manifests, parts, planning
from holon_node.workflows import approving as questions
from holon_node.workflows import showing as runs
from holon_node.workflows import steering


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
