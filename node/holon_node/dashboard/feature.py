"""What the dashboard adds to the node, and the views that only its server offers."""

from typing import Any

from holon_node.core.features import Feature, operations_in
from holon_node.core.operations import Operation
from holon_node.dashboard import events, listener, logins, operations, surfaces
from holon_node.dashboard.inbox import indexes, marks
from holon_node.dashboard.views import arrangement, charts, history, inbox, network, overview, session

DASHBOARD = Feature(
    operations=operations_in(operations),
    tables=(logins.LOGINS, listener.SETTINGS, marks.MARKS),
    sections=(surfaces.SECTION,),
    events=(events.WEB, events.SURFACE),
    on_prune=(indexes.forget_task,),
    services=(indexes.follow_people,),
)

VIEWS: tuple[Operation[..., Any], ...] = tuple(
    operations_in(
        arrangement,
        charts,
        history,
        inbox,
        network,
        overview,
        session,
        surfaces,
    )
)
