"""Serves a domain's tasks with an ordinary typed function."""

import inspect
import logging
from collections.abc import Callable
from functools import partial
from typing import Any

import anyio
from pydantic import ConfigDict, Field, TypeAdapter, ValidationError, create_model
from pydantic_core import to_jsonable_python

from holon_node.api.binding import Async, call_by_name
from holon_node.api.methods import HolonMethods
from holon_node.api.results import Task
from holon_node.api.transports import Transport
from holon_node.core.errors import HolonError, unwrapped
from holon_node.core.problems import describe
from holon_protocol.tasks import OPEN, State

_REASON_CHARACTERS = 2000
_STORE_AGAIN_S = 5.0

log = logging.getLogger(__name__)


class _Worker(HolonMethods[Async]):
    async def claim(self, id: str) -> Any:
        return await call_by_name(self, "task.claim", id=id)


class Job:
    """A served function is given this, for any parameter of this type."""

    def __init__(self, worker: _Worker, task: Task) -> None:
        self._worker = worker
        self.task = task

    async def progress(self, text: str, data: Any = None) -> None:
        await self._worker.task.progress(self.task.id, text, data=data)

    async def ask(self, question: str) -> Any:
        """Waits for the requester's next input, and returns its data, or else its text."""
        after = (await self._worker.task.ask(self.task.id, question)).last_event
        while True:
            page = await self._worker.events(type="task.input", task=self.task.id, after=after, wait="1h")
            for event in page.events:
                return event.data.get("data", event.data.get("text", ""))


class _Function:
    """The function's signature, as the shape of a task's input and of its result."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        signature = inspect.signature(function, eval_str=True)
        parameters = signature.parameters.values()
        hints = {each.name: each.annotation for each in parameters if each.annotation is not each.empty}
        if any(each.kind not in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY) for each in parameters):
            raise TypeError("a served function takes named parameters only: no *args, **kwargs or /")
        self._job_names = [each.name for each in parameters if hints.get(each.name) is Job]
        # What a partial has bound is the program's own choice, and no peer's input may override it.
        fixed = {*self._job_names, *getattr(function, "keywords", ())}
        # Aliased, so that a parameter may have a name that pydantic keeps for itself.
        fields: dict[str, Any] = {
            f"p_{each.name}": (
                hints.get(each.name, Any),
                Field(... if each.default is each.empty else each.default, alias=each.name),
            )
            for each in parameters
            if each.name not in fixed
        }
        self._input = create_model("Input", __config__=ConfigDict(extra="forbid"), **fields)
        returns = signature.return_annotation
        self._result: TypeAdapter[Any] = TypeAdapter(Any if returns is signature.empty else returns)

    def arguments(self, task: Task) -> dict[str, Any]:
        """Raises ValueError if the input does not fit."""
        try:
            checked = self._input.model_validate({} if task.input is None else task.input)
        except ValidationError as error:
            raise ValueError(
                " ".join(f"{p.key}: {p.text}" for p in describe(error, self._input)[:5])
            ) from None
        return {name.removeprefix("p_"): value for name, value in checked}

    async def call(self, arguments: dict[str, Any], job: Job) -> Any:
        call = partial(self._function, **arguments, **dict.fromkeys(self._job_names, job))
        if inspect.iscoroutinefunction(self._function):
            result = await call()
        else:
            # A thread cannot be stopped. It keeps its slot until it returns, or calls `check_cancelled`.
            # In a list, or trio would refuse the coroutine that a lambda or a callable object returns.
            (result,) = await anyio.to_thread.run_sync(lambda: [call()])
            if inspect.isawaitable(result):
                result = await result
        # NaN is kept, to be refused, where the default would turn it into null.
        return to_jsonable_python(self._result.validate_python(result), inf_nan_mode="constants")


class Server:
    def __init__(
        self, transport: Transport, acting: str | None, function: Callable[..., Any], concurrency: int
    ) -> None:
        self._open_feed = partial(transport.feed, "task.serve", acting)
        self._worker = _Worker(transport, acting)
        self._function = _Function(function)
        self._slots = anyio.CapacityLimiter(concurrency)
        self._running: dict[str, anyio.CancelScope] = {}

    async def run(self, domain: str, idempotent: bool, task_status: Any) -> None:
        async def hear(task: Task | None) -> None:
            if task is None:
                task_status.started()
            elif task.state not in OPEN and task.id in self._running:
                self._running[task.id].cancel()
            elif task.state in (State.OFFERED, State.ACCEPTED) and task.id not in self._running:
                self._running[task.id] = anyio.CancelScope()
                nursery.start_soon(self._handle, task)

        with unwrapped():
            async with anyio.create_task_group() as nursery:
                await self._open_feed({"domain": domain, "idempotent": idempotent}, hear)

    async def _handle(self, task: Task) -> None:
        try:
            with self._running[task.id]:
                async with self._slots:
                    await self._work(task)
        except HolonError as error:
            # It ended meanwhile, or the node has gone, which the feed reports.
            log.log(
                logging.DEBUG if error.code == "refused" else logging.WARNING, "Task %s: %s", task.id, error
            )
        finally:
            del self._running[task.id]

    async def _work(self, task: Task) -> None:
        try:
            self._function.arguments(task)
        except Exception as error:  # a parameter's own validator may raise anything
            if task.state is State.OFFERED:
                await _stored(
                    partial(self._worker.task.reject, task.id, f"The input does not fit. {_in_words(error)}")
                )
                return
        task = await _stored(partial(self._worker.claim, task.id))
        if task.state is not State.ACCEPTED:
            return
        try:
            with unwrapped():
                result = await self._function.call(self._function.arguments(task), Job(self._worker, task))
            await _stored(partial(self._worker.task.complete, task.id, result))
        except Exception as error:
            log.info("Task %s failed", task.id, exc_info=True)
            await _stored(partial(self._worker.task.fail, task.id, _in_words(error)))


def _in_words(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"[:_REASON_CHARACTERS].encode(errors="replace").decode()


async def _stored(move: Callable[[], Any]) -> Task:
    """Retries while the disk is full, or the task would stay open with nobody at work on it."""
    while True:
        try:
            task: Task = await move()
        except HolonError as error:
            if error.code != "storage":
                raise
            await anyio.sleep(_STORE_AGAIN_S)
        else:
            return task
