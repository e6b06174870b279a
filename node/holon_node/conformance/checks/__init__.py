"""Every check, in the order of a run. Each needs only the vital ones, and those that it names, before it."""

from holon_node.conformance import frame_monitor, ledger
from holon_node.conformance.checks import (
    ages,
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
from holon_node.conformance.findings import Check

# Those from `seats` on change the tester's standing for good: a move, a gap, the end of the connection.
_MODULES = (
    *(handshake, envelopes, identity, versions, links, ages, receiver, sender, messages),
    *(recalls, worker, requester, connections, seats, disconnection),
)

CHECKS: tuple[Check, ...] = (
    *frame_monitor.WATCHES,
    ledger.MOVES,
    *(each for module in _MODULES for each in vars(module).values() if isinstance(each, Check)),
)
