"""What `doctor` says about retention."""

from collections.abc import Iterator

from holon_node.core.concerns import Concern
from holon_node.core.features import features_of
from holon_node.core.hooks import Finding
from holon_node.core.runtime import Runtime
from holon_node.core.steps import Scope, all_scopes
from holon_node.upkeep.retention.records import PROGRESS, SPARED, PruningProgress
from holon_node.upkeep.retention.scheduler import PruningScheduler

_SLACK = 1.1  # a full history is always a little over, by its configuration if by nothing else
_RAISE = "raise `size` under [retention]"


def failing_pruning(scope: Scope) -> Iterator[Concern]:
    if failure := scope.runtime.part(PruningScheduler).failures.get(scope.id):
        fix = "Run `holon-node verify`, and see the node's log."
        yield Concern("pruning", "problem", "nothing is being pruned.", fix, failure)


def check_retention(runtime: Runtime) -> Iterator[Finding]:
    for scope in all_scopes(runtime):
        if (progress := scope.get(PROGRESS)) is not None:
            yield from _unprocessed(scope, progress)
            yield from _kept(scope, progress)


def _unprocessed(scope: Scope, progress: PruningProgress) -> Iterator[Finding]:
    cursors = [after for pin in features_of(scope.runtime).pins if (after := pin(scope).after) is not None]
    if not cursors or min(cursors) >= progress.counted:
        return
    for name, pool in progress.pools.items():
        if (size_bytes := pool.rule.size_bytes) is not None and pool.held_bytes > size_bytes * _SLACK:
            text = (
                f"{scope.holon.name}: {f'the stream {name}' if name else 'the history'} takes "
                f"{_in_units(pool.held_bytes)}, over its size of {_in_units(size_bytes)}, because the events "
                f"after {min(cursors)} are not yet processed."
            )
            yield Finding(level="warning", text=text, fix=f"Resume or remove what reads them, or {_RAISE}.")


def _kept(scope: Scope, progress: PruningProgress) -> Iterator[Finding]:
    sized = [(pool.held_bytes, size) for pool in progress.pools.values() if (size := pool.rule.size_bytes)]
    size_bytes = sum(size for _, size in sized)
    spared_bytes = sum(size for _, size in scope.scan(SPARED))
    total_bytes = sum(min(each) for each in sized) + spared_bytes + progress.lasting_bytes
    if sized and total_bytes > size_bytes * _SLACK:
        text = (
            f"{scope.holon.name}: the history takes {_in_units(total_bytes)}, over its size of "
            f"{_in_units(size_bytes)}. {_in_units(spared_bytes)} is still needed, as by open tasks and "
            f"undelivered envelopes, and {_in_units(progress.lasting_bytes)} is kept for good, as results "
            "and configuration are."
        )
        fix = f"See `holon-node task list --open`, `status` and `harm list`, or {_RAISE}."
        yield Finding(level="warning", text=text, fix=fix)


def _in_units(size_bytes: int) -> str:
    return f"{size_bytes / 2**20:,.1f} MiB" if size_bytes >= 2**20 else f"{size_bytes / 2**10:.0f} KiB"
