"""What became of an envelope that a holon sent, and which files are here."""

from collections.abc import Iterable
from itertools import islice
from typing import Any, Literal

from holon_node.core import history
from holon_node.core.events import signed_header_at
from holon_node.core.reports import Report
from holon_node.core.steps import Event, Scope
from holon_node.dashboard.inbox import rows
from holon_node.peering.attachments import Attached
from holon_node.peering.attachments import operations as attachment_operations
from holon_node.peering.attachments import records as attachments
from holon_node.peering.channels import Links, outbox, routes
from holon_node.peering.mailboxes import left_through
from holon_protocol import limits
from holon_protocol.encoding import decode
from holon_protocol.errors import Invalid
from holon_protocol.signing import unwrap

_REFUSALS = 100  # that are looked through for the one that answers a move


class Delivery(Report):
    """`delivered` means that the peer's node has acknowledged it, and that no refusal has come."""

    state: Literal["delivered", "sending", "waiting", "mailbox", "refused", "expired", "unknown"]
    reason: str = ""  # of a refusal: its code
    detail: str = ""  # and the peer's own words
    is_late: bool = False  # it still waits, and would expire on arrival


class FileState(Report):
    state: Literal["here", "coming", "missing"]
    received: int = 0  # bytes
    problem: str | None = None
    can_be_fetched: bool = False


def of_event(scope: Scope, seq: int, refusal: int | None = None) -> Delivery | None:
    """None if that event sent no envelope. `refusal` is the event that answered it, if the caller knows."""
    if (signed := signed_header_at(scope, seq)) is None:
        return None
    try:
        header = decode(unwrap(signed, limits.HEADER_BYTES).payload)
    except Invalid:  # damaged
        return Delivery(state="unknown")
    if (peer := header["to"]) == scope.id or header.get("n") is None:
        return None
    place = outbox.place_of(scope, peer, header["seat"], header["n"])
    # A refusal deletes this row. So does damage, and after a restore it may belong to another envelope.
    if place is None or scope.get(outbox.SENT_AS, outbox.envelope_key(peer, place)) != seq:
        return _refused(rows.event(scope, refusal) or _refusal_of_move(scope, seq))
    if place <= outbox.sending(scope, peer).acknowledged_n:
        return Delivery(state="delivered")
    is_late = (header.get("expires") or limits.TIME_MS) < scope.time_ms
    if (route := routes.route_to(scope, peer)) is not None and route.node in scope.runtime.part(Links).up:
        return Delivery(state="sending", is_late=is_late)
    is_left = place <= left_through(scope, peer)
    return Delivery(state="mailbox" if is_left else "waiting", is_late=is_late)


def _refusal_of_move(scope: Scope, seq: int) -> Event | None:
    """A refused offer ends its task. Any other refusal is recorded by the channel."""
    sent = rows.event(scope, seq)
    is_offer = sent is not None and sent.type == "task.offered"
    index = history.by_task(sent.task or "") if sent and is_offer else history.by_type("channel.refused")
    for later in list(islice(rows.seqs_after(scope, index, seq), _REFUSALS)):
        event = rows.event(scope, later)
        if event is None or not event.type.startswith(("task.", "channel.")):
            continue
        if event.type == "task.offered":
            break
        if "reason" in event.data and (is_offer or (event.cause and event.cause.event == seq)):
            return event
    return None


def _refused(answer: Event | None) -> Delivery:
    if answer is None:
        return Delivery(state="unknown")
    reason, detail = answer.data["reason"], answer.data.get("detail", answer.data.get("text", ""))
    return Delivery(state="expired" if reason == "expired" else "refused", reason=reason, detail=detail)


def file_states(scope: Scope, files: Iterable[Attached | dict[str, Any]]) -> dict[str, FileState]:
    """By hash."""
    hashes = {each.hash if isinstance(each, Attached) else each["hash"] for each in files}
    return {each: _file_state(scope, each) for each in sorted(hashes)}


def _file_state(scope: Scope, file_hash: str) -> FileState:
    if (known := attachments.get(scope, file_hash)) is None:
        return FileState(state="missing", problem="it is no longer kept")
    now = attachment_operations.report(scope, known)
    return FileState(
        state=now.state, received=now.received, problem=now.problem, can_be_fetched=known.sender is not None
    )
