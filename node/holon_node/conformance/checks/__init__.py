"""Every check, in the order of a run. Each needs only the vital ones, and those that it names, before it."""

from holon_node.conformance import ledger, watching
from holon_node.conformance.checks import (
    ages,
    connections,
    envelopes,
    identity,
    links,
    messages,
    opening,
    parting,
    recalls,
    receiving,
    requester,
    seats,
    sending,
    versions,
    worker,
)
from holon_node.conformance.findings import Check

# Those from `seats` on change the tester's standing for good: a move, a gap, the end of the connection.
_MODULES = (
    *(opening, envelopes, identity, versions, links, ages, receiving, sending, messages),
    *(recalls, worker, requester, connections, seats, parting),
)

CHECKS: tuple[Check, ...] = (
    *watching.WATCHES,
    ledger.MOVES,
    *(each for module in _MODULES for each in vars(module).values() if isinstance(each, Check)),
)
