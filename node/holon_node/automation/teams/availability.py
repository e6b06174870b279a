"""Asks a peer whether it has room for work. An answer also shows that its holon is alive."""

from holon_node.automation.teams.settings import MEMBERSHIP
from holon_node.automation.workflows import Countdown, groups
from holon_node.core.envelope_kinds import Arrival, EnvelopeKind
from holon_node.core.grants import permits
from holon_node.core.runtime import Runtime
from holon_node.core.steps import Scope, Step
from holon_node.core.tables import table_of
from holon_node.core.timers import defer
from holon_node.peering.channels import outbox
from holon_node.peering.connections import peers
from holon_node.work.tasks import records as tasks
from holon_protocol.connections import State
from holon_protocol.tasks import Side
from holon_protocol.teams import ASK, TELL, Asking, Telling
from holon_protocol.values import Items, Value

_AGAIN_MS = 600_000  # a question can be lost with a restored home


class Availability(Value):
    """A peer's latest answer about one domain. Its countdowns have no length, and only measure an age."""

    free: int | None = None
    told: Countdown | None = None
    unanswered: Countdown | None = None  # since the first question that it has not answered
    asked: Countdown | None = None
    waking: Items[Items[str]] = ()  # the kind and subject of each timer that the answer sets off


LATEST = table_of("availability", Availability)


def started_ms(runtime: Runtime) -> int:
    return runtime.clock.steady_ms()


def _key(peer: str, domain: str) -> bytes:
    return f"{peer} {domain}".encode()


def of(scope: Scope, peer: str, domain: str) -> Availability:
    return scope.get(LATEST, _key(peer, domain)) or Availability()


def age_ms(scope: Scope, since: Countdown | None) -> float:
    return float("inf") if since is None else -since.left_ms(scope)


def silent_ms(scope: Scope, peer: str, domain: str) -> float:
    """Time in which this node was down does not count against anyone."""
    if (since := of(scope, peer, domain).unanswered) is None:
        return 0
    return min(age_ms(scope, since), scope.runtime.clock.steady_ms() - scope.runtime.part(started_ms))


def ask(step: Step, peer: str, domain: str, waking: tuple[str, str] | None = None) -> None:
    known, now = of(step, peer, domain), Countdown.start(step, 0)
    if known.unanswered is None or age_ms(step, known.asked) > _AGAIN_MS:
        outbox.post(step, peer, ASK, Asking(domain=domain))
        known = known.changed(asked=now, unanswered=known.unanswered or now)
    if waking is not None and waking not in known.waking:
        known = known.changed(waking=(*known.waking, waking)[-64:])
    step.put(LATEST, _key(peer, domain), known)


def free_for(scope: Scope, domain: str) -> int:
    for row in groups.every(scope):
        if row.paused and domain in groups.definition(scope, row.definition).serves:
            return 0
    held = sum(count for key, count in scope.scan(tasks.OPEN_COUNTS) if key.endswith(Side.WORKER.encode()))
    return max(0, MEMBERSHIP.of(scope).capacity - held)


def _asked(step: Step, arrival: Arrival[Value, Asking]) -> None:
    peer, domain = peers.peer_or_new(step, arrival.sender), arrival.content.domain
    may_know = peer.state is State.CONNECTED and permits(peer.allowed, "task", domain)
    outbox.post(step, peer.id, TELL, Telling(domain=domain, free=free_for(step, domain) if may_know else 0))


def _told(step: Step, arrival: Arrival[Value, Telling]) -> None:
    domain = arrival.content.domain
    if (known := of(step, arrival.sender, domain)).unanswered is not None:
        step.put(
            LATEST,
            _key(arrival.sender, domain),
            Availability(free=arrival.content.free, told=Countdown.start(step, 0)),
        )
        for kind, subject in known.waking:
            defer(step, kind, subject)


def forget(step: Step, peer: str) -> None:
    step.clear(LATEST, _key(peer, ""))


KINDS = (EnvelopeKind(ASK, Value, Asking, _asked), EnvelopeKind(TELL, Value, Telling, _told))
