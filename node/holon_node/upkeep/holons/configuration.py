"""`check`, `apply` and `config`. A change is validated, then recorded with its author and its difference."""

from collections.abc import Iterator
from copy import deepcopy
from typing import Any

from holon_node.core import history
from holon_node.core.config import CONFIGS, Config
from holon_node.core.config_text import FILE_NAME
from holon_node.core.errors import HolonError
from holon_node.core.features import features_of
from holon_node.core.holons import CHARTER_CHANGED
from holon_node.core.operations import Call, Exposure, command, procedure, query
from holon_node.core.reports import Report
from holon_node.core.steps import Entry, Scope, Step
from holon_node.upkeep.holons.config_parser import ConfigFiles, ConfigText, Parsed, parse
from holon_protocol.cards import Card, Mailbox, Profile, issue_card
from holon_protocol.identity import Key
from holon_protocol.seats import Seat
from holon_protocol.values import Text

STREAM = "config"


class Change(Report):
    key: str
    old: Any
    new: Any


class Applied(Report):
    seq: int | None  # the `config.changed` event; None if the text is the same
    changes: tuple[Change, ...]


class Configuration(Report):
    text: str
    values: dict[str, Any]
    files: dict[str, str]


def card_for(
    key: Key, seat: Seat, name: str, kind: str, parsed: Parsed, revision: int, mailbox: Mailbox | None = None
) -> Card:
    charter = parsed.charter
    profile = Profile(
        name=name, kind=kind, charter=charter.charter, published=charter.publish, mailbox=mailbox
    )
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


@procedure("check", on_node=True, offline=True, audit="never")
async def check(
    call: Call, text: ConfigText, *, file: Text = FILE_NAME, files: ConfigFiles | None = None
) -> Configuration:
    """Validates a holon.toml, and changes nothing. `file` is what errors call it."""
    parsed = parse(text, file, features_of(call.runtime).sections, files)
    return Configuration(text=parsed.text, values=parsed.values, files=parsed.files)


@command("apply", offline=True, verb="change the configuration", code=Exposure("once", "configure:*"))
def apply(
    step: Step,
    text: ConfigText,
    *,
    file: Text = FILE_NAME,
    files: ConfigFiles | None = None,
    replacing: ConfigText | None = None,
) -> Applied:
    """Replaces the configuration. With `replacing`, only if that is still its text.

    A file that it names and `files` lacks stays as it was last applied.
    """
    if replacing is not None and replacing != _current(step).text:
        raise HolonError(
            "refused", "The configuration was changed meanwhile.", "Compare with `holon-node config`."
        )
    parsed = parse(text, file, features_of(step.runtime).sections, _current(step).files | (files or {}))
    applied = record_config(step, parsed)
    holon = step.holon
    old = holon.card
    card = card_for(
        step.signing_key,
        holon.seat,
        holon.name,
        old.profile.kind,
        parsed,
        old.revision + 1,
        old.profile.mailbox,
    )
    if applied.seq is not None and card.profile != old.profile:
        step.save_holon(holon.changed(signed_card=card.signed))
        charter = card.profile.charter.model_dump(mode="json")
        data = {"charter": charter, "published": card.profile.published, "revision": card.revision}
        history.record(step, Entry(CHARTER_CHANGED, data, (STREAM,), follows=applied.seq))
    return applied


@query("config", offline=True, audit="never", code=Exposure("read", "configure:*"))
def config(scope: Scope) -> Configuration:
    """The configuration in force, as it was written and as values."""
    return _current(scope)


def _current(scope: Scope) -> Configuration:
    stored = scope.get(CONFIGS)
    assert stored is not None
    return Configuration(text=stored.text, values=deepcopy(stored.values), files=stored.files)
