"""Works out the origin of a holon that has no record of it, such as one that the first release made.

`first_release.json` holds that release's templates, with only the hashes of their code. It never changes.
"""

import json
from pathlib import Path
from typing import Any

from holon_node.automation.templates import blanks
from holon_node.automation.templates.manifests import Template
from holon_node.automation.templates.origins import Origin
from holon_node.automation.templates.questions import DEVICE_LIMITS
from holon_node.automation.templates.upgrades.answers import read_back
from holon_node.automation.templates.upgrades.merge import same, tree_of
from holon_node.core import events
from holon_node.core.config_text import FILE_NAME
from holon_node.core.steps import Scope


def released_origin(scope: Scope, current: str, name: str | None) -> Origin | None:
    """The released template that gives exactly the holon's first configuration, or else the one named."""
    changes = events.read_page(scope, events.Filter(type="config.changed"), 0, 1).events
    first = tree_of(changes[0].data["text"] if changes else current)
    released = json.loads(Path(__file__).with_name("first_release.json").read_text(encoding="utf-8"))
    origins = {
        each: Origin(template=each, answers=read_back(kept["config"], first), plugins={}, grants={}, **kept)
        for each, kept in released.items()
    }
    exact = (each for each in origins.values() if same(tree_of(base_of(each)), first))
    return next(exact, origins.get(name or ""))


def unknown_origin(template: Template, current: str) -> Origin:
    """It has no base, so whatever differs from the template counts as the owner's."""
    answers = read_back(template.config, tree_of(current))
    kept = {key: _without_limits(value) for key, value in answers.items()}
    return Origin(template=template.name, config="", answers=kept, files={}, plugins={}, grants={})


def _without_limits(answer: Any) -> Any:
    if isinstance(answer, dict):
        return {key: value for key, value in answer.items() if key not in DEVICE_LIMITS}
    return answer


def base_of(origin: Origin) -> str:
    return blanks.fill(origin.config, FILE_NAME, origin.answers)
