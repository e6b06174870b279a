"""What `health` and `doctor` say of backups."""

from collections.abc import Iterator

from holon_node.core.concerns import Concern
from holon_node.core.durations import in_words
from holon_node.core.holons import HOLONS
from holon_node.core.hooks import Finding
from holon_node.core.runtime import Runtime
from holon_node.upkeep.backups import records
from holon_node.upkeep.backups.records import BY_HAND, Outcome, Target

_SCHEDULE = "`holon-node backups schedule FOLDER` makes one every day."


def is_overdue(runtime: Runtime, target: Target, last: Outcome | None) -> bool:
    """It is due after one interval, and has half of another to succeed."""
    return runtime.clock.time_ms() - ((last and last.time_ms) or target.since_ms) > 1.5 * target.every_ms


def of_machine(runtime: Runtime) -> Iterator[Concern]:
    for target in records.targets(runtime):
        last, key = records.outcome_of(runtime, target.id), f"machine:backup:{target.id.hex()}"
        # Observers see the text, so the path and the cause are in the detail.
        to = "a folder" if target.place else "a peer"
        detail = (
            f"To {target.name}: {last.problem}" if last and last.problem else f"It goes to {target.name}."
        )
        fix = (last and last.fix) or "Keep the node running, or run `holon-node backups now`."
        if is_overdue(runtime, target, last):
            age = (
                f"The last good one is {_age(runtime, last)}." if last and last.time_ms else "None is known."
            )
            yield Concern(key, "problem", f"The backup to {to} is overdue. {age}", fix, detail)
        elif last and last.problem:
            yield Concern(key, "warning", f"The latest backup to {to} failed.", fix, detail)


def check_backups(runtime: Runtime) -> Iterator[Finding]:
    keys = [each.id for each in records.targets(runtime)]
    good = [each for key in (*keys, BY_HAND) if (each := records.outcome_of(runtime, key)) and each.time_ms]
    if not good:
        if any(runtime.view.scan(HOLONS)):
            yield Finding(
                level="warning", text="No backup of this node is known.", fix=_SCHEDULE, is_aside=True
            )
        return
    last = max(good, key=lambda each: each.time_ms)
    text = f"The last good backup is {_age(runtime, last)}, {last.where}."
    apart = max((each for each in good if not each.is_beside_store), key=lambda e: e.time_ms, default=None)
    if apart is not None and last.is_beside_store:
        text += f" That is the node's own disk. The last elsewhere is {_age(runtime, apart)}, {apart.where}."
    if apart is None:
        text += " That is the node's own disk, so it would be lost with it."
        yield Finding(level="warning", text=text, fix="Back up to another disk, or to a peer.", is_aside=True)
    elif keys:
        yield Finding(level="ok", text=text, is_aside=True)
    else:
        yield Finding(level="ok", text=f"{text} None is scheduled.", is_aside=True)


def _age(runtime: Runtime, outcome: Outcome) -> str:
    age_s = (runtime.clock.time_ms() - outcome.time_ms) // 1000
    return f"{in_words(1000 * age_s)} old" if age_s >= 0 else "of unknown age, since the clock has gone back"
