"""Who changed each setting last, and when. It is read from the history once, and then kept up in memory."""

import re
from collections import defaultdict
from contextlib import suppress
from datetime import datetime

import trio

from holon_node.core.damage import Damaged
from holon_node.core.events import Filter, kept_event, older
from holon_node.core.operations import Call
from holon_node.core.reports import Report
from holon_node.core.runtime import Runtime
from holon_node.core.steps import OWNER, Event, Scope
from holon_protocol.packed import unpacked

CHANGES = 500  # of the configuration that are looked at, newest first

_CHANGED = Filter("config.changed")
_SETTING = re.compile(r"settings\.([^.\[]+)")


class LastChange(Report):
    by: str
    time: datetime
    seq: int


def _known(runtime: Runtime) -> defaultdict[bytes, tuple[int, dict[str, LastChange]]]:
    """By a holon's prefix, which is never used twice: the last event that was read, and what was found."""
    return defaultdict(lambda: (0, {}))


async def last_changes(call: Call) -> dict[str, LastChange]:
    """By setting. One that is as the holon was made is left out."""
    known, prefix = call.runtime.part(_known), call.scope().prefix
    read_until, earlier = known[prefix]
    found: dict[str, LastChange] = {}
    newest, before = read_until, None
    with suppress(Damaged):  # what came before a damaged event may not be the last change
        for _ in range(CHANGES):
            event = next(older(call.scope(), _CHANGED, before), None)
            if event is None or event.seq <= read_until:
                found = earlier | found
                break
            newest, before = max(newest, event.seq), event.seq
            found = _changes_in(call.scope(), event) | found
            await trio.lowlevel.checkpoint()
    known[prefix] = newest, found
    return found


def _changes_in(scope: Scope, event: Event) -> dict[str, LastChange]:
    cause = kept_event(scope, event.cause.event) if event.cause and event.cause.event else None
    if cause is not None and cause.type == "holon.created":
        return {}
    # What an owner applies from the page has the owner as its source, and the person in its cause.
    source = cause.source if cause is not None and cause.type == "web.acted" else event.source
    change = LastChange(by=_in_words(source), time=event.time, seq=event.seq)
    keys = (_SETTING.match(each["key"]) for each in unpacked(unpacked(event.data)["changes"]))
    return {key[1]: change for key in keys if key}


def _in_words(source: str) -> str:
    kind, _, name = source.partition(":")
    if name:
        return name if kind == "person" else f"the {kind} {name}"
    return "the owner" if source == OWNER else "the node"
