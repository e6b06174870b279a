"""`alerts.test`."""

from typing import Literal

from holon_node.core.errors import HolonError
from holon_node.core.operations import Call, procedure
from holon_node.core.reports import as_time
from holon_node.upkeep.alerts.delivery import Notification, Post, ping_request, request_for
from holon_node.upkeep.alerts.settings import SECTION


@procedure("alerts.test", method="test_alerts")
async def send_test(call: Call) -> list[Literal["ntfy", "webhook", "ping"]]:
    """Sends a test to each address under [alerts] now, and returns which there are."""
    scope = call.scope()
    ways, pings = SECTION.of(scope).ways, SECTION.of(scope).ping is not None
    if not ways and not pings:
        fix = 'Run `holon-node edit`, and under [alerts] write ntfy = "https://HOST/TOPIC" or a webhook.'
        raise HolonError("refused", f"{scope.holon.name} has nowhere to send alerts.", fix)
    alert = Notification(
        seq=None, time=as_time(scope.time_ms), type="alerts.test", text="This is a test. Alerts work."
    )
    for way in ways:
        await call.runtime.part(Post).send(request_for(call.scope(), way, [alert]))
    if not pings:
        return list(ways)
    await call.runtime.part(Post).send(ping_request(call.scope()))
    return [*ways, "ping"]
