"""Stores a validated configuration, and records the change with its author and its difference."""

from collections.abc import Iterator
from typing import Any

from holon_node.core import history
from holon_node.core.config import CONFIGS
from holon_node.core.errors import HolonError
from holon_node.core.holons import CHARTER_CHANGED
from holon_node.core.reports import Report
from holon_node.core.steps import Entry, Step
from holon_node.upkeep.holons.config_parser import Parsed
from holon_node.upkeep.holons.config_warnings import left_behind
from holon_protocol.cards import Card, Profile, issue_card
from holon_protocol.errors import NotAllowed
from holon_protocol.identity import Key
from holon_protocol.seats import Seat

STREAM = "config"


class Change(Report):
    key: str
    old: Any
    new: Any


class Applied(Report):
    seq: int | None  # the `config.changed` event; None if the text is the same
    changes: tuple[Change, ...]
    warnings: tuple[str, ...] = ()  # what was applied, and yet cannot work as it seems to


def card_for(
    key: Key, seat: Seat, name: str, kind: str, parsed: Parsed, revision: int, old: Profile | None = None
) -> Card:
    charter = parsed.charter
    profile = Profile(name=name, kind=kind, charter=charter.charter, published=charter.publish)
    if old is not None:
        profile = profile.changed(mailbox=old.mailbox, skills=old.skills)
    return issue_card(key, seat, profile, revision)


def record_config(step: Step, parsed: Parsed, setting: str | None = None) -> Applied:
    """`setting` names the one that `set` changed, if that is all."""
    old = step.get(CONFIGS)
    if old is not None and (old.text, old.files) == (parsed.text, parsed.files):
        return Applied(seq=None, changes=(), warnings=parsed.warnings)
    before, after = dict(flatten(old.values if old else {})), dict(flatten(parsed.values))
    changes = tuple(
        Change(key=key, old=before.get(key), new=after.get(key))
        for key in {**before, **after}
        if before.get(key) != after.get(key)
    )
    step.put(CONFIGS, b"", parsed.config)
    data = {"author": step.source, "changes": [each.model_dump() for each in changes], "text": parsed.text}
    seq = history.record(
        step, Entry("config.changed", data | ({"setting": setting} if setting else {}), (STREAM,))
    )
    warnings = (*parsed.warnings, *(left_behind(old, parsed.config) if old else ()))
    return Applied(seq=seq, changes=changes, warnings=warnings)


def replace_config(step: Step, parsed: Parsed, setting: str | None = None) -> Applied:
    """Records it, and signs a new card if the charter has changed."""
    applied = record_config(step, parsed, setting)
    holon = step.holon
    old = holon.card
    try:
        card = card_for(
            step.signing_key, holon.seat, holon.name, old.profile.kind, parsed, old.revision + 1, old.profile
        )
    except NotAllowed as error:
        fix = "Shorten the charter, or remove a skill."
        raise HolonError("refused", f"There is no room for the charter: {error}.", fix) from None
    if applied.seq is not None and card.profile != old.profile:
        step.save_holon(holon.changed(signed_card=card.signed))
        charter = card.profile.charter.model_dump(mode="json")
        data = {"charter": charter, "published": card.profile.published, "revision": card.revision}
        history.record(step, Entry(CHARTER_CHANGED, data, (STREAM,), follows=applied.seq))
    return applied


def flatten(values: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, dict):
            yield from flatten(value, f"{prefix}{key}.")
        elif value and isinstance(value, list) and all(isinstance(each, dict) for each in value):
            yield from flatten({f"{key}[{index}]": each for index, each in enumerate(value)}, prefix)
        else:
            yield prefix + key, value
