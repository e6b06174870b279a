"""What is replayed: a configuration with its plugins, from a folder or from a holon."""

import tomllib
from base64 import b64decode
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from holon_node.assembly.features import FEATURES
from holon_node.automation.sandbox import Package, packages
from holon_node.core import template_files
from holon_node.core.config import Config
from holon_node.core.config_text import FILE_NAME, config_file, read_config, read_files
from holon_node.core.errors import HolonError
from holon_node.core.features import Features
from holon_node.upkeep.holons import Parsed, parse

# Calls an operation of the real holon, by name and with keywords, and returns its JSON. Only reads are made.
Ask = Callable[..., Any]


@dataclass(frozen=True)
class Subject:
    parsed: Parsed
    plugins: tuple[Package, ...]
    as_declared: frozenset[str] = frozenset()  # the plugins that get the grants which they ask for

    def __post_init__(self) -> None:
        if not (self.parsed.values.get("sensors") or self.parsed.values.get("outputs")):
            fix = "Name another holon with --as, or give the path of a holon.toml that has some."
            raise HolonError("invalid", "The configuration has no sensors and no outputs to replay.", fix)

    @property
    def zone(self) -> str:
        return str(self.parsed.values.get("timezone", "UTC"))


def subject_of(path: Path | None, ask: Ask | None) -> Subject:
    """A `path` is tried as `apply` would take it: with the holon's plugins, and any file that it lacks."""
    sections = Features(FEATURES).sections
    own = ask("config") if ask else None
    stored = Config(text=own["text"], values=own["values"], files=own["files"]) if own else None
    plugins = {each.name: each for each in _installed(ask("template.export")["files"])} if ask else {}
    if path is None:
        assert stored is not None
        parsed = parse(stored.text, FILE_NAME, sections, stored.files, replacing=stored)
        return Subject(parsed, tuple(plugins.values()))
    text = read_config(file := config_file(path))
    files = (stored.files if stored else {}) | read_files(file.parent, text)
    parsed = parse(text, str(file), sections, files, replacing=stored)
    added = {each.name: each for each in _bundled(parsed) if each.name not in plugins}
    added |= {each.name: each for each in _in_files(template_files.read_folder(path))}
    for name, each in added.items():
        plugins[name] = each.granted(plugins[name].grants) if name in plugins else each
    return Subject(parsed, tuple(plugins.values()), frozenset(added))


def _in_files(files: Mapping[str, str]) -> Iterator[Package]:
    for name, text in files.items():
        if name.startswith(f"{template_files.PLUGINS}/"):
            content = b64decode(text) if template_files.is_compiled(name) else text.encode()
            try:
                yield packages.of_file(name, content)
            except ValueError as error:
                raise HolonError("invalid", f"{name}: {error}.") from None


def _installed(exported: Mapping[str, str]) -> Iterator[Package]:
    own = {each.name: each for each in _in_files(exported)}
    for name, table in tomllib.loads(exported[template_files.MANIFEST]).get("plugins", {}).items():
        # An export blanks some addresses, and a replay could not use them anyway.
        grants = tuple(each for each in table.get("grants", ()) if "{{" not in each)
        yield (own.get(name) or packages.of_bundled(name)).granted(grants)


def _bundled(parsed: Parsed) -> Iterator[Package]:
    """The bundled plugins that a group may call."""
    grants = {each for group in parsed.values.get("groups", {}).values() for each in group.get("may", ())}
    for name in sorted({each.split(".")[1] for each in grants if each.startswith("plugins.")}):
        try:
            yield packages.of_bundled(name)
        except ValueError:  # a call of it fails, and the report says so
            continue
