"""The code track: Python in a fresh sandbox, whose value is its last expression."""

import textwrap
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Annotated

from pydantic import AfterValidator

from holon_node.automation.sandbox import LONGEST_S, limits_of, run_code
from holon_node.automation.workflows import code_lint
from holon_node.automation.workflows.settings import Group, Track
from holon_node.automation.workflows.track_kinds import Done, Failed, TrackKind, Turn
from holon_node.core.durations import duration_ms
from holon_protocol.values import Text

SOURCE_BYTES = 256 * 1024


def _dedented(source: str) -> str:
    """People indent code to fit the table that it stands in."""
    return textwrap.dedent(source) if source.lstrip("\n").startswith((" ", "\t")) else source


Source = Annotated[Text, AfterValidator(_dedented)]


def _problems(needs: Sequence[code_lint.Needs], group: Group, track: Track, source: str) -> Iterator[str]:
    if track.timeout is not None and duration_ms(track.timeout) > LONGEST_S * 1000:
        yield "code may take at most 1h. Lower its timeout, and do the waiting in a wait_for track"
    if len(source.encode()) > SOURCE_BYTES:
        yield f"the code is longer than {SOURCE_BYTES >> 10} KiB. Split it up"
    else:
        yield from code_lint.problems(source, group.grants, needs)


async def _work(turn: Turn) -> Done | Failed:
    outcome = await run_code(
        turn.caller,
        turn.setting,
        variables=turn.variables,
        file=turn.track.file or f"<{turn.track.name}>",
        limits=limits_of(turn.caller.call.scope(), time=turn.track.timeout),
    )
    if (error := outcome.error) is None:
        return Done(outcome.value, outcome.output)
    kind = "timeout" if error.kind == "time" else error.kind
    return Failed(kind, error.message, error.line, outcome.output + error.traceback)


def code_kind(needs: Sequence[code_lint.Needs]) -> TrackKind:
    return TrackKind(
        key="code", setting=Source, problems=partial(_problems, needs), work=_work, takes_packed=True
    )
