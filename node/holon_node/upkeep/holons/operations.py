"""`new`, `check`, `apply` and `config`."""

import json
from collections.abc import Sequence
from copy import deepcopy
from typing import Annotated, Any

from pydantic import Field

from holon_node.core.config import config_of
from holon_node.core.config_text import FILE_NAME
from holon_node.core.errors import HolonError
from holon_node.core.features import features_of
from holon_node.core.operations import INTERNAL, Call, Exposure, command, procedure, query
from holon_node.core.reports import Report, TypedDomain, TypedName
from holon_node.core.steps import Scope, Step
from holon_node.upkeep.holons import configuration, creation
from holon_node.upkeep.holons.config_parser import ConfigFiles, ConfigText, parse
from holon_node.upkeep.holons.configuration import Applied
from holon_node.upkeep.holons.creation import Created
from holon_protocol.charters import Purpose
from holon_protocol.values import Text

_STARTER = """\
[charter]
purpose = {purpose}
domains = [{domains}]
accountabilities = []
publish = {publish}  # true lets anyone who can reach this node find the charter

[connections]
strangers = "ask"  # or "accept", or "decline"
introduced = "ask"
allow = ["message"]  # what a peer that is let in may do here
"""


@procedure("new", on_node=True, offline=True, creates_home=True)
async def new(
    call: Call,
    name: TypedName,
    *,
    purpose: Purpose = "",
    domains: Annotated[Sequence[TypedDomain], Field(max_length=32)] = (),
    human: bool = False,
    publish: bool = False,
    config: ConfigText | None = None,
    file: Text = FILE_NAME,
    files: ConfigFiles | None = None,
) -> Created:
    """Creates a holon, from a purpose and domains or from the text of a holon.toml."""
    runtime = call.runtime
    if config is None:
        config = _STARTER.format(
            purpose=_toml(purpose), domains=", ".join(map(_toml, domains)), publish=json.dumps(publish)
        )
    elif purpose or domains or publish:
        raise HolonError(
            "invalid", f"{file} already holds the charter.", "Set purpose, domains and publish there."
        )
    parsed = parse(config, file, features_of(runtime).sections, files)
    return await creation.create(call, name, "human" if human else "software", parsed)


def _toml(text: str) -> str:
    """JSON's escapes are TOML's too, but JSON leaves DEL bare."""
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")


class Configuration(Report):
    text: str
    values: dict[str, Any]
    files: dict[str, str]
    warnings: tuple[str, ...] = ()  # from `check`: what is valid, and yet cannot work as it stands


@procedure("check", on_node=True, offline=True, audit="never")
async def check(
    call: Call, text: ConfigText, *, file: Text = FILE_NAME, files: ConfigFiles | None = None
) -> Configuration:
    """Validates a holon.toml, and changes nothing. `file` is what errors call it."""
    parsed = parse(text, file, features_of(call.runtime).sections, files)
    return Configuration(text=parsed.text, values=parsed.values, files=parsed.files, warnings=parsed.warnings)


@command("apply", offline=True, verb="change the configuration", code=Exposure("once", "configure:*"))
def apply(
    step: Step,
    text: ConfigText,
    *,
    file: Text = FILE_NAME,
    files: ConfigFiles | None = None,
    replacing: ConfigText | None = None,
    replacing_files: Annotated[ConfigFiles | None, INTERNAL] = None,
) -> Applied:
    """Replaces the configuration. With `replacing`, only if that is still its text.

    A file that it names and `files` lacks stays as it was last applied.
    """
    old = config_of(step)
    if replacing not in (None, old.text) or replacing_files not in (None, old.files):
        raise HolonError(
            "refused", "The configuration was changed meanwhile.", "Compare with `holon-node config`."
        )
    sections, files = features_of(step.runtime).sections, old.files | (files or {})
    return configuration.replace_config(step, parse(text, file, sections, files, replacing=old))


@query("config", offline=True, audit="never", code=Exposure("read", "configure:*"))
def config(scope: Scope) -> Configuration:
    """The configuration in force, as it was written and as values."""
    stored = config_of(scope)
    return Configuration(text=stored.text, values=deepcopy(stored.values), files=stored.files)
