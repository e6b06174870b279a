"""Which models a holon uses. They are read at every turn, so `apply` swaps one even within a run."""

from dataclasses import dataclass

from holon_node.automation.agents import sponsors
from holon_node.automation.agents.settings import DEFAULT, MODELS, Model
from holon_node.core.durations import duration_ms
from holon_node.core.errors import HolonError
from holon_node.core.models import ModelEndpoint
from holon_node.core.steps import Scope


@dataclass(frozen=True)
class Choice:
    name: str
    model: Model
    source: Scope  # the holon whose [models] and secrets these are

    @property
    def max_output(self) -> int:
        return min(self.model.max_output, self.model.context // 2)

    def endpoint(self) -> ModelEndpoint:
        model = self.model
        key = None if model.key is None else model.key.reveal(self.source).strip()
        if key is not None and not (key.isascii() and key.isprintable()):
            raise HolonError("invalid", "Its key has a character that no key has.", "Set that secret again.")
        return ModelEndpoint(
            model.provider, model.url.rstrip("/"), model.model, duration_ms(model.timeout) / 1000, key
        )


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
