"""Concerns that a holon's own code reports, such as a leak. Only that code can tell when one ends."""

from collections.abc import Iterator
from typing import Annotated

from pydantic import Field

from holon_node.core.concerns import Concern, look_after_commit
from holon_node.core.config import CONFIGS
from holon_node.core.errors import HolonError
from holon_node.core.operations import Exposure, command
from holon_node.core.steps import Scope, Step
from holon_node.core.tables import table_of
from holon_protocol.values import Text, Value

AT_MOST = 32

_GROUP = "group:"

Name = Annotated[Text, Field(min_length=1, max_length=100)]
Sentence = Annotated[Text, Field(max_length=300)]


class Reported(Value):
    source: str
    text: str
    fix: str


REPORTED = table_of("reported_concerns", Reported)


@command("concerns.open", code=Exposure("idempotent"))
def open_concern(step: Step, name: Name, text: Sentence, *, fix: Sentence = "") -> bool:
    """Lists a problem in `health` until `concerns.close`, or rewords it. True if it was not yet open."""
    earlier, row = step.get(REPORTED, name.encode()), Reported(source=step.source, text=text, fix=fix)
    if earlier is None and len(list(step.scan(REPORTED))) >= AT_MOST:
        raise HolonError("refused", f"Code may have {AT_MOST} concerns open.", "Close one first.")
    if row != earlier:
        step.put(REPORTED, name.encode(), row)
        look_after_commit(step)
    return earlier is None


@command("concerns.close", code=Exposure("idempotent"))
def close_concern(step: Step, name: Name) -> bool:
    """Ends a concern that `concerns.open` began. True if it was open."""
    if was_open := step.get(REPORTED, name.encode()) is not None:
        step.put(REPORTED, name.encode(), None)
        look_after_commit(step)
    return was_open


def forget_removed_groups(step: Step) -> None:
    """Nothing would ever close their concerns."""
    groups = config.values.get("groups", {}) if (config := step.get(CONFIGS)) else {}
    for name, row in list(step.scan(REPORTED)):
        if row.source.startswith(_GROUP) and row.source.removeprefix(_GROUP) not in groups:
            close_concern.within(step, {"name": name.decode()})


def reported_concerns(scope: Scope) -> Iterator[Concern]:
    for name, row in scope.scan(REPORTED):
        yield Concern(f"reported:{name.decode()}", "problem", row.text, row.fix)
