"""`alerts.test`."""

from holon_node.core.errors import HolonError
from holon_node.core.operations import Call, procedure
from holon_node.core.reports import as_time
from holon_node.upkeep.alerts.delivery import Notification, Post, request_for
from holon_node.upkeep.alerts.settings import SECTION, Way


@procedure("alerts.test", method="test_alerts")
async def send_test(call: Call) -> list[Way]:
    """Sends a test to each address under [alerts] now, and returns which there are."""
    scope = call.scope()
    if not (ways := SECTION.of(scope).ways):
        fix = 'Run `holon-node edit`, and under [alerts] write ntfy = "https://HOST/TOPIC" or a webhook.'
        raise HolonError("refused", f"{scope.holon.name} has nowhere to send alerts.", fix)
    alert = Notification(
        seq=None, time=as_time(scope.time_ms), type="alerts.test", text="This is a test. Alerts work."
    )
    for way in ways:
        await call.runtime.part(Post).send(request_for(call.scope(), way, [alert]))
    return list(ways)
