"""A whole's side: hearing the concerns of its *parts*, the peers that let it observe them.

A whole asks each part once a link is up, and the part answers again whenever its concerns change. Nothing of
that is stored or numbered, so it passes any backlog and works on a full disk. An answer counts only while the
link that it came on lasts and no ping on it is overdue. After that the part is unknown, and its last concerns
are kept as stale.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import trio

from holon_node.core.concerns import Concern, look_again
from holon_node.core.envelope_kinds import Arrival
from holon_node.core.errors import HolonError
from holon_node.core.grants import permits
from holon_node.core.runtime import Runtime
from holon_node.core.steps import Entry, Scope, Step
from holon_node.peering.channels import Link, direct, links, routes
from holon_node.peering.connections import peers
from holon_node.upkeep.health import accounts
from holon_node.upkeep.health.records import Listed, Row, Slot
from holon_protocol import devices
from holon_protocol.connections import State
from holon_protocol.devices import Asking, ObserveContent, ObservedContent

PARTS = 100
PATIENCE_S = 3.0
RENEW_S = 600.0  # in case an answer was lost
POLL_S = 60.0  # for a part that does not tell of changes by itself
UNHEARD = "unheard"

_FIRST_RETRY_S = 0.5


@dataclass
class Part:
    id: str
    name: str
    link: Link | None = None  # on which it was asked
    asking: Asking | None = None
    asked_at: float | None = None  # since when a question is unanswered
    due_at: float = -math.inf
    tries: int = 0
    has_answered: bool = False  # on that link, and in time
    refuses: bool = False
    heard_ms: int | None = None
    concerns: tuple[Listed, ...] | None = None  # as last heard


class Parts:
    """The class is also the signal that a part is due to be asked."""

    def __init__(self, runtime: Runtime) -> None:
        self.of: dict[str, dict[str, Part]] = {}  # by whole, for those that have any
        self.counts: dict[str, int] = {}  # how many parts each holon has. Absent if its peers have changed


def parts_of(scope: Scope) -> list[Part]:
    state = scope.runtime.part(Parts)
    if scope.holon.hold is not None or scope.runtime.network is None:
        forget(scope.runtime, scope.id)
    elif scope.id not in state.counts:
        connected = (each for each in peers.all_peers(scope) if each.state is State.CONNECTED)
        found = [each for each in connected if permits(each.granted, "observe")]
        state.counts[scope.id], earlier = len(found), state.of.pop(scope.id, {})
        for peer in found[:PARTS]:
            part = earlier.get(peer.id) or Part(peer.id, peer.name)
            part.name = peer.name
            state.of.setdefault(scope.id, {})[peer.id] = part
            if part.refuses or peer.id not in earlier:
                part.due_at = -math.inf
                scope.runtime.signals.fire(Parts)
    return list(state.of.get(scope.id, {}).values())


def forget(runtime: Runtime, holon_id: str) -> None:
    state = runtime.part(Parts)
    state.of.pop(holon_id, None)
    state.counts.pop(holon_id, None)


def on_peers_changed(step: Step, entry: Entry) -> None:
    recount = partial(step.runtime.part(Parts).counts.pop, step.id, None)
    step.transaction.after_commit((Parts, step.id), recount)


def too_many_parts(scope: Scope) -> Iterator[Concern]:
    parts_of(scope)
    if (count := scope.runtime.part(Parts).counts.get(scope.id, 0)) > PARTS:
        text = f"it may observe {count} peers, and follows only {PARTS} of them."
        yield Concern("parts", "unknown", text, "Put some of them under wholes of their own.")


def is_heard(scope: Scope, part: Part) -> bool:
    return part.has_answered and not part.refuses and part.link is direct.link_to(scope, part.id)


def concerns_of_parts(scope: Scope, rows: dict[Slot, Row], since_ms: Callable[[Slot], int]) -> list[Listed]:
    """`rows` has what was last heard before a restart."""
    followed, found = parts_of(scope), []
    own_parts = {part.id for part in followed}
    for part in followed:
        told, heard_ms = part.concerns, part.heard_ms
        if told is None:
            stored = [row.concern for row in rows.values() if row.concern.via[:1] == (part.id,)]
            told = tuple(each for each in stored if each.slot != (part.id, UNHEARD))
            heard_ms = max((each.heard_ms for each in stored if each.heard_ms), default=None)
        # A holon's own word counts over what another has heard of it.
        current = [each for each in told if each.holon == part.id or each.holon not in own_parts]
        current = [each if each.since_ms else each.changed(since_ms=since_ms(each.slot)) for each in current]
        if is_heard(scope, part):
            found += current
            continue
        found.append(_unheard(scope, part, since_ms((part.id, UNHEARD)), heard_ms))
        for each in (each for each in current if each.level != "notice"):
            found.append(each if each.is_stale else each.changed(is_stale=True, heard_ms=heard_ms))
    return found


def _unheard(scope: Scope, part: Part, since_ms: int, heard_ms: int | None) -> Listed:
    text, fix = "it does not answer.", "If its machine is on, run `holon-node doctor` there: it may be held."
    if is_away := direct.link_to(scope, part.id) is None:
        text, fix = "it is out of reach.", "Look at its machine: is it on, and on the network?"
    elif part.refuses:
        text, fix = "it refuses to be observed.", "Run `holon-node allow PEER --add observe` on its machine."
    return Listed(
        holon=part.id,
        name=part.name,
        key=UNHEARD,
        level="unknown",
        text=text,
        fix=fix,
        since_ms=since_ms,
        via=(part.id,),
        told_by=part.name,
        heard_ms=heard_ms,
        # `node.silent` and `node.back` tell of that, after the time that the owner chose.
        has_own_alert=is_away,
        has_own_all_clear=is_away,
    )


def hear(scope: Scope, arrival: Arrival[Asking, ObservedContent]) -> None:
    """Takes a `devices.observed`, if it answers the question that stands."""
    runtime, seen = scope.runtime, arrival.content
    part = runtime.part(Parts).of.get(scope.id, {}).get(arrival.sender)
    if part is None or part.asking is None or part.asking.question != arrival.fields.question:
        return
    part.has_answered, part.refuses, part.asked_at, part.tries = True, seen.refused is not None, None, 0
    part.due_at = trio.current_time() + (POLL_S if seen.concerns is None else RENEW_S)
    if not part.refuses:
        part.heard_ms = scope.time_ms
        part.concerns = tuple(
            accounts.read_devices(part.id, part.name, seen)
            if seen.concerns is None
            else accounts.read_account(scope, part.id, part.name, seen.concerns)
        )
    look_again(runtime, scope.id)
    runtime.signals.fire(Part)


async def ask_afresh(runtime: Runtime, holon_ids: Iterable[str], patience_s: float = PATIENCE_S) -> None:
    """Returns once each part that is in reach has answered, or has had the time to."""
    scopes = [Scope(runtime, runtime.view, each) for each in holon_ids]
    asked = [(scope, part) for scope in scopes for part in parts_of(scope)]
    for scope, part in asked:
        part.due_at, part.tries = -math.inf, 0
        _ask_if_due(scope, part)
    runtime.signals.fire(Parts)
    with trio.move_on_after(patience_s):
        while any(part.asked_at is not None for _, part in asked):
            await runtime.signals.wait(Part)
    for _, part in asked:
        part.has_answered &= part.asked_at is None


async def follow_parts(runtime: Runtime) -> None:
    while True:
        due_at = math.inf
        for holon_id, followed in runtime.part(Parts).of.items():
            scope = Scope(runtime, runtime.view, holon_id)
            for part in followed.values():
                _ask_if_due(scope, part)
                due_at = min(due_at, part.due_at)
                if part.link and part.has_answered:  # in whole seconds, so that many links share a look
                    due_at = min(due_at, math.ceil(part.link.quiet_at))
        with trio.move_on_at(due_at):
            await runtime.signals.wait(Parts, links.CHANGED, routes.CHANGED)


def _ask_if_due(scope: Scope, part: Part) -> None:
    runtime, now, link = scope.runtime, trio.current_time(), direct.link_to(scope, part.id)
    # A machine that loses power closes nothing, and its link takes much longer to time out.
    if link is not part.link or (link and part.has_answered and now >= link.quiet_at):
        part.link, part.has_answered, part.asked_at, part.tries, part.due_at = link, False, None, 0, now
        look_again(runtime, scope.id)
        runtime.signals.fire(Part)
    if link is None:
        part.due_at = math.inf
    elif now >= part.due_at:
        if part.asked_at is None or part.asking is None:
            part.asking, part.asked_at = Asking(question=runtime.random(16)), now
        elif part.has_answered and now - part.asked_at >= PATIENCE_S:
            part.has_answered = False
            look_again(runtime, scope.id)
        part.due_at = now + min(_FIRST_RETRY_S * 2 ** min(part.tries, 16), POLL_S)
        part.tries += 1
        with suppress(HolonError):  # its key is missing, which is a concern of its own
            direct.send(scope, part.id, devices.OBSERVE, ObserveContent(concerns=True), part.asking)
