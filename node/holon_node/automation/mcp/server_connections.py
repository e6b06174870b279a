"""The node's connections to MCP servers. Each connects when it is needed, and disconnects when idle.

A call is sent a second time only if the server is known not to have acted on it: it refused the connection,
or no longer knew the session. After any other break the caller is told that the call may have happened.
"""

from contextlib import suppress
from functools import partial
from typing import Any

import trio
from pydantic_core import to_json

from holon_node.automation.mcp.settings import SECTION, Server
from holon_node.automation.sandbox import SecretInserter, ServerFunction, State, bridges, records
from holon_node.core import history
from holon_node.core.durations import duration_ms
from holon_node.core.errors import HolonError
from holon_node.core.extras import import_with
from holon_node.core.operations import Call
from holon_node.core.runtime import Runtime
from holon_node.core.setting_types import Secret
from holon_node.core.steps import NODE, Entry, Scope

IDLE_S = 600.0
FIRST_RETRY_S = 5.0
LONGEST_RETRY_S = 600.0
RESULT_BYTES = 4 * 1024 * 1024

_STDERR_BYTES = 20_000
_LAST_ANSWERS_S = 5.0


class ServerConnection:
    def __init__(self, call: Call, name: str, settings: Server) -> None:
        self.settings = settings
        self.cancel_scope = trio.CancelScope()
        self.problem: str | None = None
        self.session: Any = None
        self._call = call
        self._name = name
        self._timeout_s = duration_ms(settings.timeout) / 1000
        self._catalogue = bridges.Catalogue("", ())
        self._secrets = SecretInserter(settings.origin)
        self._stderr = b""
        self._wanted = trio.Event()
        self._attempted = trio.Event()
        self._broken = trio.Event()
        self._calls: set[trio.CancelScope] = set()
        self._call_ended = trio.Event()
        self._waiting = 0  # for it to connect
        self._used_at = 0.0
        self._failures = 0

    async def run(self) -> None:
        try:
            with self.cancel_scope:
                while True:
                    # Until its tools are listed no code can call one, so the first connection is not lazy.
                    if records.manifest_of(self._call.scope(), self._name).doc:
                        await self._wanted.wait()
                    elif self._failures:
                        with trio.move_on_after(
                            min(FIRST_RETRY_S * 2 ** min(self._failures - 1, 10), LONGEST_RETRY_S)
                        ):
                            await self._wanted.wait()
                    await self._serve()
        except HolonError:  # it was taken out of the configuration a moment ago
            pass
        finally:
            self.cancel_scope.cancel()
            self._attempted.set()

    async def _serve(self) -> None:
        self._broken, self._stderr, problem = trio.Event(), b"", None
        try:
            client = await import_with("mcp", "holon_node.automation.mcp.client")
            with trio.fail_after(self._timeout_s) as starting:
                async with client.connect(
                    self.settings, self._values(), self._keep_stderr, self._drop
                ) as session:
                    await self._list(session)
                    starting.deadline = float("inf")
                    self.session, self.problem, self._failures = session, None, 0
                    self._report_attempt()
                    try:
                        await self._until_idle_or_broken()
                        await self._until_calls_end()
                    finally:
                        self.session = None
                        for each in self._calls:
                            each.cancel()
        except Exception as error:  # whatever a server does must not take the node down
            problem = self._explained(error)
        if problem is not None:
            self.problem, self._failures = problem, self._failures + 1
            self._report_attempt()
            if self._failures == 1:
                await self._alert()

    def _report_attempt(self) -> None:
        self._attempted.set()
        self._attempted, self._wanted, self._used_at = trio.Event(), trio.Event(), trio.current_time()

    async def _until_idle_or_broken(self) -> None:
        while not self._broken.is_set():
            if not (self._calls or self._waiting) and trio.current_time() >= self._used_at + IDLE_S:
                return
            with trio.move_on_at(max(self._used_at + IDLE_S, trio.current_time() + 1)):
                await self._broken.wait()

    async def _until_calls_end(self) -> None:
        """Lets the other calls on a lost session get their own refusals, so none is left in doubt."""
        with trio.move_on_after(_LAST_ANSWERS_S):
            while self._calls:
                self._call_ended = trio.Event()
                await self._call_ended.wait()

    def _values(self) -> dict[str, str]:
        def revealed(value: str | Secret) -> str:
            if isinstance(value, Secret):
                self._secrets.remember(value := value.reveal(self._call.scope()))
            return value

        values = {name: revealed(each) for name, each in (self.settings.env | self.settings.headers).items()}
        return values | (
            {"authorization": f"Bearer {revealed(self.settings.key)}"} if self.settings.key else {}
        )

    def _keep_stderr(self, chunk: bytes) -> None:
        self._stderr = (self._stderr + chunk)[-_STDERR_BYTES:]

    def _explained(self, error: BaseException) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, trio.TooSlowError):
            text = f"it did not list its tools within {self.settings.timeout} (its timeout)"
        elif isinstance(error, OSError) and self.settings.command:
            text = f"{self.settings.command[0]} cannot be run: {error.strerror}"
        else:
            text = str(error) or type(error).__name__
            text += f" ({error.__cause__})" if str(error.__cause__ or "") not in text else ""
        last = self._secrets.hide(self._stderr).decode(errors="replace").strip().rpartition("\n")[2]
        said = f" It last wrote: {last[-300:]}" if last else ""
        return f"{self._secrets.hide_text(text)[:500].rstrip('.')}.{said}"

    async def _alert(self) -> None:
        data = {
            "name": self._name,
            "kind": "mcp",
            "text": f"The MCP server {self._name} failed: {self.problem}",
        }
        entry = Entry("plugin.failed", data, (*records.STREAMS, history.ALERTS))
        try:
            await self._call.decide(partial(history.record, entry=entry))
        except HolonError:  # `doctor` still reports it
            return

    async def _list(self, session: Any) -> None:
        catalogue = bridges.Catalogue(self._secrets.hide_text(session.doc), await session.offered())
        await self._call.decide(
            partial(catalogue.store, name=self._name, fingerprint=self.settings.fingerprint)
        )
        self._catalogue = catalogue

    async def _refresh(self, session: Any) -> None:
        """Lists the tools again in the same session, since a new one might not have them."""
        try:
            with trio.fail_after(self._timeout_s):
                await self._list(session)
        except Exception:  # connecting again cures it, or reports it
            if self.session is session:
                self._drop()

    async def prepare(self, function: str) -> None:
        if self.session is not None and self.session.outdated:
            await self._refresh(self.session)
        if self.session is not None and function not in self._catalogue and not self._calls:
            self._drop()  # it may have gained the tool since
        if self.session is None and not self.cancel_scope.cancel_called:
            attempted = self._attempted
            self._wanted.set()
            self._waiting += 1
            try:
                await attempted.wait()
            finally:
                self._waiting -= 1
        self._used_at = trio.current_time()
        if self.session is None:
            problem = (
                f"The MCP server {self._name} cannot be used: {self.problem or 'it has just been changed.'}"
            )
            raise HolonError("unreachable", problem, f"See [mcp.{self._name}].")

    def _drop(self) -> None:
        self.session = None
        self._broken.set()

    async def call(self, function: str, arguments: dict[str, Any]) -> Any:
        if function not in self._catalogue:
            raise self._not_sent(function, "has just changed its tools")
        meant, bound = self._catalogue.original(function), self._catalogue.bind(function, arguments)
        for _ in range(2):
            if self.session is None:  # it disconnected while the call was being recorded, or refused it
                await self.prepare(function)
            now = self._catalogue.original(function) if function in self._catalogue else None
            if now is None or (now.name, now.effect, now.is_tool) != (
                meant.name,
                meant.effect,
                meant.is_tool,
            ):
                raise self._not_sent(function, "has just changed its tools")
            with suppress(ConnectionRefusedError):
                return await self._send(function, now, bound)
        raise self._not_sent(function, "refused a new session too")

    def _not_sent(self, function: str, why: str) -> HolonError:
        problem = f"The MCP server {self._name} {why}, so {function} did not happen."
        return HolonError("unreachable", problem, "Try again.")

    async def _send(self, function: str, offered: ServerFunction, arguments: dict[str, Any]) -> Any:
        session, catalogue, outcome = self.session, self._catalogue, "went away"
        with trio.CancelScope() as calling:
            self._calls.add(calling)
            try:
                with trio.fail_after(self._timeout_s):
                    result = await session.call(offered, arguments)
                return self._cleaned(catalogue.unwrapped(function, result))
            except bridges.Failed as failed:
                raise bridges.Failed(self._secrets.hide_text(str(failed))[:2000]) from None
            except ConnectionError as error:
                if self.session is session:
                    self._drop()
                if isinstance(error, ConnectionRefusedError):
                    raise
            except trio.TooSlowError:
                outcome = f"did not answer within {self.settings.timeout}"
            finally:
                self._calls.remove(calling)
                self._call_ended.set()
                self._used_at = trio.current_time()
        problem = f"The MCP server {self._name} {outcome}, so {function} may or may not have happened."
        raise HolonError("unreachable", problem)

    def _cleaned(self, result: Any) -> Any:
        if len(to_json(result)) > RESULT_BYTES:
            raise bridges.Failed(f"Its result is larger than {RESULT_BYTES >> 20} MiB. Ask it for less.")
        return _hidden(result, self._secrets)


class ServerConnections:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self.all: dict[tuple[str, str], ServerConnection] = {}
        self.nursery: trio.Nursery | None = None

    def reconcile(self, holon_id: str, *, leaving: bool = False) -> None:
        """Makes the connections match `[mcp]`. A held holon has none: another copy may be at work."""
        if self.nursery is None:
            return
        scope = None if leaving else Scope(self._runtime, self._runtime.view, holon_id)
        wanted = (
            SECTION.of(scope).named if scope and scope.holon.hold is None and bridges.installed(scope) else {}
        )
        for key, connection in list(self.all.items()):
            if key[0] == holon_id and wanted.get(key[1]) != connection.settings:
                self.all.pop(key).cancel_scope.cancel()
        for name, settings in wanted.items():
            if (holon_id, name) not in self.all:
                connection = self.all[holon_id, name] = ServerConnection(
                    Call(self._runtime, holon_id, NODE), name, settings
                )
                self.nursery.start_soon(connection.run)

    def _connection(self, holon_id: str, name: str) -> ServerConnection:
        if (connection := self.all.get((holon_id, name))) is None:
            raise HolonError("refused", f"The MCP server {name} is not used while its holon is held.")
        return connection

    async def prepare(self, holon_id: str, name: str, function: str) -> None:
        await self._connection(holon_id, name).prepare(function)

    async def call(self, holon_id: str, name: str, function: str, arguments: dict[str, Any]) -> Any:
        return await self._connection(holon_id, name).call(function, arguments)

    def health(self, holon_id: str, name: str) -> tuple[State, str | None]:
        if (connection := self.all.get((holon_id, name))) is None:
            return "idle", None
        return (
            "running" if connection.session else "restarting" if connection.problem else "idle",
            connection.problem,
        )


def _hidden(value: Any, secrets: SecretInserter) -> Any:
    if isinstance(value, dict):
        return {secrets.hide_text(key): _hidden(each, secrets) for key, each in value.items()}
    if isinstance(value, list):
        return [_hidden(each, secrets) for each in value]
    return secrets.hide_text(value) if isinstance(value, str) else value
