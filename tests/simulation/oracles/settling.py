"""Once the faults stop, all is delivered, both ends of a connection agree, and nobody is held for nothing."""

import trio

from holon_node.core.errors import HolonError
from tests.simulation.hosts import Down

_NAME = "settling"
_SHARING_S = 0.3  # an acknowledgement may wait 0.1 s for company at each end


async def unrest(world, owners, pairs):
    problems = [(_NAME, f"{host.name} is down") for host in world.hosts if not host.is_up]
    for member in world.members:
        if (health := await owners.look_after(member)) not in ("ok", "cannot-store"):
            problems.append((_NAME, f"{member.name} is {health}"))
            continue
        others = {each.id for pair in pairs if member in pair for each in pair}
        try:
            peers = [peer for peer in await member.api.peers(all=True) if peer.id in others]
        except (Down, HolonError) as error:
            problems.append((_NAME, f"{member.name} does not answer: {error!r}"))
            continue
        for peer in peers:
            if peer.undelivered:
                problems.append((_NAME, f"{member.name} has {peer.undelivered} undelivered for {peer.name}"))
    return problems


async def promptness(world, owners):
    """An acknowledgement may wait to share a commit, but on a quiet node it must not wait for a retry."""
    sender, to = pair = world.chance.sample(world.members, 2)
    await owners.send(pair)
    await trio.sleep(world.plan.hop_s + _SHARING_S)
    if any(each.undelivered for each in await sender.api.peers() if each.id == to.id):
        world.violate(_NAME, f"all is quiet, and {sender.name} is slow to store {to.name}'s acknowledgement")


def _ends(views, pair):
    one, other = pair
    return views[one].peers.get(other.id), views[other].peers.get(one.id)


def connections(world, views, pairs):
    for pair in pairs:
        names, ends = " and ".join(each.name for each in pair), _ends(views, pair)
        states = [str(end.state) if end else "disconnected" for end in ends]
        if states[0] != states[1] and set(states) != {"requested", "pending"}:
            yield _NAME, f"{names} take their connection to be {' and '.join(states)}"
        elif states[0] == "connected" and not _is_mirrored(*ends):
            told = [(each.allowed, each.granted) for each in ends]
            yield _NAME, f"{names} differ on what each allows and is granted: {told}"


def _is_mirrored(one, other):
    return (set(one.allowed), set(one.granted)) == (set(other.granted), set(other.allowed))


def is_open(world, views, pair):
    wanted = set(world.plan.permissions.split(","))
    return all(end and end.state == "connected" and set(end.allowed) == wanted for end in _ends(views, pair))


def openness(world, views, pairs):
    for pair in pairs:
        if not is_open(world, views, pair):
            yield _NAME, f"{pair[0].name} and {pair[1].name} cannot connect again"


def holds(world, views):
    for member, view in views.items():
        for event in view.of_type("holon.held", "channel.gap", "task.reconciled"):
            if event.data.get("why") != "moving":
                world.trace.counts[f"event: {event.type}"] += 1
                if not member.restored_s:
                    yield _NAME, f"{member.name} was never restored, and has {event.type}"
