"""Stores a validated configuration, and records the change with its author and its difference."""

from collections.abc import Iterator
from typing import Any

from holon_node.core import history
from holon_node.core.config import CONFIGS, Config
from holon_node.core.reports import Report
from holon_node.core.steps import Entry, Step
from holon_node.upkeep.holons.config_parser import Parsed
from holon_protocol.cards import Card, Profile, issue_card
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


def card_for(
    key: Key, seat: Seat, name: str, kind: str, parsed: Parsed, revision: int, old: Profile | None = None
) -> Card:
    charter = parsed.charter
    profile = Profile(name=name, kind=kind, charter=charter.charter, published=charter.publish)
    if old is not None:
        profile = profile.changed(mailbox=old.mailbox, skills=old.skills)
    return issue_card(key, seat, profile, revision)


def record_config(step: Step, parsed: Parsed) -> Applied:
    old = step.get(CONFIGS)
    if old is not None and (old.text, old.files) == (parsed.text, parsed.files):
        return Applied(seq=None, changes=())
    before, after = dict(_flatten(old.values if old else {})), dict(_flatten(parsed.values))
    changes = tuple(
        Change(key=key, old=before.get(key), new=after.get(key))
        for key in {**before, **after}
        if before.get(key) != after.get(key)
    )
    step.put(CONFIGS, b"", Config(text=parsed.text, values=parsed.values, files=parsed.files))
    data = {"author": step.source, "changes": [each.model_dump() for each in changes], "text": parsed.text}
    return Applied(seq=history.record(step, Entry("config.changed", data, (STREAM,))), changes=changes)


def _flatten(values: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{key}.")
        elif value and isinstance(value, list) and all(isinstance(each, dict) for each in value):
            yield from _flatten({f"{key}[{index}]": each for index, each in enumerate(value)}, prefix)
        else:
            yield prefix + key, value
