"""The Python API's objects. Their methods are the CLI's commands, and raise HolonError where those fail."""

import atexit
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from holon_node.api import files, following, jobs
from holon_node.api.binding import Async, Blocking, Handle, M, generator, method, parts_of
from holon_node.api.methods import HolonAttachmentMethods, HolonMethods, HolonTaskMethods, NodeMethods
from holon_node.api.transports import Transport

if TYPE_CHECKING:
    from anyio.from_thread import BlockingPortal


async def serve(
    handle: Handle[Async],
    domain: str,
    function: Callable[..., Any],
    *,
    idempotent: bool = False,
    concurrency: int = 32,
    judge: Callable[..., Any] | None = None,
    description: str | None = None,
    input_schema: dict[str, Any] | None = None,
    result_schema: dict[str, Any] | None = None,
    reconnect: bool = False,
    task_status: Any = None,
) -> None:
    """Does the domain's tasks with `function`, until cancelled. A task's input is its arguments.

    Returning completes the task, raising fails it, and the requester's cancel cancels the call.
    If this program or the node dies meanwhile the task fails, unless `idempotent` says that the
    function is safe to call again. With `reconnect` it waits for a node that has stopped, and serves on.

    `judge` sees each offer, and returns True to accept, a reason to reject, or other terms like
    {"price": 5}. Peers are told the function's docstring and types, unless the other keywords replace them.
    """
    server = jobs.Server(
        *parts_of(await following.pinned(handle, reconnect)),
        function,
        concurrency,
        judge=judge,
        description=description,
        input_schema=input_schema,
        result_schema=result_schema,
    )
    await following.outlasting(partial(server.run, domain, idempotent, _StartedOnce(task_status)), reconnect)


class _StartedOnce:
    def __init__(self, task_status: Any) -> None:
        self._task_status = task_status

    def started(self) -> None:
        if self._task_status is not None:
            self._task_status.started()
        self._task_status = None


class _Attachments(HolonAttachmentMethods[M]):
    add = method(files.add)
    read_bytes = method(files.read_bytes)
    save = method(files.save)
    stream = generator(files.stream)


class _Tasks(HolonTaskMethods[M]):
    follow = generator(following.follow_task)


class _Holon(HolonMethods[M]):
    follow = generator(following.follow)
    serve = method(serve)

    @property
    def attachment(self) -> _Attachments[M]:
        return _Attachments(self._transport, self._acting, self._portal)

    @property
    def task(self) -> _Tasks[M]:
        return _Tasks(self._transport, self._acting, self._portal)


class Holon(_Holon[Async]):
    """One holon, with its owner's authority, or with a token's grants."""


class BlockingHolon(_Holon[Blocking]):
    """A `Holon` whose methods block."""


class Node(NodeMethods[Async]):
    """A running node, embedded or attached."""

    def holon(self, name: str | None = None) -> Holon:
        """The holon with that name or id. None means the only one."""
        return Holon(self._transport, name)


class BlockingNode(NodeMethods[Blocking]):
    """A `Node` whose methods block."""

    def __init__(self, transport: Transport, portal: "BlockingPortal", detach: Callable[[], None]) -> None:
        super().__init__(transport, None, portal)
        self._detach = detach
        atexit.register(detach)  # later the portal's thread is frozen, and could not be stopped

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Detaches from the node, which keeps running. A call that is under way raises RuntimeError."""
        atexit.unregister(self._detach)
        self._detach()

    def holon(self, name: str | None = None) -> BlockingHolon:
        """The holon with that name or id. None means the only one."""
        return BlockingHolon(self._transport, name, self._portal)
