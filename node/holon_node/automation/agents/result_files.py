"""The Task tool's `attach`, with which a model puts a file on its run's result.

The files are kept with the run, so they go to the requester only with an answer that has passed its check,
and later tracks find them in `result_files`.
"""

from typing import Any

from holon_node.automation.agents.events import STREAM
from holon_node.automation.sandbox import Caller, call_operation
from holon_node.automation.workflows import records, variables
from holon_node.core import history
from holon_node.core.errors import HolonError
from holon_node.core.operations import Signature
from holon_node.core.steps import Entry, Step
from holon_node.peering.attachments import Attached, operations, references
from holon_protocol.attachments import FILES, FileName
from holon_protocol.values import Text

DESCRIPTION = (
    "attach(name, text?): Puts a file on your result, in place of any of that name. With `text` it makes the "
    "file. Without, `name` is a file that is here, such as one that RunCode made with attachment.add."
)


def _attach(name: FileName, text: Text | None = None) -> None: ...


_ARGUMENTS = Signature("attach", _attach, given=0)


def is_granted(caller: Caller) -> bool:
    return caller.holds("attachment.add") or caller.holds("attachment.read")


def of(caller: Caller, run_id: int) -> list[dict[str, Any]]:
    return variables.result_files(records.find(caller.call.scope(), run_id))


async def attach(caller: Caller, run_id: int, arguments: dict[str, Any]) -> Any:
    """It is safe to repeat, so it needs no entry in the track's journal."""
    given = _ARGUMENTS.check(arguments)
    reference: Attached | str = given["name"]
    if given["text"] is None:
        caller.require("attachment.read")  # or attaching a file would be a way to read it
    else:
        reference = Attached.model_validate(await call_operation(caller, operations.add, given))

    def decide(step: Step) -> None:
        run, (file,) = records.find(step, run_id), references.named(step, [reference]) or ()
        if file in run.files:
            return
        if len(others := [each for each in run.files if each.name != file.name]) >= FILES:
            raise HolonError("refused", f"A result may have {FILES} files.", "Put several in one.")
        seq = history.record(
            step, Entry("agent.attached", {"run": run_id, **references.in_event([file])}, (STREAM,))
        )
        references.use(step, Attached.of(file), seq)
        records.save(step, run.changed(files=(*others, file), file_events=(*run.file_events, seq)))

    await caller.call.decide(decide)
    return {"attached": [{"name": each["name"], "size": each["size"]} for each in of(caller, run_id)]}
