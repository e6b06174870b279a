"""A holon may use the models and the budget of another on the same node, as a child uses its parent's."""

from collections.abc import Iterator

from holon_node.automation.agents.ledger import Spend
from holon_node.automation.agents.settings import MODELS, Agent, Limits
from holon_node.automation.workflows import groups, records
from holon_node.core.holons import HOLONS
from holon_node.core.steps import OWNER, Entry, Scope, Step
from holon_node.core.tables import table_of
from holon_protocol.values import Items, Value


class Sponsorship(Value):
    payer: str
    run: int | None = None  # the payer's run, whose budget is charged too
    tracks: Items[str] = ()  # the tracks of that run whose budgets are charged too
    track_limits: Items[str] = ()
    limits: str  # JSON, as each of track_limits is


SPONSORSHIPS = table_of("sponsorships", Sponsorship)
TOTALS = table_of("sponsored_totals", Spend)


def sponsor(step: Step, *, payer: str, run: int | None = None, limits: Limits | None = None) -> None:
    """`step` is that of the holon that will spend. `limits` are for all that it ever spends."""
    agents = {} if run is None else _agents_at_work(Scope(step.runtime, step.view, payer), run)
    terms = Sponsorship(
        payer=payer,
        run=run,
        tracks=tuple(agents),
        track_limits=tuple(each.budget.model_dump_json(exclude_none=True) for each in agents.values()),
        limits=(limits or Limits()).model_dump_json(exclude_none=True),
    )
    step.put(SPONSORSHIPS, b"", terms)


def _agents_at_work(scope: Scope, run_id: int) -> dict[str, Agent]:
    run = records.find(scope, run_id)
    return {
        track.name: agent
        for track in groups.definition(scope, run.definition).tracks
        if (agent := getattr(track, "agent", None)) and run.tracks[track.name].state == "running"
    }


def reconfigured(step: Step, entry: Entry) -> None:
    """A holon that the owner has given models pays for itself."""
    if step.get(SPONSORSHIPS) is not None and entry.data["author"] == OWNER and MODELS.of(step).named:
        release(step)


def release(step: Step) -> None:
    step.put(SPONSORSHIPS, b"", None)


def spent_by(scope: Scope) -> Spend:
    """What a sponsored holon has spent, including the holons that it sponsors in turn."""
    return scope.get(TOTALS) or Spend()


def chain(scope: Scope) -> Iterator[tuple[Scope, Sponsorship, Scope]]:
    """Who spends, on what terms, and who pays, from this holon up. It ends at a payer that has left."""
    seen = {scope.id}
    while (terms := scope.get(SPONSORSHIPS)) is not None and terms.payer not in seen:
        if (found := scope.view.get(HOLONS, terms.payer.encode())) is None or found.is_sealed:
            return
        seen.add(terms.payer)
        payer = Scope(scope.runtime, scope.view, terms.payer)
        yield scope, terms, payer
        scope = payer
