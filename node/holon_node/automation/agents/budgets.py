"""Holds spending within every budget that applies.

The most that a call can cost is charged, and on disk, before it is made; the rest is given back after it.
So neither a crash nor two runs at once can spend the same money twice.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial

import trio

from holon_node.automation.agents import ledger, sponsors
from holon_node.automation.agents.events import STREAM
from holon_node.automation.agents.ledger import Spend
from holon_node.automation.agents.record import Recorder
from holon_node.automation.agents.settings import BUDGET, Limits, Model
from holon_node.automation.workflows import decide_with_retry, records
from holon_node.core import history
from holon_node.core.durations import duration_ms
from holon_node.core.models import TokenUsage
from holon_node.core.operations import Call
from holon_node.core.steps import Entry, Scope, Step
from holon_node.core.tables import Table, number_key

_LEAST_OUTPUT = 256  # tokens; less is not worth asking for
_CACHE_WRITE = 1.25  # times the price of input, at Anthropic


class Exhausted(Exception):
    def __init__(self, meter: "Meter", what: str) -> None:
        limit = getattr(meter.limits, what)
        super().__init__(f"{meter.name} has too little left: {what} = {limit}. {meter.fix}")
        self.meter = meter


@dataclass(frozen=True)
class Meter:
    """One budget, with the row that counts what has been spent of it."""

    scope: Scope
    table: Table[Spend]
    key: bytes
    limits: Limits
    name: str = ""
    fix: str = ""
    presumed: Spend | None = None

    @property
    def spent(self) -> Spend:
        known = self.scope.get(self.table, self.key) or Spend()
        return known if self.presumed is None else known.plus(self.presumed)

    def left(self) -> dict[str, float]:
        spent, limits = self.spent, self.limits
        return {
            "turns": math.inf if limits.turns is None else limits.turns - spent.turns,
            "tokens": math.inf if limits.tokens is None else limits.tokens - spent.tokens,
            "money": math.inf if limits.money is None else round(limits.money * 1e6) - spent.micros,
            "time": math.inf if limits.time is None else duration_ms(limits.time) - spent.time_ms,
        }

    def charge(self, step: Step, spend: Spend, times: int = 1) -> None:
        own = _as(step, self.scope.id)
        own.put(self.table, self.key, (own.get(self.table, self.key) or Spend()).plus(spend, times))


@dataclass(frozen=True)
class Reservation:
    meters: tuple[Meter, ...]
    spend: Spend


def _as(step: Step, holon_id: str) -> Step:
    return Step(step.runtime, step.transaction, holon_id, step.source)


def cost_of(model: Model, usage: TokenUsage) -> Spend:
    micros = 0.0
    if (price := model.price) is not None:
        cached = min(max(usage.cached, 0), usage.input)
        fresh = usage.input - cached + max(usage.cache_written, 0) * (_CACHE_WRITE - 1)
        micros = fresh * price.input + usage.output * price.output
        micros += cached * (price.input if price.cached is None else price.cached)
    return Spend(
        turns=1, input=max(usage.input, 0), output=max(usage.output, 0), micros=max(math.ceil(micros), 0)
    )


def _holons_meters(scope: Scope, run_id: int | None, tracks: Mapping[str, Limits]) -> Iterator[Meter]:
    """A run that has ended still counts, or it could leave children behind to spend what it may not."""
    budget, name = BUDGET.of(scope), scope.holon.name
    if run_id is not None and ledger.knows_run(scope, run_id):
        for track, limits in tracks.items():
            key, called = records.track_key(run_id, track), f"The budget of the track {track}"
            yield Meter(scope, ledger.RUNS, key, limits, called, "Raise it, or ask for less.")
        fix = "Raise it in [budget] run, or ask for less."
        yield Meter(scope, ledger.RUNS, number_key(run_id), budget.run, f"{name}'s budget for one run", fix)
    fix = "Wait for the next day, or raise it in [budget] day."
    if (presumed := ledger.presumed_today(scope)) is not None:
        fix = (
            "Another copy may have spent it before `recover`. "
            "Wait for the next day, or raise turns, tokens, money and time in [budget] day."
        )
    key = ledger.today(scope).encode()
    yield Meter(scope, ledger.DAYS, key, budget.day, f"{name}'s budget for today", fix, presumed)


def after_recovery(step: Step, entry: Entry) -> None:
    """Counts the rest of today's budget as spent, since another copy of the holon may have spent it.

    The amount is fixed now, so an owner who raises the budget gets the difference.
    """
    left = Meter(step, ledger.DAYS, ledger.today(step).encode(), BUDGET.of(step).day).left()
    rest = {what: int(max(0, amount)) for what, amount in left.items()}
    spend = Spend(turns=rest["turns"], input=rest["tokens"], micros=rest["money"], time_ms=rest["time"])
    ledger.presume_spent(step, spend)


class TrackBudget:
    """Charges one track of one run to every budget that applies. Its lifetime counts as working time.

    Code outside a workflow has no run. An agent's code does not bill time, since the agent does.
    """

    def __init__(
        self, call: Call, run: int | None, track: str, limits: Limits, *, bills_time: bool = True
    ) -> None:
        self._bills_time = bills_time
        self.call = call
        self.run = run
        self._track = track
        self._limits = limits
        self.recorder = Recorder(call, run, track)  # all that is paid for is recorded
        self._billed_until = trio.current_time()

    def _meters(self, scope: Scope) -> Iterator[Meter]:
        yield from _holons_meters(scope, self.run, {self._track: self._limits})
        for spender, terms, payer in sponsors.chain(scope):
            limits = Limits.model_validate_json(terms.limits)
            name = f"The budget that {payer.holon.name} gave {spender.holon.name}"
            fix = "Give the next one more, or give this one [models] of its own."
            yield Meter(spender, sponsors.TOTALS, b"", limits, name, fix)
            tracks = zip(terms.tracks, map(Limits.model_validate_json, terms.track_limits), strict=True)
            yield from _holons_meters(payer, terms.run, dict(tracks))

    def tightest_on_time(self) -> Meter:
        return min(self._meters(self.call.scope()), key=lambda each: each.left()["time"])

    def _open(self, step: Step) -> list[Meter]:
        meters = list(self._meters(step))
        for meter in meters:
            if meter.table is ledger.DAYS:
                ledger.open_day(_as(step, meter.scope.id))
            elif meter.table is ledger.RUNS:
                ledger.open_run(_as(step, meter.scope.id), int.from_bytes(meter.key[:8]))
        return meters

    async def reserve(self, model: Model, input_tokens: int, max_output: int) -> Reservation:
        """Its `spend.output` is as much of `max_output` as can be paid for. Raises Exhausted."""
        written = input_tokens if model.provider == "anthropic" else 0

        def worst(output: int) -> Spend:
            return cost_of(model, TokenUsage(input=input_tokens, output=output, cache_written=written))

        def decide(step: Step) -> Reservation | Exhausted:
            meters, output = self._open(step), max_output
            for meter in meters:
                for what, most in _affordable_output(meter, model, worst(0)).items():
                    if most < min(_LEAST_OUTPUT, max_output):
                        return Exhausted(meter, what)
                    output = int(min(output, most))
            for each in [each for each in meters if each.table is ledger.DAYS]:
                meters.append(
                    Meter(each.scope, ledger.MODELS, each.key + model.model.encode()[:200], Limits())
                )
            for meter in meters:
                meter.charge(step, worst(output))
            return Reservation(tuple(meters), worst(output))

        if isinstance(held := await decide_with_retry(self.call, decide), Exhausted):
            raise held
        return held

    def settlement(self, reservation: Reservation, actual: Spend) -> Callable[[Step], None]:
        """Replaces a reservation with the real cost, in the same meters even if the day has changed."""
        actual = actual.changed(time_ms=self._unbilled_ms())

        def decide(step: Step) -> None:
            for meter in reservation.meters:
                meter.charge(step, reservation.spend, -1)
                meter.charge(step, actual)

        return decide

    async def close(self) -> None:
        def decide(spend: Spend, step: Step) -> None:
            for meter in self._open(step):
                meter.charge(step, spend)

        await decide_with_retry(self.call, partial(decide, Spend(time_ms=self._unbilled_ms())))

    def _unbilled_ms(self) -> int:
        since, self._billed_until = self._billed_until, trio.current_time()
        return math.ceil((self._billed_until - since) * 1000) if self._bills_time else 0

    async def report(self, exhausted: Exhausted) -> None:
        """An exhausted daily budget stops every agent, so the owner gets one alert about it."""

        def decide(step: Step) -> None:
            if ledger.is_first_warning(own := _as(step, exhausted.meter.scope.id)):
                data = {"text": str(exhausted)}
                history.record(own, Entry("agent.out_of_budget", data, (STREAM, history.ALERTS)))

        if exhausted.meter.table is ledger.DAYS:
            await decide_with_retry(self.call, decide)


def _affordable_output(meter: Meter, model: Model, for_input: Spend) -> dict[str, float]:
    """How many tokens of output each limit leaves room for."""
    left = meter.left()
    micros = left["money"] - for_input.micros
    per_token = model.price.output if model.price else 0
    return {
        "turns": math.inf if left["turns"] >= 1 else 0,
        "time": math.inf if left["time"] > 0 else 0,
        "tokens": left["tokens"] - for_input.input,
        "money": micros / per_token if per_token else math.inf if micros >= 0 or not for_input.micros else 0,
    }
