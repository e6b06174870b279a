"""`secret set`, `list` and `remove`. The history learns a secret's name, and never its value."""

from typing import Annotated

import trio
from pydantic import Field

from holon_node.core import history
from holon_node.core.errors import HolonError
from holon_node.core.operations import Call, procedure, query
from holon_node.core.runtime import Runtime
from holon_node.core.setting_types import SecretName
from holon_node.core.steps import Entry, Scope
from holon_protocol.values import Text

SECRETS = 100
SECRET_CHARACTERS = 16_384


@procedure("secret.set")
async def set_secret(
    call: Call, name: SecretName, value: Annotated[Text, Field(min_length=1, max_length=SECRET_CHARACTERS)]
) -> list[str]:
    """Keeps a secret beside the holon's keys, and returns the names of all."""
    async with call.runtime.part(_changing):
        secrets = {**call.runtime.keys.secrets(call.holon_id), name: value}
        if len(secrets) > SECRETS:
            raise HolonError("refused", f"A holon may keep {SECRETS} secrets.", "Remove one first.")
        return await _keep(call, secrets, "secret.set", name)


@procedure("secret.remove")
async def remove_secret(call: Call, name: SecretName) -> list[str]:
    """Forgets a secret, and returns the names of the others."""
    async with call.runtime.part(_changing):
        secrets = dict(call.runtime.keys.secrets(call.holon_id))
        if secrets.pop(name, None) is None:
            fix = "`holon-node secret list` lists them."
            raise HolonError("unknown", f"There is no secret called {name}.", fix)
        return await _keep(call, secrets, "secret.removed", name)


@query("secret.list")
def list_secrets(scope: Scope) -> list[str]:
    """The names of the holon's secrets. Nothing gives a value back."""
    return sorted(scope.runtime.keys.secrets(scope.id))


def _changing(runtime: Runtime) -> trio.Lock:
    """A holon's secrets are saved together, so two changes at once would lose one."""
    return trio.Lock()


async def _keep(call: Call, secrets: dict[str, str], event_type: str, name: str) -> list[str]:
    await call.runtime.keys.save_secrets(call.holon_id, secrets)
    await call.decide(lambda step: history.record(step, Entry(event_type, {"name": name}, ("config",))))
    return sorted(secrets)
