"""A holon with the private children and teams that it made, which end when it is removed."""

from holon_node.automation.teams import lifecycle
from holon_node.automation.teams.children import supervisor
from holon_node.core.holons import Holon, all_holons
from holon_node.core.steps import Scope, Step


def members(scope: Scope) -> list[Holon]:
    """The holon first, and each of the others after its maker. Stand-ins are not among them."""
    found = {scope.id: scope.holon}
    for holon in all_holons(scope.view, sealed_too=True):  # oldest first
        if holon.parent in found and not holon.stands_in:
            found[holon.id] = holon
    return list(found.values())


def shut_down(step: Step, why: str) -> None:
    """Retires the holon, and dissolves the teams that it founded. If it is a team, its founder learns."""
    if (founder := lifecycle.founder_of(step)) is not None and founder[1].state in ("forming", "active"):
        lifecycle.end(*founder, "dissolved", why)
    for team in lifecycle.live(step):
        lifecycle.end(step, team, "dissolved", why)
    if not step.holon.retired:
        supervisor.shut_down(step, why)


def is_supervising(scope: Scope) -> bool:
    """Whether a child has yet to be judged, which also removes its worktree."""
    return supervisor.busy(scope) is not None
