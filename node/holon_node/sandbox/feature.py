"""What code and plugins add to the node."""

from holon_node.core import residence
from holon_node.core.features import Feature
from holon_node.sandbox import (
    deploying,
    grants,
    mounts,
    records,
    rehoming,
    running,
    secrets,
    settings,
    showing,
)
from holon_node.sandbox.capabilities import saved, timers

SANDBOX = Feature(
    operations=(
        *(running.code, running.call_plugin, running.compiling),
        *(deploying.add, deploying.rollback, deploying.remove, showing.list_plugins, showing.show),
        *(grants.list_grants, grants.grant, grants.revoke),
        *(secrets.set_secret, secrets.list_secrets, secrets.remove_secret),
    ),
    tables=(
        *(records.PLUGINS, records.CONTENTS, records.MANIFESTS),
        *(grants.HELD, saved.VALUES, saved.TOTALS, timers.PENDING),
    ),
    sections=(settings.SECTION,),
    event_families=("plugin", "grant", "secret"),
    timers={timers.KIND: timers.fire},
    reactions={
        residence.HELD: rehoming.hold,
        residence.LEAVING: rehoming.leave,
        residence.SETTLED: rehoming.settle,
        residence.RECOVERED: rehoming.recover,
    },
    busy=(rehoming.busy,),
    services=(mounts.run_mounts,),
    checks=(showing.check_plugins,),
)
