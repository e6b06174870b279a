"""The table of concerns: what is wrong now with a holon and its parts, the worst first."""

import logging
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial

import trio

from holon_node.core.concerns import Concern, look_again
from holon_node.core.damage import Damaged
from holon_node.core.features import features_of
from holon_node.core.holons import HOLONS, all_holons
from holon_node.core.runtime import Runtime
from holon_node.core.steps import Scope
from holon_node.upkeep.health import parts
from holon_node.upkeep.health.records import ROWS, Listed, Row, Slot, is_worse, worst_first
from holon_protocol.devices import KEY_CHARACTERS

MACHINE = "machine:"  # starts the key of a concern that all holons of a node share
BUG, DAMAGE = "bug", "damage"  # the keys of the concerns that stand in for a check which could not finish
_HOLONS_IN_A_TURN = 20

log = logging.getLogger(__name__)


class Sightings:
    """When each concern that is open now was first seen, by holon. Rows keep that through a restart."""

    def __init__(self, runtime: Runtime) -> None:
        self.of: dict[str, dict[Slot, int]] = {}


def of_holon(scope: Scope, machine: list[Concern] | None = None) -> list[Listed]:
    """Its own concerns, its machine's and its parts', with the notices last."""
    runtime, holon, rows = scope.runtime, scope.holon, stored_rows(scope)
    own = [each for watch in features_of(runtime).concerns for each in _guarded(partial(watch.find, scope))]
    if holon.parent is None:
        own += of_machine(runtime) if machine is None else machine
    sightings = runtime.part(Sightings).of
    earlier = sightings.pop(scope.id, {})

    def since_ms(slot: Slot) -> int:
        return rows[slot].concern.since_ms if slot in rows else earlier.get(slot, scope.time_ms)

    listed = [_listed(holon.id, holon.name, each, since_ms) for each in own]
    try:
        listed += parts.concerns_of_parts(scope, rows, since_ms)
    except Damaged as error:
        listed.append(_listed(holon.id, holon.name, _damage(error), since_ms))
    found: dict[Slot, Listed] = {}
    for each in sorted(listed, key=lambda each: (each.is_stale, len(each.via))):
        found.setdefault(each.slot, _with_acknowledgement(each, rows.get(each.slot)))
    if found:
        sightings[scope.id] = {slot: each.since_ms for slot, each in found.items()}
    if found.keys() != earlier.keys():
        look_again(runtime, scope.id)  # so that the history and the wholes learn what this reader has
    return worst_first(found.values())


def of_machine(runtime: Runtime) -> list[Concern]:
    finders = features_of(runtime).machine_concerns
    return [each for find in finders for each in _guarded(partial(find, runtime))]


async def of_each_holon(runtime: Runtime) -> dict[str, list[Listed]]:
    """By the id of each holon that the owner sees. The node's other work gets turns meanwhile."""
    found, machine = {}, of_machine(runtime)
    for number, holon in enumerate(all_holons(runtime.view, sealed_too=True), start=1):
        if holon.is_listed and runtime.view.get(HOLONS, holon.id.encode()) is not None:
            found[holon.id] = of_holon(Scope(runtime, runtime.view, holon.id), machine)
        if number % _HOLONS_IN_A_TURN == 0:
            await trio.lowlevel.checkpoint()
    return found


def merged(tables: dict[str, list[Listed]]) -> list[Listed]:
    """Each concern once, from whoever is nearest to it: a holon here, a part, or else a part's part."""
    everything = [each for table in tables.values() for each in table]
    found: dict[Slot, Listed] = {}
    for each in sorted(everything, key=lambda each: (each.is_stale, len(each.via))):
        if not each.via:
            found.setdefault(("", each.key) if each.key.startswith(MACHINE) else each.slot, each)
        elif each.holon not in tables and each.via[0] not in tables:  # or it is an older copy of a table here
            found.setdefault(each.slot, each)
    return worst_first(found.values())


def stored_rows(scope: Scope) -> dict[Slot, Row]:
    try:
        return {row.concern.slot: row for _, row in scope.scan(ROWS)}
    except Damaged:  # what is wrong now can be told without them
        return {}


def _listed(holon: str, name: str, concern: Concern, since_ms: Callable[[Slot], int]) -> Listed:
    key = concern.key[:KEY_CHARACTERS]
    return Listed(
        holon=holon,
        name=name,
        key=key,
        level=concern.level,
        text=concern.text,
        fix=concern.fix,
        detail=concern.detail,
        since_ms=since_ms((holon, key)) if concern.since_ms is None else concern.since_ms,
        has_own_alert=concern.has_own_alert,
        has_own_all_clear=concern.has_own_all_clear,
    )


def _with_acknowledgement(concern: Listed, row: Row | None) -> Listed:
    """An acknowledgement does not cover a concern that has got worse since."""
    if row and row.concern.is_acknowledged and not is_worse(concern.level, row.concern.level):
        return concern.changed(is_acknowledged=True)
    return concern


def _guarded(find: Callable[[], Iterable[Concern]]) -> Iterator[Concern]:
    """A feature that cannot say what is wrong must neither pass for fine nor hide what the others say."""
    try:
        yield from find()
    except Damaged as error:
        yield _damage(error)
    except Exception as error:
        _log_once(repr(error))
        fix = "The log has the traceback; please report it."
        yield Concern(BUG, "unknown", "a bug kept the node from checking all of it.", fix, repr(error))


def _damage(error: Damaged) -> Concern:
    return Concern(DAMAGE, "problem", "some of what it has stored cannot be read.", error.fix, error.problem)


@lru_cache(maxsize=64)
def _log_once(error: str) -> None:
    log.exception("Looking for concerns failed: %s", error)
