"""Carries out the tracks that work, each in a task of its own, and stores how they ended."""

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
from holon_node.automation.workflows.dispatcher import Agenda, Job
from holon_node.automation.workflows.journal import Journal, Recall, RecordingCall
from holon_node.automation.workflows.run_driver import Course, guarded
from holon_node.automation.workflows.track_kinds import Done, Failed, Suspended, Turn, section_in
from holon_node.core.errors import HolonError
from holon_node.core.large_data import in_slices, unpacking
from holon_node.core.operations import Call
from holon_node.core.runtime import Runtime
from holon_node.core.steps import NODE, Step
from holon_protocol.values import check_data

log = logging.getLogger(__name__)


async def run_jobs(runtime: Runtime) -> None:
    agenda = runtime.part(Agenda)
    async with trio.open_nursery() as nursery:
        while True:
            fresh, agenda.fresh = agenda.fresh, []
            for job in fresh:
                nursery.start_soon(_carry_out, runtime, job)
            await runtime.signals.wait(Job)


async def _carry_out(runtime: Runtime, job: Job) -> None:
    jobs, call = runtime.part(Agenda).jobs, Call(runtime, job.holon, NODE)
    try:
        with jobs[job]:
            try:
                ending = await _work(call, job)
            except HolonError as error:
                ending = Failed(error.code, str(error))
            except Exception as error:
                log.exception("The track %s of run %s failed", job.track, job.run)
                ending = Failed("internal", f"The node failed with {type(error).__name__}. See its log.")
            await journal.insist(call, partial(_end, job, ending))
    except Exception:  # the next start finds the track cut short
        log.exception("The end of the track %s of run %s could not be stored", job.track, job.run)
    finally:
        del jobs[job]


async def _work(call: Call, job: Job) -> Done | Failed | Suspended | str:
    """Text says why the track is in doubt."""
    scope = call.scope()
    run = records.find(scope, job.run)
    group = groups.definition(scope, run.definition)
    track = group.graph.tracks[job.track]
    kind = section_in(scope).kind_of(track)
    assert kind.work is not None
    with trio.CancelScope() as attempt:
        recording = RecordingCall(call.runtime, job.holon, run.source, run.cause())
        recall = Recall(recording, job)
        calls = Journal(recording, job, attempt.cancel, recall.store)
        retry = f"holon-node runs retry {run.id} --latest"
        caller = Caller(
            call=recording,
            name=f"the group {run.group}",
            saved_namespace=run.source,
            granted=lambda _: group.grants,
            how_to_grant=f"Add {{grant}} to its `may`, apply, then: {retry}",
            around_once=calls.around_once,
            around_saved=recall.around_saved,
        )
        told = variables.for_track(scope, run, group, job.track)
        if not kind.takes_packed:
            await in_slices(unpacking(told, maps=3))
        memo, woken = _remembered(scope.get(records.MEMOS, records.track_key(run.id, job.track)))
        turn = Turn(
            group, track, getattr(track, kind.key), caller, told, partial(_keep, calls, recall), memo, woken
        )
        ending = await kind.work(turn)
    return calls.doubt or _checked(ending)


async def _keep(calls: Journal, recall: Recall, memo: Any) -> None:
    await calls.keep(memo)
    recall.begin()


def _remembered(memo: records.Memo | None) -> tuple[Any, Done | Failed | None]:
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


def _end(job: Job, ending: Done | Failed | Suspended | str, step: Step) -> None:
    """A group with a backlog starts its next run in the same commit, which halves what it writes."""
    guarded(step, job.run, partial(_settle, step, job, ending))
    run, desk = records.get(step, job.run), step.runtime.part(Agenda).desks.get(job.holon)
    if run and desk and run.group in desk.behind and step.holon.hold is None:
        with suppress(Exception):  # the follower looks next, and reports it
            step.transaction.attempt(partial(group_cursor.take, step, run.group, desk.position(run.group)))


def _settle(step: Step, job: Job, ending: Done | Failed | Suspended | str) -> None:
    if (run := journal.run_of(step, job)) is None or step.holon.hold is not None:
        return  # a held holon's track counts as cut short
    course = Course(step, run)
    if isinstance(ending, str):
        course.interrupt(job.track, ending)
    elif call := recovery.call_in_doubt(course, job.track):
        cause = ending.message if isinstance(ending, Failed) else "It ended."
        course.interrupt(job.track, f"{cause} That was during {call}, which may or may not have happened.")
    elif isinstance(ending, Suspended):
        course.suspend(job.track, ending)
    else:
        run_drafts.settle(course, job.track, ending)
        if job.track == course.group.recovery and isinstance(ending, Done):
            recovery.follow_recovery(course, ending.value)
    course.advance()
