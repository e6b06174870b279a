"""Harm traced backwards: revised verdicts, and a signed notice to each holon upstream.

A notice is a claim, not a finding. Each holon that gets one decides for itself whether to pass it on.
"""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field

from holon_node.core import approvals, gaps, history
from holon_node.core.envelope_kinds import Arrival, EnvelopeKind, Refuse
from holon_node.core.errors import HolonError
from holon_node.core.events import event_at, signed_header_at
from holon_node.core.holons import open_known
from holon_node.core.hooks import Expired
from holon_node.core.reports import Report
from holon_node.core.steps import Entry, Event, Scope, Step
from holon_node.core.tables import number_key, number_table, table_of
from holon_node.peering.channels import outbox
from holon_node.peering.connections import peers
from holon_node.work.reputation import cause_trace
from holon_node.work.reputation.receipt_intake import STREAM
from holon_node.work.reputation.settings import SETTINGS
from holon_node.work.tasks import give_verdict, moves, records
from holon_protocol import evidence
from holon_protocol.evidence import Notice, NoticeContent
from holon_protocol.tasks import Side
from holon_protocol.values import Text, Value

APPROVAL = "harm"
ABOUT_ONE_ENVELOPE = 4  # notices need no permission, so only this bounds them


Why = Annotated[Text, Field(max_length=1900)]


class Received(Value):
    harm: bytes
    depth: int
    sender: str
    event: int  # ours, which sent the envelope that it names
    text: str
    time_ms: int
    state: Literal["waiting", "forwarded", "dismissed"] = "waiting"


NOTICES = table_of("harm_notices", Received)  # by the event that records it
# By our event and the harm, so that a trace that goes round in a circle stops.
SEEN = number_table("harm_seen")


class Upstream(Report):
    name: str
    id: str
    event: int  # here, in which its envelope came
    type: str
    task: str | None
    rated_bad: bool  # by this trace


class Traced(Report):
    seq: int | None  # the event that records it; None for a trace that changed nothing
    upstream: tuple[Upstream, ...]
    complete: bool  # False if it stopped at its limit
    pruned: bool  # some causes are gone, so more holons may lie upstream


class HarmNotice(Report):
    seq: int
    time: datetime
    name: str
    id: str
    event: int
    depth: int
    text: str
    state: str


def _blames_work(scope: Scope, lead: Event) -> bool:
    """A verdict judges work, so only a task that we requested gets one."""
    if lead.task is None or (record := records.find(scope, lead.task)).side is not Side.REQUESTER:
        return False
    is_bad = record.our_rating is not None and record.our_rating.verdict == "bad"
    return not is_bad and "rate" in moves.commands(record, scope.time_ms)


def upstream_of(scope: Scope, lead: Event, rate: bool) -> Upstream:
    return Upstream(
        name=peers.name_of(scope, lead.source),
        id=lead.source,
        event=lead.seq,
        type=lead.type,
        task=lead.task,
        rated_bad=rate and _blames_work(scope, lead),
    )


def notify_upstream(
    step: Step, found: cause_trace.Trace, harm: bytes, depth: int, why: str, rate: bool
) -> tuple[Upstream, ...]:
    upstream = tuple(upstream_of(step, lead, rate) for lead in found.leads)
    for lead, each in zip(found.leads, upstream, strict=True):
        assert lead.cause and lead.cause.envelope
        if each.rated_bad:
            give_verdict(step, records.find(step, lead.task or ""), "bad", f"It led to harm. {why}".strip())
        fields = Notice(harm=harm, envelope=bytes.fromhex(lead.cause.envelope), depth=depth)
        content = NoticeContent(event=lead.cause.their_event, text=why)
        envelope = outbox.post(step, each.id, evidence.NOTICE, content, fields=fields, recorded=True)
        data = {"peer": each.id, "name": each.name, "about": lead.seq, "harm": harm.hex(), "text": why}
        history.record(step, Entry("harm.notified", data, (STREAM,)), envelope)
    return upstream


def forward_notice(step: Step, seq: int, why: str | None, rate: bool) -> Traced:
    notice = find_notice(step, seq)
    if notice.state == "forwarded":
        raise HolonError("refused", "That notice has been passed on already.", "See `holon-node harm list`.")
    if notice.depth >= evidence.HARM_DEPTH:
        raise HolonError(
            "refused",
            f"It has passed through {evidence.HARM_DEPTH} holons, which is the limit.",
            f"To start a trace of your own, run `holon-node harm mark {notice.event}`.",
        )
    found = cause_trace.trace(step, notice.event, sparing=notice.sender)
    decided = decide_notice(step, seq, notice, "forwarded")
    text = notice.text[:1900] if why is None else why
    upstream = notify_upstream(
        step.because_of(decided, step.source), found, notice.harm, notice.depth + 1, text, rate
    )
    return Traced(seq=decided, upstream=upstream, complete=found.complete, pruned=found.pruned)


def find_notice(scope: Scope, seq: int) -> Received:
    notice = scope.get(NOTICES, number_key(seq))
    if notice is None:
        if gaps.is_pruned(scope, seq):
            event_at(scope, seq)  # raises, and says so
        raise HolonError(
            "unknown", f"Event {seq} is not a notice of harm.", "`holon-node harm list` lists them."
        )
    return notice


def decide_notice(step: Step, seq: int, notice: Received, state: str) -> int:
    step.put(NOTICES, number_key(seq), notice.changed(state=state))
    approvals.settle(step, APPROVAL, str(seq))
    return history.record(step, Entry(f"harm.{state}", {"harm": notice.harm.hex()}, (STREAM,), follows=seq))


def _noticed(step: Step, arrival: Arrival[Notice, NoticeContent]) -> None:
    notice, ours = arrival.fields, arrival.content.event
    signed = None if ours is None else signed_header_at(step, ours)
    if ours is not None and gaps.is_pruned(step, ours):
        raise Refuse("pruned", "the event that the notice names has been pruned here")
    named = None if signed is None else open_known(step.view, signed)
    if named is None or (named.hash, named.sender, named.header.to) != (
        notice.envelope,
        step.id,
        arrival.sender,
    ):
        raise Refuse("not-ours", "the notice names no envelope that this holon sent to its sender")
    assert ours is not None
    if step.get(SEEN, number_key(ours) + notice.harm) is not None:
        return
    if len(list(step.scan(SEEN, number_key(ours)))) >= ABOUT_ONE_ENVELOPE:
        raise Refuse("busy", "too many notices name that envelope")
    name, said = peers.name_of(step, arrival.sender), arrival.content.text
    data = {
        "peer": arrival.sender,
        "name": name,
        "harm": notice.harm.hex(),
        "depth": notice.depth,
        "why": said,
        "text": f"{name} says that event {ours} ({event_at(step, ours).type}) led to harm.",
    }
    seq = history.record(
        step, Entry("harm.noticed", data, (STREAM, history.ALERTS), follows=ours), arrival.envelope
    )
    received = Received(
        harm=notice.harm,
        depth=notice.depth,
        sender=arrival.sender,
        event=ours,
        text=said,
        time_ms=step.time_ms,
    )
    step.put(SEEN, number_key(ours) + notice.harm, seq)
    step.put(NOTICES, number_key(seq), received)
    _apply_policy(step.because_of(seq), seq, received)


def _apply_policy(step: Step, seq: int, notice: Received) -> None:
    policy = SETTINGS.of(step).forward_harm
    if policy == "never":
        decide_notice(step, seq, notice, "dismissed")
        return
    if policy == "always" and step.if_possible(forward_notice, seq, None, True):
        return
    approvals.ask_owner(step, APPROVAL, str(seq))  # if that queue is full, `harm list` still shows it


def awaits_decision(scope: Scope, event: Expired) -> bool:
    """A notice that waits for the owner is kept, and so is the event that it names."""
    if event.signed is None:
        return False
    naming = (seq for _, seq in scope.scan(SEEN, number_key(event.seq)))
    notices = (scope.get(NOTICES, number_key(seq)) for seq in (event.seq, *naming))
    return any(notice is not None and notice.state == "waiting" for notice in notices)


def is_decided(scope: Scope, alert: Event) -> bool:
    notice = scope.get(NOTICES, number_key(alert.seq))
    return notice is None or notice.state != "waiting"


def forget(step: Step, event: Expired) -> None:
    key = number_key(event.seq)
    if event.type == "harm.noticed":
        step.put(NOTICES, key, None)
    elif event.signed is not None:
        step.clear(SEEN, key)


KIND = EnvelopeKind(evidence.NOTICE, Notice, NoticeContent, _noticed)
