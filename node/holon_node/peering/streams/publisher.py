"""Answers a subscriber's question with the events after its cursor."""

from contextlib import nullcontext

import trio

from holon_node.core import history
from holon_node.core.envelope_kinds import Arrival
from holon_node.core.events import Filter, Watchers
from holon_node.core.runtime import Runtime
from holon_node.core.steps import Scope
from holon_node.peering.streams import cursors, long_polls
from holon_node.peering.streams.allowances import Allowance
from holon_node.peering.streams.batches import Batch
from holon_node.peering.streams.long_polls import Question
from holon_protocol import streams
from holon_protocol.devices import Asking
from holon_protocol.streams import AskContent, TellContent

READINGS = "readings"
# A reading usually waits in memory for the next commit. For all its subscribers together, a node commits
# early this many times in a row, and then once in EARLY_COMMIT_S.
EARLY_COMMITS = 60
EARLY_COMMIT_S = 60.0

_PAUSE_S = 0.01  # between two reads of a long backlog


class _EarlyCommits:
    def __init__(self, runtime: Runtime) -> None:
        self._writer = runtime.writer
        self._allowance = Allowance()
        self._counted = -1

    @property
    def wait_s(self) -> float:
        return self._allowance.wait_s(EARLY_COMMITS, 1 / EARLY_COMMIT_S)

    def count(self) -> None:
        """One commit serves every subscriber, so it counts once."""
        if self._counted != self._writer.commits and not self.wait_s:
            self._counted = self._writer.commits
            self._allowance.spend(1)


def asked(scope: Scope, arrival: Arrival[Asking, AskContent]) -> None:
    stream, refusal = arrival.content.stream, TellContent(refused=streams.NOT_ALLOWED)
    long_polls.hold(
        scope, arrival, stream, (f"stream:{stream}",), _answer, kind=streams.TELL, refusal=refusal
    )


async def _answer(question: Question[AskContent]) -> TellContent:
    runtime, scope, ask = question.runtime, question.scope, question.content
    start = cursors.start_of(scope, ask.cursor, ask.back)
    batch = Batch(scope, ask.stream, start)
    early = runtime.part(_EarlyCommits)
    while True:
        wait_s = early.wait_s if ask.stream == READINGS else None
        is_watching = wait_s == 0
        watching = runtime.part(Watchers).watching(scope.id, Filter(stream=ask.stream))
        with watching if is_watching else nullcontext():
            if is_watching and not batch.more:
                commits = runtime.writer.commits
                await runtime.writer.catch_up()
                if runtime.writer.commits != commits:
                    early.count()
            batch.read()
            if batch.more and not batch.is_full:
                # A long search outlasts the asker's patience, and only a cursor makes its repeats alike.
                if ask.cursor is None:
                    return TellContent(cursor=cursors.cursor_at(scope, start.after), more=True)
                await trio.sleep(_PAUSE_S)
            elif batch.has_news or question.must_end:
                if is_watching and batch.has_news:
                    early.count()
                return batch.told(question.scope)
            else:
                await question.wait(history.topic(scope.id), within_s=wait_s or float("inf"))
