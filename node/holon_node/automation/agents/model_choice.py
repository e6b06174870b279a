"""Which models a holon uses. They are read at every turn, so `apply` swaps one even within a run."""

from dataclasses import dataclass

import trio

from holon_node.automation.agents import sponsors
from holon_node.automation.agents.settings import DEFAULT, MODELS, Model
from holon_node.core.durations import duration_ms
from holon_node.core.errors import HolonError
from holon_node.core.models import ModelEndpoint
from holon_node.core.runtime import Runtime
from holon_node.core.setting_types import Secret
from holon_node.core.steps import Scope

CONTEXT_REMEMBERED_S = 600  # after which the server may have been restarted with more
_LEAST_CONTEXT = 512


class _StatedContexts:
    """By URL and model: the context size that its server last stated, and until when that is believed."""

    def __init__(self, runtime: Runtime) -> None:
        self.sizes: dict[tuple[str, str], tuple[int, float]] = {}


@dataclass(frozen=True)
class Choice:
    name: str
    model: Model
    source: Scope  # the holon whose [models] and secrets these are

    @property
    def context(self) -> int:
        """What the owner said, or less if its server has said so."""
        sizes = self.source.runtime.part(_StatedContexts).sizes
        size, until = sizes.get((self.model.url, self.model.model), (0, 0))
        return min(size, self.model.context) if size and trio.current_time() < until else self.model.context

    def remember_context(self, size: int | None) -> None:
        if size is not None:
            stated = (max(size, _LEAST_CONTEXT), trio.current_time() + CONTEXT_REMEMBERED_S)
            self.source.runtime.part(_StatedContexts).sizes[self.model.url, self.model.model] = stated

    @property
    def max_output(self) -> int:
        return min(self.model.max_output, self.context // 2)

    def endpoint(self) -> ModelEndpoint:
        model, headers = self.model, self.model.headers.items()
        return ModelEndpoint(
            model.provider,
            model.url.rstrip("/"),
            model.model,
            duration_ms(model.timeout) / 1000,
            None if model.key is None else self._reveal(model.key, "key"),
            headers=tuple((name, value) for name, value in headers if isinstance(value, str)),
            secret_headers=tuple(
                (name, self._reveal(value, "header")) for name, value in headers if isinstance(value, Secret)
            ),
            temperature=model.temperature,
            top_p=model.top_p,
            reasoning_effort=model.reasoning_effort,
            extra_body=model.extra_body,
        )

    def _reveal(self, secret: Secret, what: str) -> str:
        value = secret.reveal(self.source).strip()
        if not (value.isascii() and value.isprintable()):
            problem = f"Its {what} has a character that no {what} has."
            raise HolonError("invalid", problem, f"Set the secret {secret.secret} again.")
        return value


def model_source(scope: Scope) -> Scope:
    """A sponsored holon never chooses its own models, or their prices."""
    return [scope, *(payer for _, _, payer in sponsors.chain(scope))][-1]


def has_model(scope: Scope) -> bool:
    return bool(MODELS.of(model_source(scope)).named)


def choices(scope: Scope, wanted: str | None) -> list[Choice]:
    """The wanted model or else the default, and then its fallbacks in turn."""
    source = model_source(scope)
    if not (named := MODELS.of(source).named):
        fix = "Add a [models.default] table with its url and model: holon-node edit"
        raise HolonError("unknown", f"{source.holon.name} has no model.", fix)
    name: str | None = wanted if wanted in named else DEFAULT if DEFAULT in named else next(iter(named))
    found: dict[str, Choice] = {}
    while name is not None and name not in found:
        found[name] = Choice(name, named[name], source)
        name = named[name].fallback
    return list(found.values())
