"""After a restore, asks each peer how their tasks stand, so that both sides end in the same state again.

What the peer has taken is what happened. The restored side adopts that, and then shows the peer whatever
it has done since, of which the peer takes only what would be a lawful move now.
"""

import math
from contextlib import suppress
from functools import partial
from itertools import islice

import trio

from holon_node.core import history
from holon_node.core.envelope_kinds import Arrival, EnvelopeKind, Refuse, Refused
from holon_node.core.errors import HolonError
from holon_node.core.operations import Call
from holon_node.core.runtime import Runtime
from holon_node.core.steps import NODE, Entry, Scope, Step
from holon_node.core.tables import PREFIX_BYTES
from holon_node.peering.channels import Link, links, outbox, routes
from holon_node.peering.connections import peers
from holon_node.work.tasks import incoming, peer_records, recalled_tasks, records, task_servers
from holon_node.work.tasks.records import INQUIRIES, Inquiry
from holon_protocol import recalls
from holon_protocol.connections import State
from holon_protocol.recalls import FIRST, LAST, PAGE_TASKS, CompareContent, ComparedContent, RecallContent
from holon_protocol.terms import About
from holon_protocol.values import Value

STEADY_MS = 120_000

_AGAIN_MS = 5000
_EXAMINED = 2000
_PAGE_BYTES = 4 * 1024 * 1024


def after_recovery(step: Step, entry: Entry) -> None:
    delivered = entry.data["delivered"]
    for peer, route in list(step.scan(routes.ROUTES)):
        if route.seat is None:
            continue
        earlier = step.get(INQUIRIES, peer)
        inquiry = _inquiry(step, earlier.floor if earlier else tuple(delivered.get(route.peer, (0, 0))))
        if route.kept or records.has_open(step, route.peer):
            _ask(step, route.peer, inquiry)
        else:  # a former peer may be gone for good, so it is not dialled, only asked when they meet
            step.put(INQUIRIES, peer, inquiry.changed(is_asked=False))
            step.signal(INQUIRIES)
    for record in list(records.open_tasks(step)):
        record = records.save(step, record.changed(inherited=True))
        if record.claim is not None:
            task_servers.fail_cut_short(step, record)
        elif record.timer_ms is not None and record.timer_ms <= step.time_ms:
            incoming.time_is_up(step, record.id)  # now, so that it wakes no group a second time


def after_gap(step: Step, entry: Entry) -> None:
    """The peer's moves are lost, and perhaps its answers. Had any of ours been, we would be held."""
    earlier = step.get(INQUIRIES, (peer := entry.data["peer"]).encode())
    inquiry = earlier or _inquiry(step, outbox.delivered(step, peer))
    step.put(INQUIRIES, peer.encode(), inquiry.changed(is_asked=False, after=None))
    step.signal(INQUIRIES)


async def ask_once_steady(runtime: Runtime) -> None:
    """Asks only on a link that lasts. Two running copies break each other's, and neither may speak yet."""
    while True:
        wait_ms = math.inf
        for holon, peer, link in _unasked(runtime):
            if link.clock_ms >= STEADY_MS:
                with suppress(HolonError):
                    await Call(runtime, holon, NODE).decide(partial(_ask_if_unasked, peer))
            wait_ms = min(wait_ms, max(STEADY_MS - link.clock_ms, _AGAIN_MS))
        with trio.move_on_after(wait_ms / 1000):
            await runtime.signals.wait(INQUIRIES, links.CHANGED, routes.CHANGED)


def _unasked(runtime: Runtime) -> list[tuple[str, str, Link]]:
    """Each holon and peer, with the link between them, if there is one."""
    found, up = [], runtime.part(links.Links).up
    for key, inquiry in runtime.view.scan(INQUIRIES):
        if not inquiry.is_asked:
            scope, peer = Scope(runtime, runtime.view, inquiry.holon), key[PREFIX_BYTES:].decode()
            if (route := routes.route_to(scope, peer)) and route.node in up and scope.holon.hold is None:
                found.append((scope.id, peer, up[route.node].link))
    return found


def _ask_if_unasked(peer: str, step: Step) -> None:
    inquiry = step.get(INQUIRIES, peer.encode())
    if inquiry is not None and not inquiry.is_asked and step.holon.hold is None:
        _ask(step, peer, inquiry)


def _inquiry(step: Step, floor: tuple[int, ...]) -> Inquiry:
    return Inquiry(holon=step.id, floor=floor, epoch=step.holon.seat.epoch, seq=history.head(step).seq)


def _ask(step: Step, peer: str, inquiry: Inquiry) -> None:
    step.put(INQUIRIES, peer.encode(), inquiry.changed(is_asked=True))
    # An empty page first: there may be a thousand peers, and most are not in reach at this moment.
    content = CompareContent(after=FIRST, through=FIRST, tasks={}, epoch=inquiry.epoch)
    outbox.post(step, peer, recalls.COMPARE, content)


def _page(step: Step, peer: str, after: str) -> tuple[dict[str, records.Record], str]:
    """The next tasks with that peer, and the id up to which that is all of them."""
    found = {}
    rows = islice(step.scan(records.TASKS, after=after.encode()), _EXAMINED)
    for examined, (_, record) in enumerate(rows, start=1):
        if record.peer == peer:
            found[record.id] = record
        if examined == _EXAMINED or len(found) == PAGE_TASKS:
            return found, record.id
    return found, LAST


def _compare(step: Step, arrival: Arrival[Value, CompareContent]) -> None:
    peer, asked = arrival.sender, arrival.content
    if peers.peer_or_new(step, peer).state is State.BLOCKED:
        raise Refuse("not-connected", "the holons are not connected")
    ours, through = _page(step, peer, asked.after) if asked.after < asked.through else ({}, asked.through)
    through, before = min(through, asked.through), outbox.sending(step, peer).posted_bytes
    for task_id in sorted(each for each in {*ours, *asked.tasks} if asked.after < each <= through):
        record = ours.get(task_id)
        if record is None or recalled_tasks.fingerprint(record) != asked.tasks.get(task_id):
            content = (
                RecallContent(answer=True)
                if record is None
                else recalled_tasks.write(step, record, answer=True)
            )
            outbox.post(step, peer, recalls.RECALL, content, fields=About(task=task_id))
        if outbox.sending(step, peer).posted_bytes - before >= _PAGE_BYTES:
            through = task_id
            break
    outbox.post(step, peer, recalls.COMPARED, ComparedContent(through=through, epoch=asked.epoch))
    if asked.through == FIRST and (inquiry := step.get(INQUIRIES, peer.encode())):
        _ask_on(step, peer, inquiry, inquiry.after or FIRST)  # restored too, it may have lost our question


def _compared(step: Step, arrival: Arrival[Value, ComparedContent]) -> None:
    peer, after = arrival.sender, arrival.content.through
    if (inquiry := step.get(INQUIRIES, peer.encode())) is None:
        return
    if arrival.content.epoch not in (None, inquiry.epoch):
        return  # it answers an earlier copy, which may have had tasks that we lack
    if inquiry.after is None and after != FIRST:
        return  # of a page whose recalls may lie in a gap
    if after == LAST:
        step.put(INQUIRIES, peer.encode(), None)
    elif inquiry.after is None or after > inquiry.after:
        _ask_on(step, peer, inquiry, after)


def _ask_on(step: Step, peer: str, inquiry: Inquiry, after: str) -> None:
    step.put(INQUIRIES, peer.encode(), inquiry.changed(is_asked=True, after=after))
    ours, through = _page(step, peer, after)
    tasks = {task_id: recalled_tasks.fingerprint(record) for task_id, record in ours.items()}
    content = CompareContent(after=after, through=through, tasks=tasks, epoch=inquiry.epoch)
    outbox.post(step, peer, recalls.COMPARE, content)


def _unanswered(step: Step, refused: Refused[Value, CompareContent]) -> None:
    step.put(INQUIRIES, refused.peer.encode(), None)
    text = f"{peers.name_of(step, refused.peer)} would not compare tasks, so its own may differ."
    data = {"peer": refused.peer, "kind": recalls.COMPARE, "reason": refused.reason, "text": text}
    history.record(step, Entry("channel.refused", data, ("channels", history.ALERTS)), refused.refusal)


def _recalled(step: Step, arrival: Arrival[About, RecallContent]) -> None:
    peer, task_id = arrival.sender, arrival.fields.task
    thread = recalled_tasks.read(step.id, peer, task_id, arrival.content, arrival.origin)
    record, inquiry = records.get(step, task_id), step.get(INQUIRIES, peer.encode())
    if record is not None and (record.peer != peer or (thread and thread.course.side is not record.side)):
        return
    if not arrival.content.answer:
        if record is not None and thread is not None:
            peer_records.catch_up(step, record, thread)
    elif inquiry is not None:
        ours = Step(step.runtime, step.transaction, step.id, NODE, step.cause)
        record = peer_records.give_way(ours, inquiry, record, thread, peer, arrival.content.state)
        if record is not None and thread is not None:
            outbox.post(
                step,
                peer,
                recalls.RECALL,
                recalled_tasks.write(step, record, answer=False),
                fields=arrival.fields,
            )


KINDS = (
    EnvelopeKind(recalls.COMPARE, Value, CompareContent, _compare, refused=_unanswered),
    EnvelopeKind(recalls.COMPARED, Value, ComparedContent, _compared),
    EnvelopeKind(recalls.RECALL, About, RecallContent, _recalled),
)
