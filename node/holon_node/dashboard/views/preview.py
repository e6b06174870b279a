"""What changed controls would have done with the holon's past readings, beside what the present ones would.

An operator gets only counts and names. The replay's own sentences may quote the configuration or a run's
error, so those are for an owner.
"""

from datetime import datetime
from typing import Annotated, Any

from pydantic import Field

from holon_node.core.config import config_of
from holon_node.core.errors import HolonError
from holon_node.core.reports import Report
from holon_node.dashboard.page_calls import PageCall, view
from holon_node.dashboard.replay_process import Replays
from holon_node.dashboard.views.controls import Changes, by_control, checked, with_values

DAYS = 30

_DAY_MS = 86_400_000


class Totals(Report):
    runs: int
    moves: int
    seconds: float
    litres: float | None  # always estimated


class Compared(Report):
    name: str
    present: Totals
    changed: Totals
    actual: Totals  # what the output really did


class Preview(Report):
    start: datetime  # later than was asked for, if the readings begin later
    end: datetime
    readings: dict[str, int]  # by sensor
    outputs: tuple[Compared, ...]
    failed_runs: tuple[int, int]  # with the present values, and with the changed ones
    is_partial: bool  # something that the rules use was not there, such as a peer or a forecast
    details: tuple[str, ...]


@view("preview", role="operate", holons="shared")
async def preview(
    call: PageCall, changes: Changes, days: Annotated[int, Field(ge=1, le=DAYS)] = 7
) -> Preview:
    read = checked(call.scope(), changes)
    if read.problems:
        raise HolonError("invalid", " ".join(f"{name}: {text}" for name, text in read.problems.items()))
    try:
        await with_values(call, config_of(call.scope()), read.values)
    except HolonError as error:
        raise HolonError("invalid", " ".join(dict.fromkeys(by_control(error, changes).values()))) from None
    answer = await call.runtime.part(Replays).run(call, days * _DAY_MS, read.values)
    if "error" in answer:
        raise _refusal(call, answer["error"]["code"], answer["error"]["problem"])
    report, baseline = answer["report"], answer["report"]["baseline"]
    missing = dict.fromkeys((*report["not_reproduced"], *baseline["not_reproduced"]))
    return Preview(
        start=report["start"],
        end=report["end"],
        readings={each["name"]: each["readings"] for each in report["sensors"]},
        outputs=tuple(map(_compared, baseline["outputs"], report["outputs"], report["actual"])),
        failed_runs=(baseline["failed_runs"], report["failed_runs"]),
        is_partial=bool(missing),
        details=(*missing, *report["notes"]) if call.login.has("own") else (),
    )


def _compared(*outputs: dict[str, Any]) -> Compared:
    present, changed, actual = (Totals(**{key: each[key] for key in Totals.model_fields}) for each in outputs)
    return Compared(name=outputs[0]["name"], present=present, changed=changed, actual=actual)


def _refusal(call: PageCall, code: str, problem: str) -> HolonError:
    if code == "unknown":
        problem = "There are no readings from that time, so there is nothing to try the change on."
        return HolonError("unknown", problem, "You can save it without a preview.")
    if call.login.has("own"):
        return HolonError("refused", f"The preview failed. {problem}")
    return HolonError("refused", "The preview failed.", "Try fewer days. The node's owner can see why.")


@view("preview_progress", role="operate", holons="any")
async def progress(call: PageCall) -> float:
    return call.runtime.part(Replays).progress
