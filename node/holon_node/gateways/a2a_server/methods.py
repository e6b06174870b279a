"""The methods of A2A. Each either returns its answer, or hands the items of a stream to `deliver`."""

from collections.abc import Awaitable, Callable
from itertools import islice

import trio

from holon_node.automation import a2a_format as a2a
from holon_node.automation.a2a_format import ErrorCode
from holon_node.core import events
from holon_node.core.errors import quoted
from holon_node.core.steps import Step
from holon_node.gateways.a2a_server import incoming, rpc
from holon_node.gateways.a2a_server.callers import Caller, task_of
from holon_node.gateways.a2a_server.rpc import RpcError
from holon_node.gateways.a2a_server.task_views import TaskView, size_bytes
from holon_node.work.tasks import records as tasks
from holon_node.work.tasks import requester_operations
from holon_protocol.tasks import Move, moves

Deliver = Callable[[a2a.Update], Awaitable[None]]

LISTED_TASKS = 10_000  # a caller's newest
PAGE_BYTES = 4 * 1024 * 1024
CANCEL_WAIT_S = 10

_CALLERS_TURN = a2a.ENDED | a2a.INTERRUPTED
_NO_PUSH = "This agent sends no push notifications. Use SubscribeToTask or GetTask."
_TASKS_IN_A_SLICE = 50


async def answer(caller: Caller, exchange: rpc.Exchange, deliver: Deliver) -> a2a.ProtoJson | None:
    match exchange.method:
        case "SendMessage":
            return await _send(caller, await exchange.params(rpc.Send))
        case "GetTask":
            wanted = await exchange.params(rpc.OfTask)
            return _view(caller, wanted.id).task(wanted.history_length)
        case "ListTasks":
            return await _list(caller, await exchange.params(rpc.Listing))
        case "CancelTask":
            return await _cancel(caller, (await exchange.params(rpc.OfTask)).id)
        case "SendStreamingMessage":
            request = await exchange.params(rpc.Send)
            view = await _take(caller, request)
            await _stream(caller, view, request.configuration.history_length, _CALLERS_TURN, deliver)
        case "SubscribeToTask":
            view = _view(caller, (await exchange.params(rpc.OfTask)).id)
            if view.state in a2a.ENDED:
                raise RpcError(
                    ErrorCode.UNSUPPORTED_OPERATION, "That task has ended. GetTask has its result."
                )
            await _stream(caller, view, None, a2a.ENDED, deliver)
        case "GetExtendedAgentCard":
            raise RpcError(ErrorCode.UNSUPPORTED_OPERATION, "This agent has only its public card.")
        case (
            "CreateTaskPushNotificationConfig"
            | "GetTaskPushNotificationConfig"
            | "ListTaskPushNotificationConfigs"
            | "DeleteTaskPushNotificationConfig"
        ):
            raise RpcError(ErrorCode.PUSH_NOTIFICATION_NOT_SUPPORTED, _NO_PUSH)
        case unknown:
            raise RpcError(ErrorCode.METHOD_NOT_FOUND, f"A2A {a2a.VERSION} has no method {quoted(unknown)}.")
    return None


def _view(caller: Caller, task_id: str) -> TaskView:
    return TaskView(caller.host(), *task_of(caller.stand_in(), task_id))


async def _take(caller: Caller, request: rpc.Send) -> TaskView:
    if request.configuration.task_push_notification_config is not None:
        raise RpcError(ErrorCode.PUSH_NOTIFICATION_NOT_SUPPORTED, _NO_PUSH)
    return _view(caller, await incoming.take(caller, request))


async def _next_view(caller: Caller, seen: TaskView) -> TaskView:
    """Returns once the task has changed since it was seen."""
    stand_in, record = task_of(caller.stand_in(), seen.record.id)
    if record.last_event == seen.record.last_event:
        await caller.runtime.signals.wait(tasks.topic(stand_in.id, record.id))
    return _view(caller, record.id)


async def _send(caller: Caller, request: rpc.Send) -> a2a.Update:
    view = await _take(caller, request)
    if not request.configuration.return_immediately:
        while view.state not in _CALLERS_TURN:
            view = await _next_view(caller, view)
        if not request.message.task_id and (reply := view.plain_reply()) is not None:
            return a2a.Update(message=reply)
    return a2a.Update(task=view.task(request.configuration.history_length))


async def _stream(
    caller: Caller, view: TaskView, history_length: int | None, until: frozenset[a2a.State], deliver: Deliver
) -> None:
    """Follows the stored events from a cursor, so a slow reader misses none and holds nothing up."""
    task_id, context_id = view.record.id, view.context_id

    async def tell(status: a2a.TaskStatus) -> None:
        update = a2a.StatusUpdate(task_id=task_id, context_id=context_id, status=status)
        await deliver(a2a.Update(status_update=update))

    await deliver(a2a.Update(task=view.task(history_length)))
    if view.state in a2a.ENDED:
        return
    while view.state not in until:
        cursor = view.record.last_event or 0
        view = await _next_view(caller, view)
        while cursor < (last := view.record.last_event or 0):
            page = events.read_page(
                task_of(caller.stand_in(), task_id)[0], events.Filter(task=task_id), cursor
            )
            cursor = page.cursor
            for event in page.events:
                if event.seq <= last and (status := view.status_after(event)) is not None:
                    await tell(status)
    if view.state in a2a.ENDED:
        for artifact in view.artifacts():
            update = a2a.ArtifactUpdate(
                task_id=task_id, context_id=context_id, artifact=artifact, last_chunk=True
            )
            await deliver(a2a.Update(artifact_update=update))
        await tell(view.status())


async def _cancel(caller: Caller, task_id: str) -> a2a.Task:
    def decide(host: Step, stand_in: Step) -> None:
        if Move.CANCEL in moves(task_of(stand_in, task_id)[1].course):
            requester_operations.cancel.within(stand_in, {"id": task_id})

    if (view := _view(caller, task_id)).state not in a2a.ENDED:
        await caller.decide(decide)
        # The holon confirms at once, unless it is held. Then the answer is the task as it stands.
        with trio.move_on_after(CANCEL_WAIT_S):
            while view.state not in a2a.ENDED:
                view = await _next_view(caller, view)
    if view.state in a2a.ENDED - {a2a.State.CANCELED}:
        raise RpcError(ErrorCode.TASK_NOT_CANCELABLE, f"That task has ended, as {view.state}.")
    return view.task(None)


async def _list(caller: Caller, wanted: rpc.Listing) -> a2a.TaskPage:
    found = await _matching(caller, wanted)
    rest = sorted((each for each in found if each[0] < int(wanted.page_token or 10**18)), reverse=True)
    page: list[a2a.Task] = []
    page_bytes = 0
    for _, task_id in rest[: wanted.page_size]:
        page.append(
            _view(caller, task_id).task(wanted.history_length, with_artifacts=wanted.include_artifacts)
        )
        if (page_bytes := page_bytes + size_bytes(page[-1])) >= PAGE_BYTES:
            break
        await trio.lowlevel.checkpoint()
    return a2a.TaskPage(
        tasks=tuple(page),
        next_page_token=str(rest[len(page) - 1][0]) if len(page) < len(rest) else "",
        page_size=wanted.page_size,
        total_size=len(found),
    )


async def _matching(caller: Caller, wanted: rpc.Listing) -> list[tuple[int, str]]:
    """The place and id of each task that passes the filters."""
    stand_in = caller.stand_in()
    newest = () if stand_in is None else islice(stand_in.scan(tasks.TASKS, reverse=True), LISTED_TASKS)
    found = []
    for examined, task_id in enumerate([record.id for _, record in newest], start=1):
        view = _view(caller, task_id)
        if (
            wanted.context_id in ("", view.context_id)
            and wanted.status in (a2a.State.UNSPECIFIED, view.state)
            and (wanted.status_timestamp_after is None or view.time >= wanted.status_timestamp_after)
        ):
            found.append((view.place, task_id))
        if examined % _TASKS_IN_A_SLICE == 0:
            await trio.lowlevel.checkpoint()
    return found
