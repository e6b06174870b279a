"""How a sensor or a guard records what happens to it, without waiting for the disk."""

from typing import Any

from holon_node.core import history
from holon_node.core.runtime import Runtime
from holon_node.core.steps import NODE, Cause, Entry
from holon_node.devices.journal import Journal

ALERT_EVERY_MS = 3_600_000  # for each cause, so that a flapping device cannot ring a phone all night


class Teller:
    def __init__(self, runtime: Runtime, holon: str, stream: str, subject: dict[str, str]) -> None:
        self._runtime = runtime
        self._holon = holon
        self._stream = stream
        self._subject = subject
        self._last_ms: dict[str, int] = {}

    def is_due(self, what: str, every_ms: int) -> bool:
        """A rate limit: True at most once in `every_ms` for each value of `what`."""
        now_ms = self._runtime.clock.steady_ms()
        if what in self._last_ms and now_ms - self._last_ms[what] < every_ms:
            return False
        self._last_ms[what] = now_ms
        return True

    def entry(self, event_type: str, *, alert: bool = False, **data: Any) -> Entry:
        kept = {key: value for key, value in data.items() if value is not None}
        streams = (self._stream, history.ALERTS) if alert else (self._stream,)
        return Entry(event_type, {**self._subject, **kept}, streams)

    def tell(
        self, entry: Entry, *, at_once: bool = True, source: str = NODE, cause: Cause | None = None
    ) -> None:
        self._runtime.part(Journal).note(self._holon, entry, at_once=at_once, source=source, cause=cause)

    def warn(self, event_type: str, text: str, **data: Any) -> None:
        """Records an alert. A repeat within the hour is a plain event, which waits for the next commit."""
        alert = self.is_due(f"{event_type} {data.get('reason')}", ALERT_EVERY_MS)
        self.tell(self.entry(event_type, alert=alert, text=text, **data), at_once=alert)
