"""The process in which a running node replays a holon's own history, for the dashboard's preview.

Each line on its stdin and stdout is one JSON object. It reads its job, and then prints `ask` for each
operation whose answer it needs, `progress` now and then, and at last `report` or `error`. It never opens the
home, so it cannot stand in the way of a node that restarts, and it ends as soon as its stdin closes.
"""

import json
import os
import sys
import threading
from dataclasses import replace
from typing import Any

from holon_node.assembly.features import FEATURES
from holon_node.core.errors import HolonError
from holon_node.core.features import Features
from holon_node.replay import comparison, engine
from holon_node.replay.subject import subject_of
from holon_node.upkeep.holons import setting_operations

_TOTALS = {"__all__": {"stretches"}}
_UNLISTED: Any = {"decisions": True, "settings": True, "outputs": _TOTALS}


def _say(**message: Any) -> None:
    print(json.dumps(message), flush=True)


def _hear() -> Any:
    if not (line := sys.stdin.buffer.readline()):
        sys.exit(1)
    return json.loads(line)


def _ask(operation: str, **arguments: Any) -> Any:
    _say(ask=operation, arguments=arguments)
    return _hear()


def _end_with_stdin() -> None:
    os.read(0, 1)
    os._exit(1)


def main() -> None:
    job = _hear()
    try:
        subject = subject_of(None, _ask)
        recording = comparison.from_history(subject, _ask, job["span_ms"], job["now_ms"])
        threading.Thread(target=_end_with_stdin, daemon=True).start()
        # All at once, as they would be saved: one by one, they might not be valid.
        sections = Features(FEATURES).sections
        parsed = setting_operations.with_values(subject.parsed.config, sections, job["changes"])
        baseline = engine.replay(subject, recording, (), lambda share: _say(progress=share / 2))
        report = comparison.replay(
            replace(subject, parsed=parsed),
            recording,
            (),
            compare=False,
            progress=lambda share: _say(progress=(1 + share) / 2),
        ).model_copy(update={"baseline": baseline})
    except HolonError as error:
        _say(error=error.plain())
    else:
        totals = report.model_dump(
            mode="json", exclude=_UNLISTED | {"baseline": _UNLISTED, "actual": _TOTALS}
        )
        _say(report=totals | {"notes": recording.notes})


if __name__ == "__main__":
    main()
