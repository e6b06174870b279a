"""Executes each working track in a trio task of its own, and stores how it ended."""

import logging
from contextlib import suppress
from functools import partial
from typing import Any

import trio
from pydantic_core import from_json

from holon_node.automation.sandbox import Caller
from holon_node.automation.workflows import (
    group_cursor,
    groups,
    journal,
    records,
    recovery,
    run_drafts,
    variables,
)
from holon_node.automation.workflows.dispatcher import Dispatcher, Execution
from holon_node.automation.workflows.journal import Journal, RecordingCall, SavedReplay
from holon_node.automation.workflows.readings_used import ReadingsUsed
from holon_node.automation.workflows.run_driver import RunDriver, guarded
from holon_node.automation.workflows.track_kinds import Done, Failed, Suspended, Turn, section_in
from holon_node.core.errors import HolonError
from holon_node.core.large_data import in_slices, unpacking
from holon_node.core.operations import Call
from holon_node.core.runtime import Runtime
from holon_node.core.steps import NODE, Step
from holon_protocol.values import check_data

log = logging.getLogger(__name__)


async def run_executions(runtime: Runtime) -> None:
    dispatcher = runtime.part(Dispatcher)
    async with trio.open_nursery() as nursery:
        while True:
            fresh, dispatcher.fresh = dispatcher.fresh, []
            for execution in fresh:
                nursery.start_soon(_execute, runtime, execution)
            await runtime.signals.wait(Execution)


async def _execute(runtime: Runtime, execution: Execution) -> None:
    executions, call = runtime.part(Dispatcher).executions, Call(runtime, execution.holon, NODE)
    readings = ReadingsUsed(call)
    try:
        with executions[execution]:
            try:
                ending = await _work(call, execution, readings)
            except HolonError as error:
                ending = Failed(error.code, str(error))
            except Exception as error:
                log.exception("The track %s of run %s failed", execution.track, execution.run)
                ending = Failed("internal", f"The node failed with {type(error).__name__}. See its log.")
            await journal.decide_with_retry(call, partial(_end, execution, readings, ending))
    except Exception:  # the next start finds the track cut short
        log.exception("The end of the track %s of run %s could not be stored", execution.track, execution.run)
    finally:
        del executions[execution]


async def _work(call: Call, execution: Execution, readings: ReadingsUsed) -> Done | Failed | Suspended | str:
    """A str means that the track is interrupted, and says why."""
    scope = call.scope()
    run = records.find(scope, execution.run)
    group = groups.definition(scope, run.definition)
    track = group.graph.tracks[execution.track]
    kind = section_in(scope).kind_of(track)
    assert kind.work is not None
    with trio.CancelScope() as attempt:
        recording = RecordingCall(call.runtime, execution.holon, run.source, run.cause(), execution)
        replay = SavedReplay(recording, execution)
        calls = Journal(recording, execution, attempt.cancel, replay.store, readings.record)
        retry = f"holon-node runs retry {run.id} --latest"
        caller = Caller(
            call=recording,
            name=f"the group {run.group}",
            saved_namespace=run.source,
            granted=lambda _: group.grants,
            how_to_grant=f"Add {{grant}} to its `may`, apply, then: {retry}",
            around_once=calls.around_once,
            around_saved=replay.around_saved,
            on_result=readings.note,
            is_cancelled=partial(_is_cancelled, call, run.id),
        )
        told = variables.for_track(scope, run, group, execution.track)
        if not kind.takes_packed:
            await in_slices(unpacking(told, maps=3))
        memo, woken = _decoded_memo(scope.get(records.MEMOS, records.track_key(run.id, execution.track)))
        turn = Turn(
            group, track, getattr(track, kind.key), caller, told, partial(_keep, calls, replay), memo, woken
        )
        ending = await kind.work(turn)
    return calls.doubt or _checked(ending)


def _is_cancelled(call: Call, run_id: int) -> bool:
    with suppress(HolonError):  # the holon has left, or its store is closing
        return (run := records.get(call.scope(), run_id)) is not None and run.state == "cancelled"
    return False


async def _keep(calls: Journal, replay: SavedReplay, memo: Any) -> None:
    await calls.keep(memo)
    replay.begin()


def _decoded_memo(memo: records.Memo | None) -> tuple[Any, Done | Failed | None]:
    if memo is None:
        return None, None
    if memo.failed is not None:
        return from_json(memo.data), Failed(**from_json(memo.failed))
    return from_json(memo.data), None if memo.done is None else Done(**from_json(memo.done))


def _checked(ending: Done | Failed | Suspended) -> Done | Failed | Suspended:
    try:
        check_data(ending.value if isinstance(ending, Done) else None, depth=1)
    except ValueError as error:
        return Failed("invalid", f"Its value cannot be kept: {error}.", output=ending.output)
    return ending


def _end(
    execution: Execution, readings: ReadingsUsed, ending: Done | Failed | Suspended | str, step: Step
) -> None:
    """A group with a backlog starts its next run in the same commit, which halves what it writes."""
    guarded(step, execution.run, partial(_settle, step, execution, readings, ending))
    run, reader = records.get(step, execution.run), step.runtime.part(Dispatcher).readers.get(execution.holon)
    if run and reader and run.group in reader.behind and step.holon.hold is None:
        with suppress(Exception):  # the follower evaluates the group next, and reports it
            step.transaction.attempt(group_cursor.take, step, run.group, reader.position(run.group))


def _settle(
    step: Step, execution: Execution, readings: ReadingsUsed, ending: Done | Failed | Suspended | str
) -> None:
    if (run := journal.run_of(step, execution)) is None or step.holon.hold is not None:
        return  # a held holon's track counts as cut short
    driver = RunDriver(step, readings.hand_on(step, run))
    if isinstance(ending, str):
        driver.interrupt(execution.track, ending)
    elif call := driver.call_in_doubt(execution.track):
        cause = ending.message if isinstance(ending, Failed) else "It ended."
        driver.interrupt(
            execution.track, f"{cause} That was during {call}, which may or may not have happened."
        )
    elif isinstance(ending, Suspended):
        driver.suspend(execution.track, ending)
    else:
        run_drafts.settle(driver, execution.track, ending)
        if execution.track == driver.group.recovery and isinstance(ending, Done):
            recovery.apply_ruling(driver, ending.value)
    driver.advance()
