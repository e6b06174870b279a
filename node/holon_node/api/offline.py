"""What the CLI does with no running node: operations on a stopped node's home, and checks that need none."""

import json
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import trio

from holon_node.assembly import last_resort
from holon_node.assembly.features import FEATURES
from holon_node.assembly.machine import HomeInUse, open_node
from holon_node.assembly.repair_home import compact, repair
from holon_node.assembly.restore_home import restore, restore_from_keeper
from holon_node.automation.templates import is_yes, manifests, plans
from holon_node.automation.workflows import timetables
from holon_node.core.errors import as_invalid, unwrapped
from holon_node.core.features import Features
from holon_node.core.home import Home
from holon_node.core.operations import Call
from holon_node.upkeep.audit import verify_file
from holon_node.upkeep.holons import Parsed, parse
from holon_node.work.reputation import verify_receipts

__all__ = [
    "HomeInUse",
    "TemplateForm",
    "check_config",
    "check_receipts",
    "check_transcript",
    "compact_home",
    "make_safe_without_store",
    "parse_config",
    "preview_schedule",
    "repair_home",
    "restore_home",
    "restore_home_from_keeper",
    "run_offline",
    "shipped_templates",
]


def run_offline(home: Home, name: str, acting: str | None, arguments: Mapping[str, Any]) -> Any:
    """Returns what the HTTP route would."""
    operation = Features(FEATURES).operations[name]
    assert operation.offline
    operation.check(arguments)  # before a home is created for it

    async def run() -> bytes:
        async with open_node(home, None) as runtime:
            return operation.result.dump_json(await operation.run(Call(runtime, acting), arguments))

    with unwrapped():
        return json.loads(trio.run(run))


def make_safe_without_store(home: Home, patience_s: float, *, stops: bool) -> list[dict[str, Any]]:
    with unwrapped():
        return trio.run(partial(last_resort.make_safe, home, patience_s, stops=stops))


def restore_home(home: Home, file: Path, passphrase: Callable[[], str], *, new_node: bool) -> Any:
    with unwrapped():
        restored = trio.run(partial(restore, home, file, passphrase, new_node=new_node))
    return restored.model_dump(mode="json")


def restore_home_from_keeper(
    home: Home,
    ticket: str,
    passphrase: Callable[[], str],
    progress: Callable[[int, int], None],
    *,
    new_node: bool,
) -> Any:
    with unwrapped():
        restored = trio.run(
            partial(restore_from_keeper, home, ticket, passphrase, progress, new_node=new_node)
        )
    return restored.model_dump(mode="json")


def repair_home(home: Home) -> Any:
    with unwrapped():
        return trio.run(repair, home).model_dump(mode="json")


def compact_home(home: Home) -> Any:
    with unwrapped():
        return trio.run(compact, home).model_dump(mode="json")


def check_config(text: str, file: str, files: dict[str, str] | None = None) -> dict[str, Any]:
    return parse_config(text, file, files).values


def parse_config(text: str, file: str, files: dict[str, str] | None = None) -> Parsed:
    return parse(text, file, Features(FEATURES).sections, files)


def preview_schedule(cron: str, zone: str, start: str, count: int) -> list[str]:
    return timetables.preview(cron, zone, start, count)


def check_receipts(texts: Sequence[str]) -> dict[str, Any]:
    return verify_receipts(texts, time.time_ns() // 1_000_000).model_dump(mode="json")


def check_transcript(file: Path) -> dict[str, Any]:
    return verify_file(file).model_dump(mode="json")


def shipped_templates() -> list[Any]:
    return [each.model_dump(mode="json") for each in manifests.all_shipped()]


class TemplateForm:
    """A template's questions, answered one at a time. No home is made for what may yet be called off."""

    def __init__(self, template: str, files: dict[str, str] | None) -> None:
        self._template = manifests.open_template(template, files)
        self.described = self._template.described.model_dump(mode="json")

    def read(self, key: str, answer: Any) -> Any:
        with as_invalid(key):
            return self._template.manifest.questions[key].answered(answer)

    def is_due(self, key: str, answers: Mapping[str, Any]) -> bool:
        """Whether to ask it, given the answers so far."""
        questions = self._template.manifest.questions
        return key not in answers and not questions[key].advanced and self._applies(key, answers)

    def _applies(self, key: str, answers: Mapping[str, Any]) -> bool:
        questions = self._template.manifest.questions
        if (when := questions[key].when) is None:
            return True
        return self._applies(when, answers) and is_yes(
            self.read(when, answers.get(when, questions[when].default))
        )

    def plan(self, answers: Mapping[str, Any]) -> dict[str, Any]:
        drafted = plans.draft_of(self._template, answers, Features(FEATURES).sections)
        return drafted.plan.model_dump(mode="json")
