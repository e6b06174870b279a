"""Checks a result before it counts: waits for its files, and runs the requester's own code on it."""

from collections.abc import Sequence
from typing import Annotated, Any

import trio
from pydantic import AfterValidator, Field

from holon_node.automation.sandbox import Caller, Workspace, run_code
from holon_node.automation.workflows import code_lint
from holon_node.core.errors import HolonError
from holon_node.core.operations import Call
from holon_node.core.steps import Cause
from holon_node.peering.attachments import Attached, operations
from holon_protocol.values import Items, Text, Value

REASON_CHARACTERS = 1000


def _compiles(source: str) -> str:
    for problem in code_lint.problems(source, ()):
        if "needs a grant" not in problem:
            raise ValueError(problem)
    return source


CheckSource = Annotated[Text, Field(min_length=1, max_length=65_536), AfterValidator(_compiles)]


class Check(Value):
    code: str
    source: str  # who asked for it, and whose grants it has
    grants: Items[str]


async def run_check(
    call: Call, check: Check, cause: Cause, variables: dict[str, Any], workspace: Workspace | None = None
) -> str | None:
    """Only True passes, so that a check that forgets to answer lets nothing through."""
    caller = Caller(
        call=Call(call.runtime, call.holon_id, check.source, cause),
        name="the check",
        saved_namespace=check.source,
        granted=lambda _: check.grants,
        how_to_grant="Give {grant} to the code that asked for the work.",
        other_workspace=workspace,
    )
    outcome = await run_code(caller, check.code, variables=variables, file="<check>")
    if outcome.error is not None:
        return f"the check failed: {outcome.error.message}"[:REASON_CHARACTERS]
    if outcome.value is True:
        return None
    said = outcome.value if isinstance(outcome.value, str) else f"it gave {outcome.value!r}, and not True"
    return f"the check failed: {said}"[:REASON_CHARACTERS]


async def wait_for_files(call: Call, files: Sequence[Attached], patience_s: float) -> str | None:
    """Waits for a result's files, for as long as they keep coming."""
    for file in files:
        received = -1
        try:
            while (now := operations.progress_of(call.scope(), file)) > received:
                received = now
                with trio.move_on_after(patience_s):
                    await operations.whole(call, file)
                    break
            else:
                return f"its file {file.name} stopped coming"
        except HolonError as error:
            return error.problem.rstrip(".")
    return None
