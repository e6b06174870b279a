"""`spending`, and what `doctor` says of agents."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import date, timedelta
from typing import Annotated

from pydantic import Field

from holon_node.automation.agents import ledger, model_choice
from holon_node.automation.agents.ledger import RunOutcome, Spend
from holon_node.automation.agents.settings import BUDGET, MODELS, Limits
from holon_node.automation.agents.track import agent_of
from holon_node.automation.workflows import Group, groups
from holon_node.core import extras
from holon_node.core.concerns import Concern
from holon_node.core.durations import duration_ms
from holon_node.core.errors import HolonError
from holon_node.core.hooks import Finding
from holon_node.core.operations import query
from holon_node.core.reports import Report
from holon_node.core.runtime import Runtime
from holon_node.core.setting_types import Secret
from holon_node.core.steps import Scope, all_scopes
from holon_node.work.tasks import records as tasks
from holon_protocol.tasks import State


class Cost(Report):
    turns: float
    tokens: float
    money: float
    seconds: float


class DayCost(Cost):
    day: date


class ModelCost(Cost):
    model: str  # as its provider names it
    input: int
    output: int


class GroupCost(Cost):
    group: str
    runs: int  # that have ended
    useful: int  # completed, and not rated bad by their requester
    per_useful: Cost | None  # all that the ended runs cost, over the useful ones


class Spending(Report):
    today: DayCost
    day_budget: Cost
    run_budget: Cost
    total: Cost
    days: tuple[DayCost, ...]
    models: tuple[ModelCost, ...]
    groups: tuple[GroupCost, ...]


def _cost(spend: Spend, over: int = 1) -> dict[str, float]:
    whole = {
        "turns": spend.turns,
        "tokens": spend.tokens,
        "money": spend.micros / 1e6,
        "seconds": spend.time_ms / 1e3,
    }
    return {name: round(amount / over, 6) for name, amount in whole.items()}


def _allowed(limits: Limits) -> Cost:
    return Cost.model_validate(limits.model_dump() | {"seconds": duration_ms(limits.time or 0) / 1000})


def _is_useful(scope: Scope, outcome: RunOutcome) -> bool:
    if outcome.task is None or (task := tasks.get(scope, outcome.task)) is None:
        return outcome.state == "completed"
    return task.state is State.COMPLETED and not (task.their_rating and task.their_rating.verdict == "bad")


def _by_group(scope: Scope, first: str) -> Iterator[GroupCost]:
    spent: dict[str, Spend] = defaultdict(Spend)
    useful: dict[str, list[bool]] = defaultdict(list)
    for key, outcome in scope.scan(ledger.OUTCOMES):
        if outcome.day >= first and outcome.state != "open" and (cost := scope.get(ledger.RUNS, key)):
            spent[outcome.group] = spent[outcome.group].plus(cost)
            useful[outcome.group].append(_is_useful(scope, outcome))
    for name, total in sorted(spent.items()):
        good = sum(useful[name])
        each = Cost(**_cost(total, good)) if good else None
        yield GroupCost(group=name, runs=len(useful[name]), useful=good, per_useful=each, **_cost(total))


@query("spending", offline=True)
def spending(scope: Scope, *, days: Annotated[int, Field(ge=1, le=ledger.DAYS_KEPT)] = 30) -> Spending:
    """What models have cost this holon and those that it pays for, and what each useful outcome cost."""
    today, budget = date.fromisoformat(ledger.today(scope)), BUDGET.of(scope)
    first = (today - timedelta(days=days - 1)).isoformat()
    by_day = {key.decode(): each for key, each in scope.scan(ledger.DAYS) if key.decode() >= first}
    by_model: dict[str, Spend] = defaultdict(Spend)
    total = Spend()
    for key, each in scope.scan(ledger.MODELS, after=first.encode()):
        name = key[len(first) :].decode(errors="replace")
        by_model[name] = by_model[name].plus(each)
    for each in by_day.values():
        total = total.plus(each)
    return Spending(
        today=DayCost(day=today, **_cost(by_day.get(today.isoformat(), Spend()))),
        day_budget=_allowed(budget.day),
        run_budget=_allowed(budget.run),
        total=Cost(**_cost(total)),
        days=tuple(DayCost(day=date.fromisoformat(day), **_cost(each)) for day, each in by_day.items()),
        models=tuple(
            ModelCost(model=name, input=each.input, output=each.output, **_cost(each))
            for name, each in sorted(by_model.items())
        ),
        groups=tuple(_by_group(scope, first)),
    )


def _thinking(scope: Scope) -> list[Group]:
    defined = (groups.definition(scope, each.definition) for each in groups.every(scope))
    return [group for group in defined if any(map(agent_of, group.tracks))]


def model_concerns(scope: Scope) -> Iterator[Concern]:
    if not (thinking := _thinking(scope)):
        return
    try:
        source = model_choice.choices(scope, None)[0].source
    except HolonError as error:
        if not all(group.on_failure for group in thinking):
            yield Concern("model", "problem", "its agent tracks will fail.", error.fix, error.problem)
        return
    for called, model in MODELS.of(scope).named.items() if source.id == scope.id else ():
        about = f"its model {called}"
        if not extras.is_installed(model.provider):
            yield Concern(
                f"package:{called}", "problem", f"{about} needs the package {model.provider}.", extras.FIX
            )
        try:
            model_choice.Choice(called, model, scope).endpoint()
        except HolonError as error:
            yield Concern(f"model:{called}", "problem", f"{about} cannot be used.", error.fix, error.problem)
        has_login = model.key is not None or any(isinstance(each, Secret) for each in model.headers.values())
        if has_login and model.price is None:
            fix = "If it costs money, give it price = { input = ..., output = ... }, for a million tokens."
            yield Concern(
                f"price:{called}", "notice", f"{about} has no price, so no money budget holds it.", fix
            )
    today = scope.get(ledger.TODAY)
    if today is not None and today.warned and today.day == ledger.today(scope):
        fix = "See `holon-node spending`, and [budget] day."
        yield Concern("budget", "warning", "it has run into its budget for today.", fix, has_own_alert=True)


def check_agents(runtime: Runtime) -> Iterator[Finding]:
    for scope in all_scopes(runtime):
        if (thinking := _thinking(scope)) and all(group.on_failure for group in thinking):
            try:
                model_choice.choices(scope, None)
            except HolonError as error:
                yield Finding(level="ok", text=f"{error.problem} Its groups can do without one.")
