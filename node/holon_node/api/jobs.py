"""Serves a domain's tasks with an ordinary typed function. `served_function.py` reads its signature."""

import inspect
import logging
import os
import tempfile
import threading
import time
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from contextlib import aclosing, closing, suppress
from functools import partial
from math import inf
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import anyio

from holon_node.api import files
from holon_node.api.binding import Async, call_by_name
from holon_node.api.methods import HolonMethods
from holon_node.api.results import Task
from holon_node.api.served_function import ServedFunction, is_named_in, split_files
from holon_node.api.transports import AWAY, Transport
from holon_node.core.errors import HolonError, unwrapped
from holon_protocol.attachments import NAME_BYTES
from holon_protocol.tasks import OPEN, State

T = TypeVar("T")

_REASON_CHARACTERS = 2000
_STORE_AGAIN_S = 5.0
_REPORTED_ITEMS = 200  # of a plain generator, which may be yielding the rows of a long list
_THEN_EVERY_S = 5.0
_NOTICE_S = 2.0  # in which the feed reports that the node has gone
_MOST_SLOTS = 1000  # that the node fills by itself
_START = "start"  # in the `can` of a task that the node has claimed for this server
_WIDEN = "Make one that also has `attachment`, with `holon-node token new`."

log = logging.getLogger(__name__)

_Worker = HolonMethods[Async]


class Failure(Exception):
    """Fails the task with these words, and no exception's name before them."""


class Job:
    """A served function is given this, for any parameter of this type.

    An async function awaits its methods. In a plain function they block.
    """

    def __init__(self, worker: _Worker, task: Task) -> None:
        self._worker = worker
        self._thread = threading.get_ident()
        self._loop = anyio.lowlevel.current_token()
        self._from_threads: set[anyio.CancelScope] = set()
        self._folder: tempfile.TemporaryDirectory[str] | None = None
        self._making_folder = threading.Lock()
        self._attached: list[Any] = []
        self._said: list[Any] = []  # by the requester, as far as the function can know
        self.task = task
        self.cancelled = False  # for a plain function to poll, since nothing can interrupt it

    @property
    def folder(self) -> Path:
        """A folder of this task's own, which is deleted once the result has been stored."""
        with self._making_folder:
            if self._folder is None:
                self._folder = tempfile.TemporaryDirectory(prefix="holon-task-", ignore_cleanup_errors=True)
        return Path(self._folder.name)

    def progress(self, text: str = "", data: Any = None, *, files: Sequence[Any] = ()) -> Any:
        """Tells the requester how it is going."""
        return self._call(partial(self._progress, text, data, files))

    def ask(self, question: str) -> Any:
        """Waits for the requester's next input, and returns its data, or else its text."""
        return self._call(partial(self._ask, question))

    def files(self) -> Any:
        """Waits for the task's files, saves them in `folder / "in"`, and returns their paths."""
        return self._call(self._files)

    def attach(self, file: Any, content: Any = None) -> Any:
        """Adds a file to the result: a Path or an open file, or a name and its content."""
        return self._call(partial(self._attach, file, content))

    async def _progress(self, text: str, data: Any, sent: Sequence[Any]) -> None:
        attached = {"files": sent} if sent else {}  # the first release knows no files
        await self._worker.task.progress(self.task.id, text, data=data, **attached)

    async def _ask(self, question: str) -> Any:
        after = (await self._worker.task.ask(self.task.id, question)).last_event
        while True:
            page = await self._worker.events(type="task.input", task=self.task.id, after=after, wait="1h")
            for event in page.events:
                self._said.append(answer := event.data.get("data", event.data.get("text", "")))
                return answer

    async def _files(self) -> list[Path]:
        (folder := self.folder / "in").mkdir(exist_ok=True)
        return [
            await files.save(self._worker, file, folder / name, overwrite=True)
            for file, name in zip(self.task.files, _local_names(self.task), strict=True)
        ]

    async def _attach(self, file: Any, content: Any) -> None:
        self._attached.append(await files.add(self._worker, file, content))

    def _call(self, method: Callable[[], Awaitable[Any]]) -> Any:
        if threading.get_ident() == self._thread:
            return method()
        blocking = partial(anyio.from_thread.run, self._unless_cancelled, method, token=self._loop)
        try:
            anyio.lowlevel.current_token()
        except RuntimeError:
            pass
        else:
            return anyio.to_thread.run_sync(blocking)  # the function runs a loop of its own
        return blocking()

    async def _unless_cancelled(self, method: Callable[[], Awaitable[Any]]) -> Any:
        if not self.cancelled:
            with anyio.CancelScope() as scope:
                self._from_threads.add(scope)
                try:
                    return await method()
                finally:
                    self._from_threads.discard(scope)
        raise HolonError("refused", "The task has ended, or is no longer served.")

    def _cancel(self) -> None:
        self.cancelled = True
        for scope in self._from_threads:
            scope.cancel()


def _local_names(task: Task) -> list[str]:
    """A name has no slash, by the protocol. But two may be the same, or differ only in case."""
    names: dict[str, str] = {}
    for file in task.files:
        name, number = file.name, 1
        while name.casefold() in names:
            number += 1
            name = f"{number}-{file.name.encode()[4 - NAME_BYTES :].decode(errors='ignore')}"
        names[name.casefold()] = name
    return list(names.values())


class _Sendable(NamedTuple):
    value: Any
    files: list[Any]


class _Call:
    """One call of the served function, for one task."""

    def __init__(self, worker: _Worker, job: Job, served: ServedFunction) -> None:
        self._worker = worker
        self._served = served
        self._job = job

    async def complete(self, *, may_release: bool) -> bool:
        """Returns whether that has also released the task."""
        job = self._job
        try:
            result, sent = await self._finished()
            if (sent := [*job._attached, *sent]) or not may_release:  # noqa: SLF001
                attached: dict[str, Any] = {"files": sent} if sent else {}
                await _stored(partial(self._worker.task.complete, job.task.id, result, **attached))
                return False
            await _release(self._worker, job.task, completed=True, result=result)
            return True
        finally:
            if (folder := job._folder) is not None:  # noqa: SLF001
                with anyio.CancelScope(shield=True):
                    await anyio.to_thread.run_sync(folder.cleanup)

    async def _finished(self) -> _Sendable:
        try:
            return await self._outcome(await self._arguments())
        except* Exception as errors:  # in one group with a cancellation, they would end the server
            failure = errors
        finally:
            self._job._cancel()  # noqa: SLF001
            await anyio.lowlevel.checkpoint_if_cancelled()  # a thread may have ended only because of that
        with unwrapped():
            raise failure

    async def _arguments(self) -> dict[str, Any]:
        served, task = self._served, self._job.task
        arguments = served.arguments(task.input, _local_names(task))
        saved = await self._job.files() if served.takes_files() and task.files else []
        arguments = served.with_files(arguments, saved)
        given = task.input if isinstance(task.input, dict) else {}
        typed = [value for name, value in arguments.items() if name in given and not served.is_file(name)]
        self._job._said += [*typed, *given.values()]  # noqa: SLF001
        if served.job_names:
            self._job._said += [task.goal, None if given else task.input]  # noqa: SLF001
        return arguments | dict.fromkeys(served.job_names, self._job)

    async def _outcome(self, arguments: dict[str, Any]) -> _Sendable:
        call = partial(self._served.function, **arguments)
        if inspect.iscoroutinefunction(call) or inspect.isasyncgenfunction(call):
            result = call()
        else:
            # A thread cannot be stopped. It keeps its slot until it returns, or next uses its job.
            # In a list, or trio would refuse the coroutine that a lambda or a callable object returns.
            unlimited = anyio.CapacityLimiter(inf)  # `concurrency` is the limit
            (result,) = await anyio.to_thread.run_sync(lambda: [self._in_thread(call)], limiter=unlimited)
        if inspect.isawaitable(result):
            result = await result
        elif isinstance(result, AsyncGenerator):
            result = await self._follow(result)
        if isinstance(result, _Sendable):
            return result
        return await self._split(self._served.checked_result(result))

    def _in_thread(self, call: Callable[[], Any]) -> Any:
        steps = call()
        if not inspect.isgeneratorfunction(self._served.body):  # a generator that it returns is a list
            return steps
        values: list[Any] = []
        sent: list[Any] = []
        due = 0.0
        with closing(steps):
            while not self._job.cancelled:
                try:
                    step = next(steps)
                except StopIteration as stop:
                    return _Sendable(values, sent) if stop.value is None else stop.value
                # In a list, where bytes are text and a path is only a path, as in any other result.
                (value,), found = split_files([self._served.checked_item(step)], self._is_in_folder)
                values.append(value)
                if found or len(values) <= _REPORTED_ITEMS or time.monotonic() >= due:
                    sent += self._job._call(partial(self._report_item, value, found))  # noqa: SLF001
                    due = time.monotonic() + _THEN_EVERY_S
        raise HolonError("refused", "The task has ended, or is no longer served.")

    async def _report_item(self, value: Any, found: list[Any]) -> list[Any]:
        sent = await self._added(found)
        try:
            await self._report(_Sendable(value, sent))
        except HolonError as error:  # such as a text that is too long for progress, but not for a result
            log.debug("Task %s: %s", self._job.task.id, error)
        return sent

    async def _follow(self, steps: AsyncGenerator[Any, None]) -> Any:
        """Nothing tells the last value from the others until later, so it is progress too."""
        last = None
        async with aclosing(steps):
            async for step in steps:
                await self._report(last := await self._split(step))
        return last

    async def _report(self, step: _Sendable) -> None:
        value, sent = step
        if isinstance(value, str):
            await self._job.progress(value, files=sent)
        elif value is not None:
            await self._job.progress(data=value, files=sent)

    async def _split(self, value: Any) -> _Sendable:
        plain, found = split_files(value, self._is_in_folder)
        if isinstance(value, Path) and not found:
            return _Sendable(plain, await self._file_at(value))
        return _Sendable(plain, await self._added(found))

    async def _added(self, found: list[Any]) -> list[Any]:
        return [await files.add(self._worker, *each) for each in found]

    async def _file_at(self, path: Path) -> list[Any]:
        """For a path that is the whole result. The path is an answer, even if its file cannot go with it."""
        if not os.path.isfile(path):  # noqa: ASYNC240, PTH113
            return []
        # Otherwise a function that looks up what it is asked for would hand over any file.
        if is_named_in(path, self._job._said):  # noqa: SLF001
            why = "the requester had a say in its path. Write it in job.folder, or use job.attach."
        else:
            try:
                return [await files.add(self._worker, path.name, path)]
            except (HolonError, OSError) as error:
                why = str(error)
        log.warning("Task %s: the file %r is not sent: %s", self._job.task.id, str(path), why)
        return []

    def _is_in_folder(self, path: Path) -> bool:
        folder = self._job._folder  # noqa: SLF001
        return folder is not None and path.resolve().is_relative_to(Path(folder.name).resolve())


class _Handling:
    """One task that a server has heard of, until it has released it."""

    def __init__(self) -> None:
        self.scope = anyio.CancelScope()
        self.job: Job | None = None
        self.revised: Task | None = None  # while the offer before it was still being handled
        self.has_slot = False
        self.is_released = False

    def cancel(self) -> None:
        self.scope.cancel()
        if self.job is not None:
            self.job._cancel()  # noqa: SLF001


class Server:
    def __init__(
        self,
        transport: Transport,
        acting: str | None,
        function: Callable[..., Any],
        concurrency: int,
        *,
        judge: Callable[[Task], Any] | None = None,
        description: str | None = None,
        input_schema: dict[str, Any] | None = None,
        result_schema: dict[str, Any] | None = None,
    ) -> None:
        self._open_feed = partial(transport.feed, "task.serve", acting)
        self._worker = _Worker(transport, acting)
        self._served = served = ServedFunction(function, Job, has_own_schema=input_schema is not None)
        self._judge = judge
        self._skill = {
            "description": served.description() if description is None else description,
            "input_schema": served.input_schema() if input_schema is None else input_schema or None,
            "result_schema": served.result_schema() if result_schema is None else result_schema or None,
            "accepted_schema": served.accepted_schema() if input_schema is None else None,
            "derived": input_schema in (None, {}) and result_schema in (None, {}),
        }
        self._slots = anyio.CapacityLimiter(concurrency)
        self._terms: dict[str, Any] = {"slots": min(concurrency, _MOST_SLOTS)}
        if judge is None and (sure_inputs := served.sure_inputs()) is not None:
            self._terms["sure_inputs"] = sure_inputs
        self._running: dict[str, _Handling] = {}
        self._is_node_old = False  # the first release has no skills, slots or files

    async def run(self, domain: str, idempotent: bool, task_status: Any) -> None:
        has_opened = self._is_node_old = False

        async def hear(task: Task | None) -> None:
            nonlocal has_opened
            if task is None:
                has_opened = True
                if not self._is_node_old:
                    await _stored(
                        partial(call_by_name, self._worker, "skill.serve", domain=domain, **self._skill)
                    )
                task_status.started()
            elif (handling := self._running.get(task.id)) is None:
                if task.state in (State.OFFERED, State.ACCEPTED):
                    handling = self._running[task.id] = _Handling()
                    # Here, since the handlers of later offers may run first.
                    if _START in task.can and self._slots.available_tokens:
                        self._slots.acquire_on_behalf_of_nowait(handling)
                        handling.has_slot = True
                    handlers.start_soon(self._handle, task, handling)
            elif task.state not in OPEN:
                handling.cancel()
            elif task.state is State.OFFERED:
                handling.revised = task

        while self._running:  # under asyncio, a handler that is cancelled before it starts never runs
            self._free_slot(self._running.popitem()[1])
        with unwrapped():
            async with anyio.create_task_group() as handlers:
                handlers.start_soon(self._pass_on_cancel)
                try:
                    await self._open_feed({"domain": domain, "idempotent": idempotent, **self._terms}, hear)
                except HolonError as error:
                    if has_opened or error.code != "invalid":
                        raise
                    self._is_node_old = True  # or the domain is invalid, which this will say again
                    await self._open_feed({"domain": domain, "idempotent": idempotent}, hear)

    async def _pass_on_cancel(self) -> None:
        """A handler that waits for a thread cannot notice a cancellation, and so cannot tell the thread."""
        try:
            await anyio.sleep_forever()
        finally:
            for handling in self._running.values():
                handling.cancel()

    async def _handle(self, task: Task, handling: _Handling) -> None:
        try:
            with handling.scope:
                while True:
                    left = await self._work(task, handling)
                    revised, handling.revised = handling.revised, None
                    task = revised if revised and revised.last_event > left.last_event else left
                    if task.state is not State.OFFERED:
                        break
        except HolonError as error:
            # It ended meanwhile, or the node has gone, which the feed reports.
            log.log(
                logging.DEBUG if error.code == "refused" else logging.WARNING, "Task %s: %s", task.id, error
            )
        finally:
            self._free_slot(handling)
            del self._running[task.id]
        if not (handling.is_released or self._is_node_old):
            with suppress(HolonError):  # the node then only leaves more of the claiming to this server
                await _release(self._worker, task)

    async def _work(self, task: Task, handling: _Handling) -> Task:
        """Returns the task as it was once this had answered the offer."""
        if task.state is State.OFFERED and (answered := await self._object(task)) is not None:
            return answered
        if not handling.has_slot:
            await self._slots.acquire_on_behalf_of(handling)
            handling.has_slot = True
        if _START not in task.can:
            task = await _stored(partial(self._claim, task))
        if task.state is State.ACCEPTED:
            await self._do(task, handling)
        self._free_slot(handling)
        return task

    def _free_slot(self, handling: _Handling) -> None:
        if handling.has_slot:
            handling.has_slot = False
            self._slots.release_on_behalf_of(handling)

    async def _do(self, task: Task, handling: _Handling) -> None:
        await anyio.lowlevel.checkpoint_if_cancelled()
        handling.job = Job(self._worker, task)
        try:
            handling.is_released = await _Call(self._worker, handling.job, self._served).complete(
                may_release=not self._is_node_old
            )
        except Exception as error:
            log.info("Task %s failed", task.id, exc_info=True)
            if isinstance(error, HolonError) and error.code in AWAY:
                await anyio.sleep(_NOTICE_S)  # if it was our own node, the task's fate is for it to decide
            text = _in_words(error)
            if isinstance(error, HolonError) and "lacks the grant attachment" in error.problem:
                log.warning("Task %s failed: %s %s", task.id, error.problem, _WIDEN)
                text = "the worker cannot send files"
            await _stored(partial(self._worker.task.fail, task.id, text))

    async def _claim(self, offer: Task) -> Task:
        seen = {} if self._is_node_old else {"seen": offer.last_event}
        task: Task = await call_by_name(self._worker, "task.claim", id=offer.id, **seen)
        return task

    async def _object(self, task: Task) -> Task | None:
        """Rejects or counters the offer, or returns None if it may be accepted."""

        def reject(text: str) -> Awaitable[Task]:
            return _stored(partial(self._worker.task.reject, task.id, text))

        try:
            self._served.arguments(task.input, _local_names(task))
        except Exception as error:  # a parameter's own validator may raise anything
            return await reject(f"The input does not fit. {_in_words(error)}")
        if task.files and not await self._can_have_files():
            log.warning(
                "Task %s is rejected: it has files, and the token lacks attachment.read. %s", task.id, _WIDEN
            )
            return await reject("the worker does not take files")
        try:
            ruling = await self._ruling(task)
            if isinstance(ruling, dict):
                return await _stored(partial(self._worker.task.counter, task.id, **ruling))
            if ruling is False or isinstance(ruling, str):
                return await reject(ruling or "")
            if ruling is not None and ruling is not True:
                raise TypeError("a judge returns True or None, False or a reason, or a dict of other terms")
        except Exception as error:
            if isinstance(error, HolonError) and error.code in AWAY:
                await anyio.sleep(_NOTICE_S)
            log.warning("The judge of task %s failed", task.id, exc_info=True)
            return await reject("the worker could not judge the offer")
        return None

    async def _can_have_files(self) -> bool:
        if not (self._served.takes_files() or self._served.job_names):
            return True  # it never reads them
        try:
            own = await call_by_name(self._worker, "token.self")
        except HolonError as error:
            if error.code != "unknown":
                raise
            return True  # a node from before tokens
        return "attachment.read" in own.operations

    async def _ruling(self, task: Task) -> Any:
        if (judge := self._judge) is None:
            return None
        if inspect.iscoroutinefunction(judge):
            return await judge(task)
        (ruling,) = await anyio.to_thread.run_sync(lambda: [judge(task)])
        return await ruling if inspect.isawaitable(ruling) else ruling


def _in_words(error: Exception) -> str:
    text = str(error) if isinstance(error, Failure) else f"{type(error).__name__}: {error}"
    return text[:_REASON_CHARACTERS].encode(errors="replace").decode()


async def _release(worker: _Worker, task: Task, **outcome: Any) -> None:
    await _stored(partial(call_by_name, worker, "task.release", id=task.id, **outcome))


async def _stored(change: Callable[[], Awaitable[T]]) -> T:
    """Retries while the disk is full, or the task would stay open with nobody at work on it."""
    while True:
        try:
            return await change()
        except HolonError as error:
            if error.code != "storage":
                raise
        await anyio.sleep(_STORE_AGAIN_S)
