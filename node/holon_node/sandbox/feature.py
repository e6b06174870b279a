"""What code and plugins add to the node."""

from holon_node.core import residence
from holon_node.core.features import Feature
from holon_node.core.steps import OWNER, Entry, Step
from holon_node.sandbox import (
    ceilings,
    deploying,
    grants,
    mounts,
    records,
    rehoming,
    running,
    secrets,
    settings,
    showing,
    workspaces,
)
from holon_node.sandbox.capabilities import saved, timers


def _reconfigure(step: Step, entry: Entry) -> None:
    workspaces.reconfigure(step)
    if entry.data["author"] == OWNER:
        ceilings.lift(step, entry.data["changes"])


SANDBOX = Feature(
    operations=(
        *(running.code, running.call_plugin, running.compiling),
        *(deploying.add, deploying.rollback, deploying.remove, showing.list_plugins, showing.show),
        *(grants.list_grants, grants.grant, grants.revoke),
        *(secrets.set_secret, secrets.list_secrets, secrets.remove_secret),
    ),
    tables=(
        *(records.PLUGINS, records.CONTENTS, records.MANIFESTS),
        *(grants.HELD, saved.VALUES, saved.TOTALS, saved.CITED, timers.PENDING),
        *(workspaces.WORKSPACES, ceilings.CEILINGS),
    ),
    sections=(settings.SECTION, workspaces.SECTION),
    event_families=("plugin", "grant", "secret"),
    timers={timers.KIND: timers.fire},
    reactions={
        "config.changed": _reconfigure,
        residence.HELD: rehoming.hold,
        residence.LEAVING: rehoming.leave,
        residence.SETTLED: rehoming.settle,
        residence.RECOVERED: rehoming.recover,
    },
    lasting=(
        *(f"plugin.{each}" for each in ("added", "replaced", "rolled_back", "removed")),
        *("grant.given", "grant.revoked", "secret.*"),
    ),
    needs=(saved.is_cited,),
    busy=(rehoming.busy,),
    services=(mounts.run_mounts,),
    settled={"plugin.failed": showing.is_changed_since},
    checks=(showing.check_plugins,),
)
