"""How grants to code cover tasks: `task.offer:water` allows offers in the domain water."""

from typing import Any

from holon_node.core.errors import HolonError
from holon_node.core.operations import Exposure, GrantScope
from holon_node.core.reports import clean_lower
from holon_node.core.steps import Scope
from holon_node.work.tasks import records
from holon_protocol.charters import check_domain


def _parse_domain(typed: str) -> str:
    return check_domain(clean_lower(typed))


def _domain_of_task(scope: Scope, arguments: dict[str, Any], granted: list[str]) -> str | None:
    if not granted or "id" not in arguments:
        return arguments.get("domain")
    try:
        return records.find(scope, arguments["id"]).conditions.domain
    except HolonError:  # its message would tell of tasks in other domains
        raise HolonError("unknown", "There is no such task.", "task.list(domain=...) lists them.") from None


BY_DOMAIN = GrantScope("domain", _parse_domain, "domain")
BY_TASK = GrantScope("domain", _parse_domain, resolve=_domain_of_task)
MOVE = Exposure("once", scope=BY_TASK, agent_action=True)
