"""JSON-RPC 2.0 as A2A uses it: the request, each method's parameters, and the answer."""

import hashlib
import json
from functools import partial
from typing import Annotated, Any, Literal, Self, TypeVar

import trio
from pydantic import (
    AfterValidator,
    AwareDatetime,
    BeforeValidator,
    Field,
    ValidationError,
    model_validator,
)

from holon_node.automation import a2a_format as a2a
from holon_node.automation.a2a_format import ErrorCode
from holon_node.core.errors import quoted
from holon_node.core.http import json_bodies
from holon_node.core.large_data import write_json
from holon_protocol.json_slices import NotJson
from holon_protocol.values import Text

P = TypeVar("P", bound=a2a.ProtoJson)

ID_BYTES = 256
PARTS = 100
PAGE_TASKS = 100

_AT_ONCE_BYTES = 64 * 1024  # a larger request is checked on a worker thread


class RpcError(Exception):
    def __init__(self, code: ErrorCode, text: str) -> None:
        super().__init__(code, text)
        self.code = code
        self.text = text


def _short(text: str) -> str:
    if len(text.encode()) > ID_BYTES:
        raise ValueError(f"an id may have {ID_BYTES} bytes")
    return text


Id = Annotated[Text, AfterValidator(_short)]
RequiredId = Annotated[Id, Field(min_length=1)]
Length = Annotated[int, Field(ge=0, lt=2**31)]


class CallersPart(a2a.Part):
    @model_validator(mode="after")
    def _has_one_content(self) -> Self:
        if sum(each is not None for each in (self.text, self.raw, self.url, self.data)) != 1:
            raise ValueError("a part has exactly one of text, raw, url and data")
        return self


class CallersMessage(a2a.ProtoJson):
    message_id: RequiredId
    context_id: Id = ""
    task_id: Id = ""
    role: Annotated[Literal[a2a.Role.USER], BeforeValidator(a2a.Role)]
    parts: Annotated[tuple[CallersPart, ...], Field(min_length=1, max_length=PARTS)]
    metadata: dict[str, Any] | None = None
    reference_task_ids: Annotated[tuple[Id, ...], Field(max_length=PARTS)] = ()

    _contents: a2a.Contents
    _hashes: list[bytes]

    def model_post_init(self, context: object) -> None:
        """Converting and hashing are part of the check, because that may run on a thread."""
        self._contents = a2a.read_parts(self.parts)
        self._hashes = [hashlib.sha256(each.content).digest() for each in self._contents.files]

    @property
    def contents(self) -> a2a.Contents:
        return self._contents

    @property
    def file_hashes(self) -> list[bytes]:
        return self._hashes


class Configuration(a2a.ProtoJson):
    task_push_notification_config: Any = None
    history_length: Length | None = None
    return_immediately: bool = False


class Send(a2a.ProtoJson):
    message: CallersMessage
    configuration: Configuration = Field(default_factory=Configuration)
    metadata: dict[str, Any] | None = None


class OfTask(a2a.ProtoJson):
    id: RequiredId
    history_length: Length | None = None


class Listing(a2a.ProtoJson):
    context_id: Id = ""
    status: a2a.State = a2a.State.UNSPECIFIED
    page_size: Annotated[int, Field(ge=1, le=PAGE_TASKS)] = 50
    page_token: Annotated[str, Field(pattern=r"^[0-9]{0,18}$")] = ""
    history_length: Length = 0
    status_timestamp_after: AwareDatetime | None = None
    include_artifacts: bool = False


class Exchange:
    """One request and its answers. `id` is null until the request has been read that far."""

    def __init__(self) -> None:
        self.id: str | int | None = None
        self.method = ""
        self._params: object = {}
        self._is_large = False

    async def read(self, body: bytes) -> None:
        try:
            request = await json_bodies.read(body, None)
        except (ValueError, RecursionError, NotJson) as error:
            raise RpcError(ErrorCode.PARSE_ERROR, f"The body is not JSON: {error}.") from None
        if not isinstance(request, dict):
            raise RpcError(ErrorCode.INVALID_REQUEST, "Send one JSON-RPC request, as an object.")
        if type(given := request.get("id")) is int or (type(given) is str and len(given) <= ID_BYTES):
            self.id = given
        if self.id is None or request.get("jsonrpc") != "2.0" or type(request.get("method")) is not str:
            problem = 'A request needs "jsonrpc": "2.0", a "method", and an "id": short text, or an integer.'
            raise RpcError(ErrorCode.INVALID_REQUEST, problem)
        self.method, self._is_large = request["method"], len(body) > _AT_ONCE_BYTES
        self._params = {} if request.get("params") is None else request["params"]

    async def params(self, model: type[P]) -> P:
        try:
            if self._is_large:
                return await trio.to_thread.run_sync(model.model_validate, self._params)
            return model.model_validate(self._params)
        except ValidationError as error:
            first = error.errors(include_url=False, include_input=False)[0]
            place = ".".join(map(str, ("params", *first["loc"])))
            problem = first["msg"].removeprefix("Value error, ")[:200]
            raise RpcError(ErrorCode.INVALID_PARAMS, f"{place}: {problem}.") from None

    async def result(self, value: a2a.ProtoJson) -> bytes:
        dump = partial(value.__pydantic_serializer__.to_json, value, by_alias=True, exclude_unset=True)
        return b'{"jsonrpc":"2.0","id":%s,"result":%s}' % (
            json.dumps(self.id).encode(),
            await write_json(dump),
        )

    def error(self, error: RpcError) -> bytes:
        info = {
            "@type": "type.googleapis.com/google.rpc.ErrorInfo",
            "reason": error.code.name,
            "domain": "a2a-protocol.org",
        }
        told = {"code": error.code, "message": error.text, "data": [info]}
        return json.dumps({"jsonrpc": "2.0", "id": self.id, "error": told}).encode()


def check_version(version: str) -> None:
    """The specification has a request with no version read as 0.3."""
    if version.strip().split(".")[:2] != a2a.VERSION.split("."):
        asked = f"not {quoted(version)}" if version else "and a request with no version means 0.3"
        problem = f"This agent speaks A2A {a2a.VERSION}, {asked}. Send the header A2A-Version: {a2a.VERSION}."
        raise RpcError(ErrorCode.VERSION_NOT_SUPPORTED, problem)
