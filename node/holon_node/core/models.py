"""The port to language models: one request and one reply, in no provider's words."""

from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from pydantic import Field

from holon_node.core.reports import Report

Provider = Literal["openai", "anthropic"]


@dataclass(frozen=True)
class ModelEndpoint:
    provider: Provider
    url: str
    model: str
    timeout_s: float
    key: str | None = field(repr=False)
    headers: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    secret_headers: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    temperature: float | None = None
    top_p: float | None = None
    reasoning_effort: str | None = None
    extra_body: dict[str, Any] = field(default_factory=dict, hash=False)

    @property
    def secrets(self) -> list[str]:
        return [each for each in (self.key, *dict(self.secret_headers).values()) if each]


class Tool(Report):
    name: str
    description: str
    parameters: dict[str, Any]  # a JSON Schema


class ToolCall(Report):
    id: str
    name: str
    arguments: str  # as the model wrote them, which need not be JSON


class Thinking(Report):
    """A provider's record of its model's reasoning, which that model wants back unchanged."""

    model: str
    blocks: tuple[dict[str, Any], ...]


class Image(Report):
    name: str
    size: int
    hash: str  # of the attachment that holds it
    media_type: str


class ChatMessage(Report):
    role: Literal["user", "assistant", "tool"]
    text: str = ""
    calls: tuple[ToolCall, ...] = ()
    answers: str | None = None  # the id of the call whose result this is
    failed: bool = False
    thinking: Thinking | None = None
    images: tuple[Image, ...] = ()  # only the user's messages have any


class ModelRequest(Report):
    system: str
    messages: tuple[ChatMessage, ...]
    tools: tuple[Tool, ...]
    max_output: int
    # An adapter writes this and an image's hash where its base64 belongs, and the `Tap` fills that in.
    image_mark: str = Field(default="", exclude=True, repr=False)

    @property
    def images(self) -> list[Image]:
        return [image for message in self.messages for image in message.images]


class TokenUsage(Report):
    input: int  # all of it, with the two parts below
    output: int
    cached: int = 0  # read from the provider's cache
    cache_written: int = 0


class ModelReply(Report):
    message: ChatMessage
    stop: Literal["done", "cut_off", "declined"] = "done"
    usage: TokenUsage | None = None
    reasoning: str = ""  # what the server set apart from the message's text
    context: int | None = None  # its real size, from a server that silently cuts a longer request


Trouble = Literal[
    "busy",  # nothing was done, and later it may work
    "unreachable",
    "lost",  # no usable answer came, but the provider may have done the work and charged for it
    "too_long",  # the request does not fit the model's context
    "no_images",  # the model takes no images, or not these
    "refused",  # asking again would change nothing
]


class ModelError(Exception):
    def __init__(
        self,
        kind: Trouble,
        text: str,
        retry_after_s: float | None = None,
        *,
        context: int | None = None,
        status: int | None = None,
    ) -> None:
        super().__init__(text)
        self.kind = kind
        self.retry_after_s = retry_after_s
        self.status = status  # of the response, if it is `busy`
        self.context = context  # its real size, if a `too_long` error states it


class Tap(Protocol):
    """Is shown the bodies of a call's requests and responses, and none of their headers."""

    @property
    def wants_stream(self) -> bool: ...

    async def sending(self, body: bytes) -> list[bytes]:
        """Returns what to send: the body in pieces, with its images filled in."""

    def writing(self, piece: str) -> None:
        """More of the text of a reply that is streamed."""

    def received(self, status: int, body: bytes) -> None: ...


class Models(Protocol):
    async def complete(self, endpoint: ModelEndpoint, request: ModelRequest, tap: Tap) -> ModelReply:
        """One attempt, within the endpoint's time limit. Raises ModelError."""
