"""Groups and their tracks as lanes, and recent runs as clips in them."""

from datetime import datetime
from itertools import islice

from holon_node.automation.workflows import Track, groups, records, run_reports
from holon_node.core.events import Filter, newest
from holon_node.core.reports import Report
from holon_node.core.steps import Scope
from holon_node.core.tables import number_key
from holon_node.dashboard.page_calls import PageCall, view

RUNS = 200
EVENTS = 1500
TROUBLED = 20  # runs of each sort

_ENDINGS = {"run.progressed": "done", "run.track_failed": "failed", "run.interrupted": "interrupted"}
_UNDER_WAY = ("running", "waiting")


class Lane(Report):
    name: str
    kind: str


class GroupLanes(Report):
    group: run_reports.Group
    wakes: tuple[str, ...]
    tracks: tuple[Lane, ...]


class Clip(Report):
    track: str
    state: str
    began: datetime
    ended: datetime | None


class RunClips(Report):
    run: run_reports.Run
    clips: tuple[Clip, ...]


class Arrangement(Report):
    groups: tuple[GroupLanes, ...]
    runs: tuple[RunClips, ...]
    is_cut: bool  # there are earlier runs
    troubled: tuple[run_reports.Run, ...]  # however old: the interrupted, and each failing group's latest


def _lanes(scope: Scope, standing: groups.GroupRow) -> GroupLanes:
    group = groups.definition(scope, standing.definition)
    wakes = [each.type or "any event" for each in group.on] + [f"tasks in {each}" for each in group.serves]
    return GroupLanes(
        # A grant can hold a command or a private address, and the page shows none.
        group=run_reports.group_report(scope, standing).model_copy(update={"grants": ()}),
        wakes=(*wakes, *(["a schedule"] if group.schedule else [])),
        tracks=tuple(Lane(name=each.name, kind=_kind(each)) for each in group.tracks),
    )


def _kind(track: Track) -> str:
    own = (key for key in type(track).model_fields if key not in Track.model_fields)
    return next((key for key in own if getattr(track, key) is not None), "code")


def _clips(scope: Scope, run: run_reports.Run, marks: list[tuple[str, str, datetime]]) -> list[Clip]:
    """No event marks a track's start: it is taken to be its first wait, or else the end of the one before."""
    tracks, clips, waits, since = records.find(scope, run.id).tracks, [], dict[str, datetime](), run.started
    for event_type, track, time in marks:
        if event_type == "run.waiting":
            waits.setdefault(track, time)
        elif state := _ENDINGS.get(event_type):
            shown = "waited" if state == "done" and track in waits else state
            clips.append(Clip(track=track, state=shown, began=waits.pop(track, since), ended=time))
            since = time
    for name, each in tracks.items():
        if each.state in _UNDER_WAY:
            clips.append(Clip(track=name, state=each.state, began=waits.get(name, since), ended=None))
        elif len(tracks) == 1 and not clips and each.state == "done":
            clips.append(Clip(track=name, state="done", began=since, ended=run.ended))
    return clips


def _troubled(scope: Scope) -> list[run_reports.Run]:
    """The runs that the holon's concerns are about."""
    interrupted = (
        int.from_bytes(key[-8:]) for key, _ in scope.scan(records.OPEN_INDEX) if b" interrupted " in key
    )
    failing = (
        failures.run
        for each in groups.every(scope)
        if (failures := scope.get(groups.FAILURES, each.name.encode()))
        and failures.definition == each.definition
    )
    found = (
        records.get(scope, each) for each in (*islice(interrupted, TROUBLED), *islice(failing, TROUBLED))
    )
    return [
        run_reports.brief_report(scope, each)
        for each in found
        if each and each.state in ("interrupted", "failed")
    ]


@view("arrangement", role="view", holons="shared")
async def arrangement(call: PageCall) -> Arrangement:
    runs = await run_reports.list_runs.run(call, {"limit": RUNS})
    scope, marks = call.scope(), {each.id: list[tuple[str, str, datetime]]() for each in runs}
    for event in islice(newest(scope, Filter(stream=records.STREAM)), EVENTS):
        if "track" in event.data and event.data.get("run") in marks:
            marks[event.data["run"]].insert(0, (event.type, event.data["track"], event.time))
    # An error may quote anything that its code had in hand.
    hidden = {} if call.login.has("own") else {"note": ""}
    lanes = [_lanes(scope, each) for each in groups.every(scope)]
    return Arrangement(
        groups=tuple(lanes),
        runs=tuple(
            RunClips(run=each.model_copy(update=hidden), clips=tuple(_clips(scope, each, marks[each.id])))
            for each in runs
            if scope.get(records.RUNS, number_key(each.id))
        ),
        is_cut=len(runs) >= RUNS,
        troubled=tuple(each.model_copy(update=hidden) for each in _troubled(scope)),
    )
