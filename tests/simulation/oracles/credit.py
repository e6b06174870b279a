"""Each balance is what CRED-SETTLE makes of the holon's tasks, and the other side's is its opposite."""

from itertools import combinations

_NAME = "credit"


def _owed_to_worker(task):
    objects = any(each.by == "requester" and each.verdict == "bad" for each in task.verdicts)
    return -task.stake if task.state == "failed" else task.price * (task.state == "completed" and not objects)


def _balance(view, peer_id):
    return view.balances[peer_id].balance if peer_id in view.balances else 0


def check(world, views):
    for member, view in views.items():
        for peer in view.peers.values():
            tasks = [each for each in view.tasks.values() if each.peer == peer.id]
            due = sum(_owed_to_worker(each) * (1 if each.side == "worker" else -1) for each in tasks)
            if (shown := _balance(view, peer.id)) != due:
                yield _NAME, f"{member.name} has {shown} with {peer.name}, and their tasks come to {due}"
    for one, other in combinations(views, 2):
        ours, theirs = _balance(views[one], other.id), _balance(views[other], one.id)
        world.trace.counts["balances other than 0"] += ours != 0
        if ours != -theirs:
            yield _NAME, f"{one.name} has {ours} with {other.name}, which has {theirs}"
        for member, peer in ((one, other), (other, one)):
            if (account := views[member].balances.get(peer.id)) and account.at_risk:
                yield _NAME, f"{member.name} has {account.at_risk} at risk with {peer.name}, and no open task"
