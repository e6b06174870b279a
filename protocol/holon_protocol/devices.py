"""Seeing a peer's devices, stopping its outputs, and tying ours to them. These envelopes are unnumbered."""

from typing import Annotated, Any, Final, Literal

from pydantic import BeforeValidator, Field, StringConstraints

from holon_protocol import limits
from holon_protocol.charters import Name
from holon_protocol.errors import Invalid
from holon_protocol.identity import HolonId
from holon_protocol.values import Count, Items, Text, Value, Word

OBSERVE = "devices.observe"
OBSERVED = "devices.observed"
STOP = "devices.stop"
STOPPED = "devices.stopped"
WATCH = "devices.watch"
WATCHED = "devices.watched"
EXTENSION = "ties"  # in the hello of a node that knows the last two

# The rules of a tie, the states of an output in one, and the reasons for refusing one.
WHILE_OPEN, INTERLOCK = "while_open", "interlock"
SAFE, UNKNOWN, WANTED, LEASED, UNSAFE = "safe", "unknown", "wanted", "leased", "unsafe"
NOT_ALLOWED: Final = "not-allowed"
NO_OUTPUT: Final = "no-output"
NOT_A_VALVE: Final = "not-a-valve"
CANNOT_STORE: Final = "cannot-store"

SENSORS = 128
OUTPUTS = 32
VALVES = 32  # of one pump
TIES = 128  # that one holon declares
ACCOUNTABILITIES = 32
SAYS = 200  # characters
POINTS = 288
BUCKETS = 320  # in statistics, of a sensor and of each usage
USAGES = 8
CONCERNS = 64
HOPS = 8  # the holons that a concern may have come through
KEY_CHARACTERS = 80
WORDS = 300  # characters in an explanation

DeviceName = Annotated[str, StringConstraints(pattern=r"^[a-z][a-z0-9_]{0,39}$")]


def _exact(number: object) -> object:
    if type(number) is int and abs(number) > limits.COUNT:  # as a float it would be another number
        raise ValueError("an integer must fit in 53 bits")
    return number


Number = Annotated[float, BeforeValidator(_exact)]
Seconds = Annotated[float, Field(ge=0), BeforeValidator(_exact)]
Share = Annotated[float, Field(ge=0, le=1)]
Words = Annotated[Text, Field(max_length=WORDS)]
Position = Annotated[int, Field(ge=0, le=100)]
State = Literal["on", "off"] | Position


class SensorStatus(Value):
    name: DeviceName
    state: Word  # ok, waiting, stale or fault
    value: Number | None = None  # only while it is ok
    unit: Annotated[Text, Field(max_length=16)] = ""
    age_s: Seconds | None = None  # of its latest good reading
    fault: Words | None = None


class ValveStatus(Value):
    """One entry of a pump's `while_open`."""

    name: Words
    state: Word  # open, shut or unknown
    left_s: Seconds  # of its lease, while it is open
    age_s: Seconds  # for so long the pump's node has known that state
    problem: Words | None = None


class OutputStatus(Value):
    name: DeviceName
    armed: bool
    safe: State
    commanded: State | None = None  # None while it only watches
    confirmed: State | Literal["unknown"]
    settled: bool  # its device has confirmed the latest command
    left_s: Seconds  # of the lease
    running_s: Seconds
    used_s: Seconds  # in the last 24 hours
    available_s: Seconds  # the longest lease that the limits allow now
    rest_s: Seconds
    manual_s: Seconds  # for so long the owner overrides code
    max_on_s: Seconds
    max_per_day_s: Seconds | None = None
    by: Words | None = None
    timer: bool  # the device has taken this lease into its own timer
    fallback: bool  # a sensor that it needs has failed
    problem: Words | None = None
    evidence: Word | None = None  # for the latest command: sent, echoed or confirmed
    can_confirm: bool | None = None
    presumed: bool | None = None  # no confirmation can be waited for, and nothing contradicts the command
    last_run_s: Seconds | None = None  # the length of its latest run so far, as that is charged
    idle_s: Seconds | None = None  # since that run is known to have ended, and 0 until then
    valves: Annotated[Items[ValveStatus], Field(max_length=VALVES)] | None = None  # of a pump


class AccountabilityStatus(Value):
    """A holon's own finding. The share of `over_s` that is neither `kept` nor `broken` is unknown."""

    name: Annotated[Text, Field(min_length=1, max_length=40)]
    says: Annotated[Text, Field(max_length=SAYS)]
    state: Word  # kept, broken or unknown
    evidence: Words = ""
    age_s: Seconds | None = None  # for so long it has been in that state
    over_s: Seconds
    kept: Share
    broken: Share


class Bucket(Value):
    """One period of one sensor: five minutes, unless statistics were asked for by another."""

    age_s: Seconds  # of its start
    count: Count
    mean: Number
    low: Number
    high: Number


class Span(Value):
    """What statistics are asked for."""

    by_s: Count  # the usual length of a period: 300, 3600 or 86400
    age_s: Seconds  # of its start
    length_s: Seconds
    only: DeviceName | None = None  # the one output or meter whose usage is wanted


class Total(Value):
    """An hour or a day of one output or meter."""

    age_s: Seconds  # of its start
    on_s: Seconds = 0
    unconfirmed_s: Seconds = 0  # the part of that which the device did not confirm
    runs: Count = 0  # that began in it
    litres: Number | None = None  # measured by a meter, and estimated for an output
    unknown_s: Seconds = 0  # for so long a meter's input had no value


class Usage(Value):
    name: DeviceName
    kind: Word  # output or meter
    totals: Annotated[Items[Total], Field(max_length=BUCKETS)] = ()


class Statistics(Value):
    timezone: Annotated[Text, Field(max_length=64)]
    first_age_s: Seconds | None = None  # of the oldest hour that the holon has
    unit: Annotated[Text, Field(max_length=16)] = ""
    series: Annotated[Items[Bucket], Field(max_length=BUCKETS)] = ()
    usage: Annotated[Items[Usage], Field(max_length=USAGES)] = ()
    usage_left_out: Count = 0
    unconverted: bool = False  # readings in another unit are left out
    incomplete: bool = False  # some could not be read, or have yet to be counted


class ToldConcern(Value):
    """Something that is wrong now, with the sender or with a holon that it observes."""

    holon: HolonId
    name: Name
    key: Annotated[Text, Field(min_length=1, max_length=KEY_CHARACTERS)]
    level: Word  # problem, unknown, warning or notice
    text: Words
    fix: Words | None = None
    age_s: Seconds
    via: Annotated[Items[HolonId], Field(max_length=HOPS)] = ()
    heard_s: Seconds | None = None
    stale: bool = False
    acknowledged: bool = False
    alerted: bool = False


class Asking(Value):
    """The fields of all these kinds. An answer repeats the question's."""

    question: Annotated[bytes, Field(min_length=16, max_length=16)]


class ObserveContent(Value):
    series: DeviceName | None = None
    accountabilities: bool | None = None
    concerns: bool | None = None
    statistics: Span | None = None


class ObservedContent(Value):
    refused: Word | None = None
    health: Word | None = None
    sensors: Annotated[Items[SensorStatus], Field(max_length=SENSORS)] = ()
    outputs: Annotated[Items[OutputStatus], Field(max_length=OUTPUTS)] = ()
    series: Annotated[Items[Bucket], Field(max_length=POINTS)] = ()
    accountabilities: Annotated[Items[AccountabilityStatus], Field(max_length=ACCOUNTABILITIES)] | None = None
    concerns: Annotated[Items[ToldConcern], Field(max_length=CONCERNS)] | None = None
    statistics: Statistics | None = None


class StopContent(Value):
    by: Any = None  # not a Name, since a bad one must not prevent the stop

    @property
    def person(self) -> str | None:
        """Who asked, by the sender's word."""
        try:
            return _Named.parse({"name": self.by}).name
        except Invalid:
            return None


class _Named(Value):
    name: Name


class Doubt(Value):
    """Why an output is not confirmed safe."""

    name: DeviceName
    evidence: Word | None = None
    final: bool = False  # its device cannot confirm, so no better answer will come
    problem: Words


class StoppedContent(Value):
    refused: Word | None = None
    safe: Annotated[Items[DeviceName], Field(max_length=OUTPUTS)] = ()
    unconfirmed: Annotated[Items[DeviceName], Field(max_length=OUTPUTS)] = ()
    doubts: Annotated[Items[Doubt], Field(max_length=OUTPUTS)] | None = None


class Tie(Value):
    rule: Word
    by: DeviceName  # the watcher's output
    output: DeviceName  # the watched one
    state: Word  # of `by`


class TieAnswer(Value):
    rule: Word
    by: DeviceName
    output: DeviceName
    state: Word  # of `output`
    refused: Word | None = None
    open_ms: Count = 0  # it is open, and its lease ends this long after the question arrived
    kept: bool = False  # it takes no lease until `by` is said to be safe
    presumed: bool = False  # its device cannot confirm


class WatchContent(Value):
    number: Count
    ties: Annotated[Items[Tie], Field(max_length=TIES)] = ()


class WatchedContent(Value):
    number: Count = 0  # of the question. 0 asks for one
    refused: Word | None = None
    ties: Annotated[Items[TieAnswer], Field(max_length=TIES)] = ()


SHAPES: dict[str, tuple[type[Value], type[Value]]] = {
    OBSERVE: (Asking, ObserveContent),
    OBSERVED: (Asking, ObservedContent),
    STOP: (Asking, StopContent),
    STOPPED: (Asking, StoppedContent),
    WATCH: (Asking, WatchContent),
    WATCHED: (Asking, WatchedContent),
}
