"""How holon.toml refers to a secret: by name, because the file's text enters the history."""

import re
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import AfterValidator, model_validator

from holon_node.core.config import Settings
from holon_node.core.errors import HolonError
from holon_node.core.steps import Scope


def check_secret_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_.-]{0,63}", name):
        raise ValueError("a secret's name is up to 64 letters, digits and _ . -, like WEATHER_KEY")
    return name


SecretName = Annotated[str, AfterValidator(check_secret_name)]


class Secret(Settings):
    secret: SecretName

    @model_validator(mode="before")
    @classmethod
    def _is_not_the_value(cls, given: Any) -> Any:
        if not isinstance(given, dict | Secret):
            raise ValueError(
                'keep it out of the file: run `holon-node secret set NAME`, and write { secret = "NAME" }'
            )
        return given

    def reveal(self, scope: Scope) -> str:
        return self.among(scope.runtime.keys.secrets(scope.id), scope.holon.name)

    def among(self, secrets: Mapping[str, str], holon: str) -> str:
        if (value := secrets.get(self.secret)) is None:
            fix = f"Set it with `holon-node secret set {self.secret}`."
            raise HolonError("unknown", f"{holon} has no secret called {self.secret}.", fix)
        return value
