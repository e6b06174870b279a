"""Every check, in the order of a run. Each needs only the vital ones, and those that it names, before it."""

from holon_node.conformance import frame_monitor, task_tracker
from holon_node.conformance.checks import (
    ages,
    bundles,
    connections,
    disconnection,
    envelopes,
    handshake,
    identity,
    links,
    messages,
    recalls,
    receiver,
    requester,
    seats,
    sender,
    versions,
    worker,
)
from holon_node.conformance.results import Check

# Those from `seats` on change the connection for good, by a move, a gap in a channel or a disconnection.
_MODULES = (
    *(handshake, envelopes, identity, versions, links, ages, receiver, sender, messages, bundles),
    *(recalls, worker, requester, connections, seats, disconnection),
)

CHECKS: tuple[Check, ...] = (
    *frame_monitor.PASSIVE_CHECKS,
    task_tracker.MOVES,
    *(each for module in _MODULES for each in vars(module).values() if isinstance(each, Check)),
)
