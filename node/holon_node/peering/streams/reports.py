"""How each subscription stands, for `subscriptions` and as concerns."""

from collections.abc import Iterator
from datetime import datetime
from typing import Literal

from holon_node.core.concerns import Concern
from holon_node.core.errors import quoted
from holon_node.core.reports import Report, as_time
from holon_node.core.steps import Scope
from holon_node.peering.connections import peers
from holon_node.peering.streams import subscriptions
from holon_node.peering.streams.subscriber import Followers, State

# Each state that will not end by itself: what is wrong, and what to do.
_PROBLEMS = {
    "refused": (
        "{name} does not share its stream {stream} with {us}.",
        "Its owner can allow that with `holon-node allow PEER --add stream:{stream}`.",
    ),
    "unsupported": (
        "The node of {name} does not share streams.",
        "It runs an earlier version, or another implementation. Its owner can upgrade it.",
    ),
    "disconnected": (
        "{name} is not connected, so its stream {stream} cannot be followed.",
        "Run `holon-node connect`, or `holon-node unsubscribe`.",
    ),
    "unknown-peer": (
        "holon.toml follows the stream {stream} of {name}, which is not the name of exactly one peer.",
        "Connect with it, or correct [streams]. `holon-node peers` lists the names.",
    ),
    "throttled": (
        "The stream {stream} of {name} brings more than a day's limit, so its events come late.",
        "Raise `max_per_day` under [streams] in holon.toml, or run `holon-node unsubscribe`.",
    ),
}


class Following(Report):
    """One subscription."""

    peer: str | None  # None while the name in holon.toml is not that of one peer
    name: str
    stream: str
    state: State | Literal["unknown-peer"]
    declared: bool  # in holon.toml
    heard: datetime | None = None  # the peer's latest answer, since this node started
    problem: str | None = None
    fix: str | None = None


def problem_of(scope: Scope, state: str, name: str, stream: str) -> tuple[str, str] | None:
    if (words := _PROBLEMS.get(state)) is None:
        return None
    blanks = {"name": quoted(name), "stream": stream, "us": scope.holon.name}
    return words[0].format(**blanks), words[1].format(**blanks)


def followings(scope: Scope) -> list[Following]:
    declared, rows = list(subscriptions.declared(scope)), subscriptions.every(scope)
    places, found = {(row.peer, row.stream) for row in rows}, []
    for row in rows:
        follower = scope.runtime.part(Followers).of(row)
        found.append(
            Following(
                peer=row.peer,
                name=peers.name_of(scope, row.peer),
                stream=row.stream,
                state="held" if scope.holon.hold else follower.state if follower else "waiting",
                declared=any(stream == row.stream and row.peer in ids for _, stream, ids in declared),
                heard=as_time(follower.heard_ms) if follower and follower.heard_ms is not None else None,
            )
        )
    found += (
        Following(peer=None, name=reference, stream=stream, state="unknown-peer", declared=True)
        for reference, stream, ids in declared
        if not any((each, stream) in places for each in ids)
    )
    return sorted((_explained(scope, each) for each in found), key=lambda each: (each.name, each.stream))


def _explained(scope: Scope, following: Following) -> Following:
    problem, fix = problem_of(scope, following.state, following.name, following.stream) or (None, None)
    return following.model_copy(update={"problem": problem, "fix": fix})


def concerns(scope: Scope) -> Iterator[Concern]:
    for each in followings(scope):
        key = f"subscription:{each.peer or each.name}/{each.stream}"
        if each.problem is not None:
            yield Concern(key, "warning", each.problem, each.fix or "")
        elif each.state in ("waiting", "unreachable") and scope.runtime.network is not None:
            text = f"the stream {each.stream} of {quoted(each.name)} cannot be heard, so its events wait."
            is_away = each.state == "unreachable"  # `node.silent` and `node.back` tell of that
            fix = "Look at its machine: is it on, and on the network?"
            yield Concern(key, "unknown", text, fix, has_own_alert=is_away, has_own_all_clear=is_away)
