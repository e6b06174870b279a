"""Follows the history of each holon that has a collector, and sends its spans at least once."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import trio

from holon_node.core import history
from holon_node.core.concerns import Concern, look_again
from holon_node.core.errors import HolonError
from holon_node.core.events import Filter, read_page
from holon_node.core.holons import HOLONS, all_holons
from holon_node.core.operations import Call
from holon_node.core.reports import as_time
from holon_node.core.runtime import Runtime
from holon_node.core.steps import NODE, Entry, Scope, Step
from holon_node.core.tables import number_table
from holon_node.gateways.telemetry.settings import SECTION
from holon_node.gateways.telemetry.spans import Span, span_of
from holon_node.upkeep.alerts import HttpRequest, Post, StatusError

EVERY_S = 5.0
LONGEST_RETRY_S = 300.0
BATCH_EVENTS = 200

_PATH = "/v1/traces"
_CURSOR_LAG = 5000  # with nothing to send the cursor is stored this seldom, since reading again is harmless
_TOLD_AFTER = 4  # failures in a row, so that a collector's restart is no concern

CURSORS = number_table("telemetry_cursors")
SINCE = number_table("telemetry_since")  # the time when the holon was given a collector

log = logging.getLogger(__name__)


@dataclass
class _Outage:
    error: HolonError
    failures: int
    retry_at: float


class _Progress:
    def __init__(self, runtime: Runtime) -> None:
        self.cursors: dict[str, int] = {}
        self.outages: dict[str, _Outage] = {}  # by the holon that names the collector


def reconfigure(step: Step, entry: Entry) -> None:
    """A new collector gets what happens from now on."""
    is_wanted = SECTION.of(step).url is not None
    if is_wanted == (step.get(SINCE) is None):
        step.put(SINCE, b"", step.time_ms if is_wanted else None)
        step.put(CURSORS, b"", history.head(step).seq if is_wanted else None)
    if is_wanted:
        step.transaction.after_commit((SINCE, step.id), partial(_try_again, step.runtime, step.id))


def _try_again(runtime: Runtime, holon_id: str) -> None:
    if (outage := runtime.part(_Progress).outages.get(holon_id)) is not None:
        outage.retry_at = 0  # its address may have been corrected
    runtime.signals.fire(SINCE)


def _source(scope: Scope) -> Scope | None:
    """The holon that names this one's collector: itself, or the one that made it as a child or a team."""
    while scope.get(SINCE) is None:
        if (parent := scope.holon.parent) is None or scope.view.get(HOLONS, parent.encode()) is None:
            return None
        scope = Scope(scope.runtime, scope.view, parent)
    return scope


async def run_exporter(runtime: Runtime) -> None:
    progress = runtime.part(_Progress)
    while True:
        if next(runtime.view.scan(SINCE), None) is None:
            await runtime.signals.wait(SINCE)
        await trio.sleep(EVERY_S)
        here = [each.id for each in all_holons(runtime.view)]
        progress.cursors = {each: progress.cursors[each] for each in here if each in progress.cursors}
        for holon_id in here:
            try:
                await _export(Call(runtime, holon_id, NODE), progress)
            except Exception as error:
                if not isinstance(error, HolonError):  # that is a damaged store, which is reported elsewhere
                    log.exception("Spans could not be exported")


async def _export(call: Call, progress: _Progress) -> None:
    while call.runtime.view.get(HOLONS, str(call.acting).encode()) is not None:
        scope = call.scope()
        if (source := _source(scope)) is None or scope.holon.hold is not None:
            return
        outage, stored = progress.outages.get(source.id), scope.get(CURSORS) or 0
        if outage is not None and trio.current_time() < outage.retry_at:
            return
        page = read_page(scope, Filter(), max(stored, progress.cursors.get(scope.id, 0)), BATCH_EVENTS)
        since = as_time(source.get(SINCE) or 0)  # a child may be older than its parent's collector
        recent = (each for each in page.events if source is scope or each.time >= since)
        spans = [span for each in recent if (span := span_of(scope, each)) is not None]
        if spans and not await _is_dealt_with(source, scope, spans, progress):
            return
        progress.cursors[scope.id] = page.cursor
        if spans or page.cursor >= stored + _CURSOR_LAG:
            with suppress(HolonError):  # on a full disk the cursor in memory has to do
                await call.decide(partial(_keep_cursor, page.cursor))
        if not page.more:
            return
        await trio.lowlevel.checkpoint()


def _keep_cursor(cursor: int, step: Step) -> None:
    step.put(CURSORS, b"", max(cursor, step.get(CURSORS) or 0))


async def _is_dealt_with(source: Scope, scope: Scope, spans: list[Span], progress: _Progress) -> bool:
    from holon_node.gateways.telemetry import otlp

    runtime, chosen = scope.runtime, SECTION.of(source)
    url = f"{(chosen.url or '').rstrip('/').removesuffix(_PATH)}{_PATH}"
    try:
        headers = {name.lower(): secret.reveal(source).strip() for name, secret in chosen.headers.items()}
        headers["content-type"] = "application/x-protobuf"
        await runtime.part(Post).send(HttpRequest(url, {}, headers, otlp.encode(scope.holon, spans)))
    except HolonError as error:
        if isinstance(error, StatusError) and error.status in (400, 413):  # it would refuse them for ever
            log.warning("%s: %d spans were dropped. %s", scope.holon.name, len(spans), error.problem)
            return True
        failures = (outage.failures if (outage := progress.outages.get(source.id)) else 0) + 1
        wait_s = min(EVERY_S * 2 ** min(failures - 1, 20), LONGEST_RETRY_S)
        progress.outages[source.id] = _Outage(error, failures, trio.current_time() + wait_s)
        if failures == _TOLD_AFTER:
            look_again(runtime, source.id)
        return False
    if progress.outages.pop(source.id, None) is not None:
        look_again(runtime, source.id)
    return True


def concerns(scope: Scope) -> Iterator[Concern]:
    outage = scope.runtime.part(_Progress).outages.get(scope.id)
    if outage is not None and outage.failures >= _TOLD_AFTER and scope.get(SINCE) is not None:
        fix = (
            "Start the collector, or check url and headers under [telemetry]. The spans wait in the history."
        )
        yield Concern("telemetry", "warning", "its spans cannot be sent.", fix, outage.error.problem)
