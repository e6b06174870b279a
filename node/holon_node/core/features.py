"""A Feature lists what one folder adds to the node. The core knows features only through this."""

from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any, TypeVar

from holon_node.core.concerns import Concern, Watch, look_after_commit
from holon_node.core.config import Section
from holon_node.core.envelope_kinds import EnvelopeKind
from holon_node.core.event_types import EventType, Family
from holon_node.core.hooks import Audience, Expired, Finding, Objection, Pinned, Proposal, Reserved
from holon_node.core.operations import Call, Feed, GrantScope, Operation
from holon_node.core.runtime import Runtime
from holon_node.core.steps import Entry, Event, Scope, Step
from holon_node.core.tables import Table
from holon_protocol.devices import AccountabilityStatus

T = TypeVar("T")


@dataclass(frozen=True)
class Annex:
    """Data that belongs to an event but is stored apart, so that the event's readers do not get it."""

    size: Callable[[Scope, int], int]  # in bytes, by the event's number. Retention counts it as the event's
    problem: Callable[[Scope, Event], str | None]  # for `verify`: why it is not what the event vouches for


@dataclass(frozen=True, kw_only=True)
class Feature:
    operations: Sequence[Operation[..., Any]] = ()
    feeds: Sequence[Feed[..., Any]] = ()
    envelopes: Sequence[EnvelopeKind[Any, Any]] = ()
    # By frame type: handler(runtime, link, frame). The link reads nothing more until the handler returns.
    frames: Mapping[str, Callable[[Runtime, Any, Any], Awaitable[None]]] = field(default_factory=dict)
    extensions: Sequence[str] = ()  # for the node's hello, so that peers know what they may send
    tables: Sequence[Table[Any]] = ()
    sections: Sequence[Section[Any]] = ()
    events: Sequence[Family] = ()  # from the feature's events.py
    # The handlers of deferred work, by kind. Each is handed the subject: see core/timers.py.
    timers: Mapping[str, Callable[[Step, str], None]] = field(default_factory=dict)
    jobs: Mapping[str, Callable[[Call, str], Awaitable[Callable[[Step], object]]]] = field(
        default_factory=dict
    )
    # By event type. They run inside the transaction that records the event.
    reactions: Mapping[str, Callable[[Step, Entry], None]] = field(default_factory=dict)
    admissions: Sequence[Callable[[Scope, Proposal], Objection | None]] = ()
    # The receipts that a holon shows with its card, and what to do with those that another holon shows.
    references: Sequence[Callable[[Scope, Audience], Sequence[bytes]]] = ()
    on_references: Sequence[Callable[[Step, str, Sequence[bytes]], None]] = ()
    pins: Sequence[Callable[[Scope], Pinned]] = ()
    # Like `pins`, for events too many to list. Each is asked about one event, and returns True to keep it.
    needs: Sequence[Callable[[Scope, Expired], bool]] = ()
    # They run in the transaction that prunes an event, and delete the rows that only served that event.
    on_prune: Sequence[Callable[[Step, Expired], None]] = ()
    # They make the feature's tables agree again, once `repair` has dropped rows from the tables named.
    repairs: Sequence[Callable[[Step, Set[str]], None]] = ()
    annexes: Mapping[str, Annex] = field(default_factory=dict)  # by event type
    # Each says why a held holon cannot be copied to another node yet, or returns None.
    busy: Sequence[Callable[[Scope], str | None]] = ()
    # Each gives the present value of a holon's good sensors, as the events that would record them.
    readings: Sequence[Callable[[Scope], Iterable[Entry]]] = ()
    # By operation. Each is handed the sandbox's Caller and its arguments, and may refuse or change them.
    guards: Mapping[str, Callable[[Any, dict[str, Any]], None]] = field(default_factory=dict)
    # Background tasks that run as long as the node. One that meets a damaged row is restarted after a pause.
    services: Sequence[Callable[[Runtime], Awaitable[None]]] = ()
    # They run at a clean shutdown, before the services stop. Each must be safe to run twice.
    closings: Sequence[Callable[[Runtime], Awaitable[None]]] = ()
    reserved: Sequence[Callable[[Scope], Iterable[Reserved]]] = ()
    # By an alert's type: whether its cause has been dealt with, so that `doctor` no longer lists it.
    settled: Mapping[str, Callable[[Scope, Event], bool]] = field(default_factory=dict)
    # What is wrong now with a holon, and with the machine that all holons share: see core/concerns.py.
    concerns: Sequence[Watch] = ()
    machine_concerns: Sequence[Callable[[Runtime], Iterable[Concern]]] = ()
    # How a holon keeps its accountabilities, for the lower layers that tell its peers and its agents.
    accountabilities: Sequence[Callable[[Scope], Iterable[AccountabilityStatus]]] = ()
    # What else `doctor` says: facts and advice about the setup. A present fault is a concern.
    checks: Sequence[Callable[[Runtime], Iterable[Finding]]] = ()
    # By HTTP path, or by a prefix that ends in a slash. Each makes an ASGI application, at its first request.
    # That is served on the control socket and on the listener for programs, and must authenticate by itself,
    # unless the scope's `is_owner` is true.
    routes: Mapping[str, Callable[[Runtime], Any]] = field(default_factory=dict)
    # The grants that its routes ask of a token, each with what may follow the colon.
    token_grants: Mapping[str, GrantScope | None] = field(default_factory=dict)


class Features:
    """All that a node's features declare, by name. `features_of` gives a running node's."""

    def __init__(self, features: Sequence[Feature]) -> None:
        self.operations = _by_name((each.name, each) for f in features for each in f.operations)
        self.feeds = _by_name((each.name, each) for f in features for each in f.feeds)
        self.envelopes = _by_name((each.name, each) for f in features for each in f.envelopes)
        self.frames = _by_name(each for f in features for each in f.frames.items())
        self.extensions = tuple(each for f in features for each in f.extensions)
        self.tables = _by_name((each.name, each) for f in features for each in f.tables)
        self.sections = _by_name((each.name, each) for f in features for each in f.sections)
        self.timers = _by_name(each for f in features for each in f.timers.items())
        self.jobs = _by_name(each for f in features for each in f.jobs.items())
        families = [each for f in features for each in f.events]
        self.event_families = {each.name: each.default for each in families if not each.is_open}
        self.event_types = _by_name((each.name, each) for family in families for each in family.types)
        self.admissions = [each for f in features for each in f.admissions]
        self.references = [each for f in features for each in f.references]
        self.on_references = [each for f in features for each in f.on_references]
        self.pins = [each for f in features for each in f.pins]
        self.needs = [each for f in features for each in f.needs]
        self.on_prune = [each for f in features for each in f.on_prune]
        self.repairs = [each for f in features for each in f.repairs]
        self.annexes = _by_name(each for f in features for each in f.annexes.items())
        self.busy = [each for f in features for each in f.busy]
        self.readings = [each for f in features for each in f.readings]
        self.guards = _by_name(each for f in features for each in f.guards.items())
        self.services = [each for f in features for each in f.services]
        self.closings = [each for f in features for each in f.closings]
        self.reserved = [each for f in features for each in f.reserved]
        self.settled = _by_name(each for f in features for each in f.settled.items())
        self.concerns = [each for f in features for each in f.concerns]
        self.machine_concerns = [each for f in features for each in f.machine_concerns]
        self.accountabilities = [each for f in features for each in f.accountabilities]
        self.checks = [each for f in features for each in f.checks]
        self.routes = _by_name(each for f in features for each in f.routes.items())
        self.token_grants = _by_name(each for f in features for each in f.token_grants.items())
        self.reactions: dict[str, list[Callable[[Step, Entry], None]]] = defaultdict(list)
        for feature in features:
            for event_type, reaction in feature.reactions.items():
                self.reactions[event_type].append(reaction)
        for event_type in dict.fromkeys(each for watch in self.concerns for each in watch.after):
            self.reactions[event_type].append(look_after_commit)

    def declaration_of(self, event_type: str) -> EventType | None:
        """None for a type outside the node's own families, which an owner or their code has emitted."""
        return self.event_types.get(event_type) or self.event_families.get(event_type.partition(".")[0])

    def is_lasting(self, event_type: str) -> bool:
        return (declared := self.declaration_of(event_type)) is not None and declared.lasting


def operations_in(*modules: ModuleType) -> list[Operation[..., Any]]:
    """Every operation that the modules declare, so that a new one needs no entry in its Feature."""
    found = ((module, each) for module in modules for each in vars(module).values())
    return [each for module, each in found if isinstance(each, Operation) and each.module == module.__name__]


def tables_in(*modules: ModuleType) -> list[Table[Any]]:
    """Every table that the modules declare or import."""
    return [each for module in modules for each in vars(module).values() if isinstance(each, Table)]


def features_of(runtime: Runtime) -> Features:
    """Not an attribute of Runtime, because a Feature's hooks take a Runtime and the imports would circle."""
    return runtime.part(_index)


def _index(runtime: Runtime) -> Features:
    return Features(runtime.declarations)


def _by_name(pairs: Iterable[tuple[str, T]]) -> dict[str, T]:
    found: dict[str, T] = {}
    for name, each in pairs:
        if found.setdefault(name, each) is not each:
            raise ValueError(f"two features declare {name!r}")
    return found


def objection_to(scope: Scope, proposal: Proposal) -> Objection | None:
    for check in features_of(scope.runtime).admissions:
        if (objection := check(scope, proposal)) is not None:
            return objection
    return None


def accountabilities_of(scope: Scope) -> tuple[AccountabilityStatus, ...]:
    return tuple(each for hook in features_of(scope.runtime).accountabilities for each in hook(scope))


def references_for(scope: Scope, audience: Audience) -> tuple[bytes, ...] | None:
    hooks = features_of(scope.runtime).references
    return tuple(each for hook in hooks for each in hook(scope, audience)) or None


def take_references(step: Step, subject: str, shown: Sequence[bytes] | None) -> None:
    for hook in features_of(step.runtime).on_references if shown else ():
        hook(step, subject, shown or ())
