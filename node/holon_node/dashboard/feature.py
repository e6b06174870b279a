"""What the dashboard adds to the node, and the views that only its server offers."""

from typing import Any

from holon_node.core.features import Feature, operations_in
from holon_node.core.operations import Operation
from holon_node.dashboard import events, last_seen, listener, logins, operations, surfaces
from holon_node.dashboard.inbox import indexes, marks
from holon_node.dashboard.views import (
    arrangement,
    charts,
    configuration,
    controls,
    history,
    inbox,
    network,
    new_part,
    overview,
    preview,
    session,
    trust,
)

DASHBOARD = Feature(
    operations=operations_in(operations),
    tables=(logins.LOGINS, listener.SETTINGS, marks.MARKS, last_seen.SEEN),
    sections=(surfaces.SECTION,),
    events=(events.WEB, events.SURFACE),
    on_prune=(indexes.forget_task,),
    reactions={
        **dict.fromkeys(("web.invited", "connection.established"), last_seen.wake),
        "connection.granted": last_seen.on_granted,
        **dict.fromkeys(("connection.closed", "connection.blocked"), last_seen.forget_part),
    },
    services=(indexes.follow_people, last_seen.follow_parts),
    closings=(last_seen.store_all,),
)

VIEWS: tuple[Operation[..., Any], ...] = tuple(
    operations_in(
        arrangement,
        charts,
        controls,
        configuration,
        history,
        inbox,
        network,
        new_part,
        overview,
        preview,
        session,
        surfaces,
        trust,
    )
)
