"""A holon's configuration and plugins as a template. Keys, secrets, history and saved values stay here."""

import re
from base64 import b64encode
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from holon_node.automation.sandbox import packages, parse_grant
from holon_node.automation.templates import blanks
from holon_node.core import template_files
from holon_node.core.config import config_of
from holon_node.core.config_text import FILE_NAME
from holon_node.core.operations import query
from holon_node.core.reports import Report
from holon_node.core.steps import Scope

# Keys whose text is the owner's alone. Whoever knows an alert's address can read or forge the alerts.
PRIVATE = ("instructions", "ntfy", "webhook", "ping", "url", "command")


class Exported(Report):
    files: dict[str, str]  # by path; a .wasm is in Base64
    withheld: tuple[str, ...]  # what the template asks for instead of holding it


@query("template.export", method="export", offline=True)
def export(scope: Scope) -> Exported:
    """The holon as a template. Each secret and each private instruction becomes a question."""
    import tomlkit

    config = config_of(scope)
    questions: dict[str, dict[str, Any]] = {}

    def ask(question: dict[str, Any], word: str) -> str:
        word = re.sub(r"[^a-z0-9_]|^[^a-z]+", "", word.lower())[:30] or "value"
        keys = (word if number == 1 else f"{word}_{number}" for number in range(1, 1000))
        taken = {*questions, *blanks.BLANK.findall(config.text)}
        questions[key := next(each for each in keys if each not in taken)] = question
        return key

    document = tomlkit.parse(config.text)
    asked_for: dict[str, str] = {}  # a grant for a URL that is withheld follows the answer
    for table, place in list(_tables(document, "")):
        for key in list(table) if place.endswith(".env.") else PRIVATE:
            if isinstance(value := table.get(key), str | list):
                question = {"ask": place + key, "type": "text" if isinstance(value, str) else "list"}
                table[key] = blank = f"{{{{ {ask(question, key)} }}}}"
                if isinstance(value, str):
                    with suppress(ValueError):
                        asked_for[parse_grant(f"http:{blanks.origin_of(value)}")] = f"http:{blank}"
    files = {FILE_NAME: tomlkit.dumps(document)}
    for key in questions:  # out of their quotes, so that a list stays one
        files[FILE_NAME] = files[FILE_NAME].replace(f'"{{{{ {key} }}}}"', f"{{{{ {key} }}}}")
    files |= config.files

    secrets = [
        value for key, value in blanks.walk(config.values) if key == "secret" and isinstance(value, str)
    ]
    plugins = {}
    for package in packages.installed(scope):
        plugins[package.name] = {"grants": [asked_for.get(each, each) for each in package.grants]}
        secrets += [each[7:].partition("@")[0] for each in package.grants if each.startswith("secret:")]
        if not package.is_bundled:
            path = f"{template_files.PLUGINS}/{package.file_name}"
            files[path] = (
                b64encode(package.content).decode() if template_files.is_compiled(path) else package.source
            )
    for name in dict.fromkeys(secrets):
        ask({"ask": f"The secret {name}", "type": "secret", "secret": name, "optional": True}, "secret")

    profile = scope.holon.card.profile
    manifest = {"summary": profile.charter.purpose[:500], "human": profile.kind == "human"}
    manifest |= {"questions": questions, "plugins": plugins}
    files[template_files.MANIFEST] = tomlkit.dumps({key: value for key, value in manifest.items() if value})
    return Exported(files=files, withheld=tuple(each["ask"] for each in questions.values()))


def _tables(value: Any, place: str) -> Iterator[tuple[dict[str, Any], str]]:
    if isinstance(value, dict):
        yield value, place
        for key, each in value.items():
            yield from _tables(each, f"{place}{key}.")
    elif isinstance(value, list):
        for number, each in enumerate(value):
            yield from _tables(each, f"{place}{number}.")
