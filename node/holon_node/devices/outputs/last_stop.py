"""Who stopped a holon's outputs, and the concern that says so until one of them is armed again."""

import re
from contextlib import suppress
from typing import NamedTuple

from holon_node.core.concerns import Concern
from holon_node.core.damage import Damaged
from holon_node.core.errors import quoted
from holon_node.core.events import Filter, newest
from holon_node.core.steps import Scope

KEY = "stopped"
THE_OWNER = "the owner"

_BY = re.compile(r"it was stopped by '?(.+?)'?(?: \(says .(.+).\))?, so nothing switches ")


class LastStop(NamedTuple):
    by: str
    time_ms: int
    outputs: tuple[str, ...]  # that were armed until then


def by_peer(peer: str, person: str | None) -> str:
    """Only the peer vouches for the person's name, so it is shown with the peer's."""
    return quoted(peer) if person is None else f"{person} (says {quoted(peer)})"


def recorded_stop(scope: Scope) -> LastStop | None:
    """For a start of the node. The latch is an empty file, so only the history knows this."""
    with suppress(Damaged):
        stop, armed = (next(newest(scope, Filter(each)), None) for each in ("output.stopped", "output.armed"))
        if stop and not (armed and armed.seq > stop.seq):
            time_ms = round(stop.time.timestamp() * 1000)
            return LastStop(stop.data.get("by", ""), time_ms, tuple(stop.data["outputs"]))
    return None


def concern(stop: LastStop | None, unarmed: list[str]) -> Concern:
    by = f" by {stop.by}" if stop and stop.by else ""
    text = f"it was stopped{by}, so nothing switches {', '.join(unarmed)}."
    fix = "Run `holon-node arm` to end that."
    return Concern(KEY, "warning", text, fix, since_ms=stop.time_ms if stop else None, has_own_alert=True)


def named_in(text: str) -> tuple[str | None, str | None]:
    """Who stopped it, and the peer that says so. The concern's text is all that a part tells its whole."""
    return (found[1], found[2]) if (found := _BY.match(text)) else (None, None)
