"""The events that groups and runs still need, for retention.

A group that is behind spares only the events that it wants, so that a paused one does not keep the whole
history. Until the follower has looked at a group or a wait, all after its cursor is kept.
"""

from holon_node.automation.workflows import groups, records
from holon_node.automation.workflows.dispatcher import Dispatcher
from holon_node.automation.workflows.follower import position_of
from holon_node.automation.workflows.groups import GroupRow
from holon_node.automation.workflows.subscriptions import raw_event_at
from holon_node.core.hooks import Expired, Pinned
from holon_node.core.steps import Scope


def pins(scope: Scope) -> Pinned:
    cursors = [each.cursor for each in groups.every(scope) if not _is_routed(scope, each)]
    events: set[int] = set()
    for run in (records.find(scope, each) for each in records.open_ids(scope)):
        events |= {run.event, run.id, run.last_event, *run.file_events}
        waits = (each.wait for each in run.tracks.values() if each.wait and each.wait.event)
        cursors += [max(each.after, position_of(scope, run.id)) for each in waits]
        # A wait that follows one of these will look back to when it began.
        cursors += [each.heard for each in run.tracks.values() if each.state == "running"]
    return Pinned(after=min(cursors, default=None), events=events)


def _is_routed(scope: Scope, row: GroupRow) -> bool:
    reader = scope.runtime.part(Dispatcher).readers.get(scope.id)
    wanted = groups.definition(scope, row.definition).subscriptions(row.name)
    return reader is not None and not row.eras and reader.router.listeners.get(row.name) == wanted


def is_awaited(scope: Scope, expired: Expired) -> bool:
    reader = scope.runtime.part(Dispatcher).readers.get(scope.id)
    if reader is None or not (reader.behind or reader.evaluating or expired.seq > reader.seen):
        return False
    event = raw_event_at(scope, expired.seq)
    names = (each for each in (reader.router.wanting(event) if event else ()) if isinstance(each, str))
    rows = filter(None, (groups.get(scope, each) for each in names))
    return any(expired.seq > max(each.cursor, reader.position(each.name)) for each in rows)
