"""Turns a caller's message into a move of its stand-in: an offer, a revised offer, or input."""

import hashlib
import uuid
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from holon_node.automation import a2a_format as a2a
from holon_node.automation.a2a_format import ErrorCode
from holon_node.automation.a2a_peers import events as a2a_events
from holon_node.core import history, idempotency
from holon_node.core.errors import HolonError, quoted
from holon_node.core.http import json_bodies
from holon_node.core.steps import Entry, Step
from holon_node.gateways.a2a_server import card, records
from holon_node.gateways.a2a_server.callers import Caller, task_of
from holon_node.gateways.a2a_server.rpc import CallersMessage, RpcError, Send
from holon_node.peering.attachments import operations as attachments
from holon_node.work.tasks import Task, requester_operations, schemas
from holon_node.work.tasks import records as tasks
from holon_protocol.json_slices import NotJson
from holon_protocol.tasks import OPEN, State

_JSON_TEXT_CHARACTERS = 256 * 1024


@dataclass(frozen=True)
class _Said:
    """A message, in a task's terms."""

    text: str
    data: Any
    files: list[a2a.File]
    skill: object  # the one that it names, if any
    text_as_data: Any  # for a client that can only send text


async def take(caller: Caller, request: Send) -> str:
    """Returns the task's id, once the move is on disk. A message that came before changes nothing."""
    message = request.message
    contents = message.contents
    links = [f"{each.filename or 'A file'}, not fetched: {each.url}" for each in contents.links]
    said = _Said(
        text="\n".join(filter(None, [contents.text, *links])),
        data=(await requester_operations.send_input.packed({"data": contents.data}))["data"],
        files=contents.files,
        skill=((request.metadata or {}) | (message.metadata or {})).get("skillId"),
        text_as_data=await _as_json(contents.text) if contents.data is None else None,
    )
    # Checked now, because the fingerprint can encode only what is valid.
    requester_operations.send_input.check({"id": "-", "data": said.data})
    key = f"a2a {hashlib.sha256(message.message_id.encode()).hexdigest()}"
    fingerprint = [message.task_id, said.text, said.data, message.file_hashes]

    def decide(host: Step, stand_in: Step) -> str:
        is_repeat = stand_in.get(idempotency.DONE, key.encode()) is not None
        try:
            return idempotency.once(
                stand_in, key, fingerprint, lambda: _move(caller, host, stand_in, message, said)
            )
        except HolonError:
            if not is_repeat:
                raise
        problem = f"Another message had the messageId {quoted(message.message_id)}. Give each its own."
        raise RpcError(ErrorCode.INVALID_PARAMS, problem)

    if not message.task_id:
        await caller.become_peer()
    return await caller.decide(decide)


async def _as_json(text: str) -> Any:
    if len(text) <= _JSON_TEXT_CHARACTERS and text.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError, NotJson):
            return await json_bodies.read(text.encode(), None)
    return None


def _move(caller: Caller, host: Step, stand_in: Step, message: CallersMessage, said: _Said) -> str:
    if message.task_id:
        task = _continue(stand_in, message, said)
    else:
        task = _offer(caller, host, stand_in, message, said)
        context_id = message.context_id or str(uuid.UUID(bytes=host.runtime.random(16), version=4))
        records.add_task(stand_in, task.id, context_id)
    records.add_message(stand_in, task.last_event, message.message_id)
    data = {
        "peer": stand_in.id,
        "name": caller.token.name,
        "message_id": message.message_id,
        "context_id": records.context_of(stand_in, task.id),
    }
    history.record(host, Entry(a2a_events.RECEIVED, data, (a2a_events.CALLS,), task.id))
    return task.id


def _offer(caller: Caller, host: Step, stand_in: Step, message: CallersMessage, said: _Said) -> Task:
    named = [*message.reference_task_ids, records.latest_in(stand_in, message.context_id)]
    earlier = next((record for each in named if each and (record := tasks.get(stand_in, each))), None)
    domain, input = _choose_skill(caller, host, said, earlier.conditions.domain if earlier else None)
    arguments = {
        "peer": host.id,
        "goal": said.text or domain,
        "domain": domain,
        "input": input,
        "files": _kept(stand_in, said),
        "follows": earlier and earlier.id,
        "anyway": True,  # a stand-in has no policy of its own, and the input has been checked
    }
    return requester_operations.offer.within(stand_in, arguments)


def _choose_skill(caller: Caller, host: Step, said: _Said, last_domain: str | None) -> tuple[str, Any]:
    """A2A has no field for it. So it is the one that the metadata names, or the first that the input fits."""
    choices = card.open_skills(host, caller.permissions)
    if said.skill is not None:
        names = ", ".join(each.domain for each in choices)
        choices = [each for each in choices if each.domain == str(said.skill).strip().lower()]
        if not choices:
            problem = f"There is no skill {quoted(str(said.skill))} for you here. Choose from: {names}."
            raise RpcError(ErrorCode.INVALID_PARAMS, problem)
    has_data = said.data is not None or said.text_as_data is not None
    # A skill with no schema takes anything, so for data those with one are asked first.
    choices.sort(key=lambda each: (has_data and each.input_schema is None, each.domain != last_domain))
    misfits = []
    for skill in choices:
        input = said.text_as_data if said.data is None and skill.input_schema is not None else said.data
        if skill.input_schema is None or not (
            wrong := schemas.own_input_mismatch(skill.checked_schema, input)
        ):
            return skill.domain, input
        misfits.append(f"The input does not fit the skill {quoted(skill.domain)}, at {wrong}.")
    fix = "The agent card describes the data part that each skill takes."
    raise RpcError(ErrorCode.INVALID_PARAMS, " ".join([*misfits[:3], fix]))


def _continue(stand_in: Step, message: CallersMessage, said: _Said) -> Task:
    _, record = task_of(stand_in, message.task_id)
    if message.context_id not in ("", context_id := records.context_of(stand_in, record.id)):
        problem = f"That task is in the context {quoted(context_id)}. Give that, or no contextId."
        raise RpcError(ErrorCode.INVALID_PARAMS, problem)
    if record.state not in OPEN or record.course.cancel is not None:
        problem = "That task has ended. To start another in its context, leave out the taskId."
        raise RpcError(ErrorCode.UNSUPPORTED_OPERATION, problem)
    if record.state is State.OFFERED:
        problem = "That task has not been accepted yet. Send this again once it is working."
        raise RpcError(ErrorCode.UNSUPPORTED_OPERATION, problem)
    if record.state is State.ACCEPTED:
        remark = {"id": record.id, "text": said.text, "data": said.data, "files": _kept(stand_in, said)}
        return requester_operations.send_input.within(stand_in, remark)
    if said.files:
        problem = "A reply to other terms cannot carry files. Send them once the task is working."
        raise RpcError(ErrorCode.UNSUPPORTED_OPERATION, problem)
    # A caller signs nothing, so it can owe nothing.
    terms = {"id": record.id, "text": said.text, "input": said.data, "price": 0, "stake": 0, "anyway": True}
    return requester_operations.revise.within(stand_in, terms)


def _kept(stand_in: Step, said: _Said) -> list[object]:
    return [attachments.keep(stand_in, each.name, each.content) for each in said.files]
