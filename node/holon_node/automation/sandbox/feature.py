"""What code and plugins add to the node."""

from holon_node.automation.sandbox import (
    ceilings,
    code_runner,
    deployment,
    events,
    grants,
    mounts,
    plugin_reports,
    records,
    repairs,
    secrets,
    settings,
    workspaces,
)
from holon_node.automation.sandbox.capabilities import saved, timers
from holon_node.core import residence
from holon_node.core.concerns import Watch
from holon_node.core.features import Feature, operations_in, tables_in
from holon_node.core.steps import OWNER, Entry, Step


def _reconfigure(step: Step, entry: Entry) -> None:
    workspaces.reconfigure(step)
    if entry.data["author"] == OWNER and "setting" not in entry.data:  # `set` reviews no grants
        ceilings.lift(step, entry.data["changes"])


SANDBOX = Feature(
    operations=operations_in(code_runner, deployment, plugin_reports, grants, secrets),
    tables=tables_in(records, grants, saved, timers, workspaces, ceilings),
    sections=(settings.SECTION, workspaces.SECTION),
    events=(events.PLUGIN, events.GRANT, events.SECRET),
    timers={timers.KIND: timers.fire},
    reactions={
        "config.changed": _reconfigure,
        residence.HELD: mounts.hold,
        residence.LEAVING: mounts.leave,
        residence.SETTLED: mounts.settle,
        residence.RECOVERED: mounts.recover,
    },
    needs=(saved.is_cited,),
    busy=(mounts.busy,),
    repairs=(repairs.repair,),
    services=(mounts.run_mounts,),
    settled={"plugin.failed": plugin_reports.is_changed_since},
    concerns=(Watch(plugin_reports.failing_plugins),),
)
