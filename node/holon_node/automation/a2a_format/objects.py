"""The objects of A2A 1.0 that the node reads or writes, as ProtoJSON."""

import base64
from enum import IntEnum, StrEnum
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, PlainSerializer, model_validator
from pydantic.alias_generators import to_camel

from holon_protocol.values import Text

VERSION = "1.0"
CARD_PATH = "/.well-known/agent-card.json"


class _ProtoEnum(StrEnum):
    """ProtoJSON also allows a member's number, so members stand in the order of their numbers."""

    @classmethod
    def _missing_(cls, value: object) -> Self | None:
        return dict(enumerate(cls)).get(value) if type(value) is int else None


class State(_ProtoEnum):
    UNSPECIFIED = "TASK_STATE_UNSPECIFIED"
    SUBMITTED = "TASK_STATE_SUBMITTED"
    WORKING = "TASK_STATE_WORKING"
    COMPLETED = "TASK_STATE_COMPLETED"
    FAILED = "TASK_STATE_FAILED"
    CANCELED = "TASK_STATE_CANCELED"
    INPUT_REQUIRED = "TASK_STATE_INPUT_REQUIRED"
    REJECTED = "TASK_STATE_REJECTED"
    AUTH_REQUIRED = "TASK_STATE_AUTH_REQUIRED"


ENDED = frozenset({State.COMPLETED, State.FAILED, State.CANCELED, State.REJECTED})
INTERRUPTED = frozenset({State.INPUT_REQUIRED, State.AUTH_REQUIRED})


class Role(_ProtoEnum):
    UNSPECIFIED = "ROLE_UNSPECIFIED"
    USER = "ROLE_USER"
    AGENT = "ROLE_AGENT"


class ErrorCode(IntEnum):
    """JSON-RPC's codes. The names from TASK_NOT_FOUND on are also the `reason` of an ErrorInfo."""

    PARSE_ERROR = -32700
    INVALID_REQUEST = -32600
    METHOD_NOT_FOUND = -32601
    INVALID_PARAMS = -32602
    INTERNAL_ERROR = -32603
    TASK_NOT_FOUND = -32001
    TASK_NOT_CANCELABLE = -32002
    PUSH_NOTIFICATION_NOT_SUPPORTED = -32003
    UNSUPPORTED_OPERATION = -32004
    CONTENT_TYPE_NOT_SUPPORTED = -32005
    INVALID_AGENT_RESPONSE = -32006
    EXTENDED_AGENT_CARD_NOT_CONFIGURED = -32007
    EXTENSION_SUPPORT_REQUIRED = -32008
    VERSION_NOT_SUPPORTED = -32009


def _from_base64(value: object) -> object:
    """ProtoJSON allows both alphabets, with or without padding."""
    if not isinstance(value, str):
        return value
    padded = value.replace("-", "+").replace("_", "/") + "=" * (-len(value) % 4)
    # In pieces, since each call holds the GIL.
    return b"".join(
        base64.b64decode(padded[at : at + 2**20], validate=True) for at in range(0, len(padded), 2**20)
    )


Raw = Annotated[
    bytes, BeforeValidator(_from_base64), PlainSerializer(lambda raw: base64.b64encode(raw).decode())
]


class ProtoJson(BaseModel):
    """Reads a field under either of its names, takes null as absent, and ignores unknown fields."""

    model_config = ConfigDict(frozen=True, alias_generator=to_camel, validate_by_name=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, given: object) -> object:
        return {k: v for k, v in given.items() if v is not None} if isinstance(given, dict) else given

    def json_value(self) -> dict[str, Any]:
        """With the fields that were given, and no others."""
        return self.model_dump(mode="json", by_alias=True, exclude_unset=True, exclude_none=True)


class Part(ProtoJson):
    """It has one of `text`, `raw`, `url` and `data`."""

    text: Text | None = None
    raw: Raw | None = None
    url: Text | None = None
    data: Any = None
    filename: Text = ""
    media_type: Text = ""
    metadata: dict[str, Any] | None = None


class Message(ProtoJson):
    message_id: Text = ""
    context_id: Text = ""
    task_id: Text = ""
    role: Role = Role.UNSPECIFIED
    parts: tuple[Part, ...] = ()
    metadata: dict[str, Any] | None = None
    reference_task_ids: tuple[Text, ...] = ()


class Artifact(ProtoJson):
    artifact_id: Text = ""
    name: Text = ""
    description: Text = ""
    parts: tuple[Part, ...] = ()
    metadata: dict[str, Any] | None = None


class TaskStatus(ProtoJson):
    state: State = State.UNSPECIFIED
    message: Message | None = None
    timestamp: Text = ""


class Task(ProtoJson):
    id: Text
    context_id: Text = ""
    status: TaskStatus
    artifacts: tuple[Artifact, ...] = ()
    history: tuple[Message, ...] = ()
    metadata: dict[str, Any] | None = None


class TaskPage(ProtoJson):
    """The answer to ListTasks."""

    tasks: tuple[Task, ...] = ()
    next_page_token: Text = ""
    page_size: int = 0
    total_size: int = 0


class StatusUpdate(ProtoJson):
    task_id: Text
    context_id: Text = ""
    status: TaskStatus
    metadata: dict[str, Any] | None = None


class ArtifactUpdate(ProtoJson):
    task_id: Text
    context_id: Text = ""
    artifact: Artifact
    append: bool = False
    last_chunk: bool = False


class Update(ProtoJson):
    """One item of a stream, or the answer to SendMessage. It has one of its fields."""

    task: Task | None = None
    message: Message | None = None
    status_update: StatusUpdate | None = None
    artifact_update: ArtifactUpdate | None = None


class Interface(ProtoJson):
    url: Text
    protocol_binding: Text = ""
    protocol_version: Text = ""
    tenant: Text = ""


class Capabilities(ProtoJson):
    streaming: bool = False
    push_notifications: bool = False
    extended_agent_card: bool = False
    extensions: tuple[dict[str, Any], ...] = ()


class Skill(ProtoJson):
    id: Text = ""
    name: Text = ""
    description: Text = ""
    tags: tuple[Text, ...] = ()
    examples: tuple[Text, ...] = ()
    input_modes: tuple[Text, ...] = ()
    output_modes: tuple[Text, ...] = ()


class AgentCard(ProtoJson):
    name: Text
    description: Text = ""
    version: Text = ""
    supported_interfaces: tuple[Interface, ...] = ()
    capabilities: Capabilities | None = None
    security_schemes: dict[str, dict[str, Any]] | None = None
    security_requirements: tuple[dict[str, Any], ...] = ()
    default_input_modes: tuple[Text, ...] = ()
    default_output_modes: tuple[Text, ...] = ()
    skills: tuple[Skill, ...] = ()
