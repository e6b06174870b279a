"""`subscribe`, `unsubscribe` and `subscriptions`."""

import trio

from holon_node.core.durations import duration_ms
from holon_node.core.errors import HolonError, quoted
from holon_node.core.grants import StreamName
from holon_node.core.operations import Call, command, procedure, query
from holon_node.core.reports import Duration, Reference, Report
from holon_node.core.steps import Scope, Step
from holon_node.peering.channels import check_not_held
from holon_node.peering.connections import peers
from holon_node.peering.streams import reports, settings
from holon_node.peering.streams import subscriptions as stored
from holon_node.peering.streams.long_polls import Asker
from holon_node.peering.streams.reports import Following
from holon_node.peering.streams.subscriber import KINDS, Follower
from holon_protocol import limits
from holon_protocol.streams import AskContent

_LINK_S = 2.0  # for a link that is just coming up
_FIRST_ANSWER_S = 2.0


class Unsubscribed(Report):
    peer: str
    name: str
    stream: str


@procedure("subscribe")
async def subscribe(
    call: Call, peer: Reference, stream: StreamName, *, last: Duration | None = None, from_start: bool = False
) -> Following:
    """Follows a peer's stream from now on, from `last` ago or from its start. A repeat changes nothing."""
    scope = call.scope()
    check_not_held(scope)
    found = peers.connected_peer(scope, peer)
    if from_start and last is not None:
        raise HolonError("invalid", "Both a time and the start were given.", "Give one of them.")
    back_ms = limits.COUNT if from_start else 0 if last is None else duration_ms(last)
    key = stored.key_of(found.id, stream)
    cursor = None if scope.get(stored.SUBSCRIPTIONS, key) else await _try_out(scope, found, stream)

    def begin(step: Step) -> None:
        if (row := step.get(stored.SUBSCRIPTIONS, key)) is not None:
            if back_ms and back_ms != row.back_ms:
                problem = f"{step.holon.name} already follows {stream} of {quoted(found.name)}."
                raise HolonError(
                    "refused", problem, "To read earlier events, run `holon-node unsubscribe` first."
                )
            return
        if len(stored.every(step)) >= settings.SUBSCRIPTIONS:
            problem = f"A holon can follow {settings.SUBSCRIPTIONS} streams."
            raise HolonError("refused", problem, "Run `holon-node unsubscribe` for one first.")
        stored.begin(
            step, found.id, stream, is_commanded=True, back_ms=back_ms, cursor=None if back_ms else cursor
        )

    def standing() -> Following:
        for each in reports.followings(call.scope()):
            if (each.peer, each.stream) == (found.id, stream):
                return each
        raise HolonError("refused", "The subscription was ended meanwhile.", "Subscribe again.")

    await call.decide(begin)
    with trio.move_on_after(_FIRST_ANSWER_S):
        while standing().state == "waiting":
            await call.runtime.signals.wait(Follower)
    return standing()


async def _try_out(scope: Scope, peer: peers.PeerRecord, stream: str) -> bytes | None:
    """Raises if the peer is known not to share it. Returns its cursor for the present, if it answers."""
    asker = Asker(scope.runtime, scope.id, peer.id)
    with trio.move_on_after(_LINK_S):
        while asker.obstacle == "unreachable":
            await asker.change()
    answer = None if (obstacle := asker.obstacle) else await asker.ask(KINDS, AskContent(stream=stream), 0)
    state = "refused" if answer and answer.content.refused else obstacle
    if problem := state and reports.problem_of(scope, state, peer.name, stream):
        raise HolonError("refused", *problem)
    return answer.content.cursor if answer else None


@command("unsubscribe")
def unsubscribe(step: Step, peer: Reference, stream: StreamName) -> Unsubscribed:
    """Stops following a peer's stream, and forgets how far it was read. The events that came stay."""
    found = peers.find_peer(step, peer)
    name = quoted(found.name)
    if any(each == stream and found.id in ids for _, each, ids in stored.declared(step)):
        problem = f"holon.toml says to follow {stream} of {name}."
        raise HolonError("refused", problem, "Remove that under [streams], with `holon-node edit`.")
    if (row := step.get(stored.SUBSCRIPTIONS, stored.key_of(found.id, stream))) is None:
        problem = f"{step.holon.name} does not follow {stream} of {name}."
        raise HolonError("unknown", problem, "`holon-node subscriptions` lists what it follows.")
    stored.end(step, row)
    return Unsubscribed(peer=found.id, name=found.name, stream=stream)


@query("subscriptions")
def subscriptions(scope: Scope) -> list[Following]:
    """The streams that this holon follows, and how each stands."""
    return reports.followings(scope)
