"""What a holon was made from, so that an upgrade can tell the template's part from the owner's edits."""

import hashlib
from collections.abc import Iterable, Mapping
from typing import Any

from holon_node.automation.sandbox import Package
from holon_node.core.tables import table_of
from holon_protocol.values import Value


class Origin(Value):
    template: str  # a shipped template's name, or a folder's path
    config: str  # its holon.toml, with the blanks. Empty if that version is not known
    answers: dict[str, Any]  # a secret is only named
    files: dict[str, str]  # the hash of each code file
    plugins: dict[str, str]  # the hash of each plugin
    grants: dict[str, list[str]]  # by plugin


ORIGINS = table_of("template_origins", Origin)


def hash_of(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def origin_of(
    template: str,
    config: str,
    answers: Mapping[str, Any],
    files: Mapping[str, str],
    plugins: Iterable[Package],
) -> Origin:
    packages = list(plugins)
    return Origin(
        template=template,
        config=config,
        answers=dict(answers),
        files={name: hash_of(text) for name, text in files.items()},
        plugins={each.name: each.file.sha256 for each in packages},
        grants={each.name: list(each.grants) for each in packages},
    )
