"""`[agent]`, `[models]`, `[budget]`, and a track's `agent`."""

import re
from collections.abc import Iterator
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, model_validator

from holon_node.automation.workflows import Name
from holon_node.core.config import Section, Settings, WrittenDuration
from holon_node.core.errors import HolonError, quoted
from holon_node.core.models import Provider
from holon_node.core.problems import Problem
from holon_node.core.reports import clean_lower
from holon_node.core.setting_types import Secret, ServiceUrl
from holon_node.core.strict_settings import NamedTables, Strict, misnamed, refuse, suggest
from holon_node.work.tasks import schemas
from holon_protocol.values import Data, Text

MODELS_EACH = 32
DEFAULT = "default"

Words = Annotated[Text, Field(max_length=8000), AfterValidator(str.strip)]
Money = Annotated[float, Field(ge=0, le=1e9, strict=True)]
Amount = Annotated[int, Field(ge=0, le=10**12, strict=True)]
HeaderName = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_-]{0,99}$")]
HeaderValue = Annotated[str, Field(max_length=4000), AfterValidator(str.strip)]

_CREDENTIAL = re.compile(
    r"(.*[_-])?(key|apikey|token|secret|password|auth|authorization|cookie)", re.IGNORECASE
)
_OUR_HEADERS = ("host", "content-length", "content-type", "transfer-encoding", "connection")
# The budget and the reading of a reply rest on these.
_OUR_FIELDS = ("model", "messages", "system", "tools", "stream", "n", "max_tokens", "max_completion_tokens")


class AgentSettings(Settings):
    instructions: Words = ""
    learn: bool = False


class Price(Strict):
    """For a million tokens."""

    input: Money
    output: Money
    cached: Money | None = None


class Model(Strict):
    provider: Annotated[Provider, BeforeValidator(clean_lower)] = "openai"
    url: ServiceUrl
    model: Annotated[Text, BeforeValidator(lambda name: name.strip() if isinstance(name, str) else name)]
    key: Secret | None = None
    fallback: Name | None = None
    price: Price | None = None
    context: Annotated[int, Field(ge=2048, le=10_000_000, strict=True)] = 32_000
    max_output: Annotated[int, Field(ge=16, le=128_000, strict=True)] = 2048
    timeout: WrittenDuration = "5m"
    images: Annotated[bool, Field(strict=True)] = True
    temperature: Annotated[float, Field(ge=0, le=2, strict=True)] | None = None
    top_p: Annotated[float, Field(ge=0, le=1, strict=True)] | None = None
    # Not a fixed list, since each provider has its own levels and adds to them.
    reasoning_effort: (
        Annotated[str, Field(min_length=1, max_length=32), BeforeValidator(clean_lower)] | None
    ) = None
    headers: Annotated[dict[HeaderName, HeaderValue | Secret], Field(max_length=16)] = Field(
        default_factory=dict
    )
    extra_body: Annotated[dict[str, Data], Field(max_length=32)] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _can_be_sent(self) -> Self:
        refuse(self._problems())
        return self

    def _problems(self) -> Iterator[Problem]:
        for name, value in self.headers.items():
            if name.lower() in _OUR_HEADERS:
                yield Problem(("headers", name), "the node sets this header itself; remove it")
            elif isinstance(value, str) and (
                _CREDENTIAL.fullmatch(name) or value.lower().startswith("bearer ")
            ):
                fix = 'run `holon-node secret set NAME`, and write { secret = "NAME" }'
                yield Problem(("headers", name), f"keep it out of the file: {fix}")
            elif isinstance(value, str) and not (value.isascii() and value.isprintable()):
                yield Problem(("headers", name), "write it in ASCII, on one line")
        for name in self.extra_body:
            if name in _OUR_FIELDS:
                yield Problem(("extra_body", name), "the node sets this field itself; remove it")


class Models(NamedTables[Model]):
    @model_validator(mode="before")
    @classmethod
    def _are_named(cls, given: Any) -> Any:
        if isinstance(given, dict) and isinstance(given.get("url"), str):
            raise ValueError("give the model a name: write [models.default] in place of [models]")
        return given

    def _problems(self) -> Iterator[Problem]:
        if len(self.named) > MODELS_EACH:
            yield Problem((), f"a holon may have {MODELS_EACH} models; remove some")
        if len(self.named) > 1 and DEFAULT not in self.named:
            yield Problem((), f"call one of them {DEFAULT}, for the tracks that name none")
        for name, model in self.named.items():
            yield from misnamed(name)
            if not model.model:
                yield Problem((name, "model"), "give the name that its server knows it by")
            if model.fallback is not None and model.fallback not in self.named:
                yield Problem((name, "fallback"), _no_such_model(model.fallback, self.named))


def _no_such_model(name: str, known: dict[str, Any]) -> str:
    return f"there is no model {quoted(name)} under [models]. {suggest(name, known, 'models')}"


class Limits(Strict):
    """None is no limit of its own."""

    turns: Amount | None = None
    tokens: Amount | None = None
    money: Money | None = None
    time: WrittenDuration | None = None


class _RunLimits(Limits):
    turns: Amount = 30
    tokens: Amount = 400_000
    money: Money = 1
    time: WrittenDuration = "15m"


class _DayLimits(Limits):
    turns: Amount = 1000
    tokens: Amount = 5_000_000
    money: Money = 5
    time: WrittenDuration = "4h"


class Budget(Settings):
    run: _RunLimits = Field(default_factory=_RunLimits)
    day: _DayLimits = Field(default_factory=_DayLimits)


def _check_schema(schema: Any) -> Any:
    try:
        schemas.check_schema(schema)
    except HolonError as error:
        raise ValueError(str(error)) from None
    return schema


class Agent(Strict):
    role: Words = ""
    model: Name | None = None
    escalate: Name | None = None
    check: Annotated[Text, Field(min_length=1, max_length=65_536)] | None = None
    result_schema: Annotated[Data, AfterValidator(_check_schema)] = None
    reply: bool = False
    budget: Limits = Field(default_factory=Limits)

    @model_validator(mode="after")
    def _names_known_models(self, info: ValidationInfo) -> Self:
        # With none of its own it may be a template's, or a child's that uses its parent's.
        known = info.context and info.context["document"].get("models")
        if known and isinstance(known, dict):
            named = (("model", self.model), ("escalate", self.escalate))
            refuse(Problem((key,), _no_such_model(n, known)) for key, n in named if n and n not in known)
        return self


WrittenAgent = Annotated[Agent, BeforeValidator(lambda it: {"role": it} if isinstance(it, str) else it)]

AGENT = Section("agent", AgentSettings)
MODELS = Section("models", Models)
BUDGET = Section("budget", Budget)
