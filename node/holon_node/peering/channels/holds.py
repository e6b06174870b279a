"""A restored or cloned holon is held until its owner recovers it under a new seat."""

from holon_node.core import history
from holon_node.core.damage import WAY_BACK, lost_commits
from holon_node.core.holons import Hold
from holon_node.core.residence import HELD, STREAM
from holon_node.core.steps import Entry, Step
from holon_node.peering.channels import routes
from holon_protocol.seats import Seat


def hold(step: Step, hold: Hold) -> None:
    step.save_holon(step.holon.changed(hold=hold))
    step.signal(routes.CHANGED)
    text = f"Held, because {hold.reason}."
    if hold.why == "moving":
        history.record(step, Entry(HELD, {"why": hold.why, "text": text}, (STREAM,)))
        return
    if lost := lost_commits(step.runtime.disk):
        text += f" The store is damaged: {lost}. It now sends and acknowledges nothing. {WAY_BACK}"
    else:
        text += (
            " This home is a clone or an old copy, and now sends and acknowledges nothing. "
            "Stop every other copy, then run `holon-node recover`."
        )
    history.record(step, Entry(HELD, {"why": hold.why, "text": text}, (STREAM, history.ALERTS)))


def superseded(step: Step, seat: Seat) -> None:
    if step.holon.hold is None and seat.holon == step.id and seat.rank > step.holon.seat.rank:
        reason = f"another copy has taken a later seat (epoch {seat.epoch})"
        hold(step, Hold(reason=reason, epoch=seat.epoch, stolen=seat.stolen))
