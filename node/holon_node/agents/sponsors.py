"""A holon may think at the expense of another on the same node, with that one's models."""

from collections.abc import Iterator

from holon_node.agents.ledger import Spend
from holon_node.agents.settings import Limits
from holon_node.core.holons import HOLONS
from holon_node.core.steps import Scope, Step
from holon_node.core.tables import table_of
from holon_protocol.values import Value


class Sponsorship(Value):
    payer: str
    run: int | None = None  # the payer's, whose budget this also comes out of
    limits: str  # JSON


SPONSORSHIPS = table_of("sponsorships", Sponsorship)
TOTALS = table_of("sponsored_totals", Spend)


def sponsor(step: Step, *, payer: str, run: int | None = None, limits: Limits | None = None) -> None:
    """`step` is that of the holon that will spend. `limits` are for all that it ever spends."""
    written = (limits or Limits()).model_dump_json(exclude_none=True)
    step.put(SPONSORSHIPS, b"", Sponsorship(payer=payer, run=run, limits=written))


def release(step: Step) -> None:
    step.put(SPONSORSHIPS, b"", None)


def spent_by(scope: Scope) -> Spend:
    """With all that those spent whom it sponsors in turn."""
    return scope.get(TOTALS) or Spend()


def chain(scope: Scope) -> Iterator[tuple[Scope, Sponsorship, Scope]]:
    """Who spends, on what terms, and who pays, from this holon up. It ends at a payer that has left."""
    seen = {scope.id}
    while (terms := scope.get(SPONSORSHIPS)) is not None and terms.payer not in seen:
        if scope.view.get(HOLONS, terms.payer.encode()) is None:
            return
        seen.add(terms.payer)
        payer = Scope(scope.runtime, scope.view, terms.payer)
        yield scope, terms, payer
        scope = payer
