"""What webhooks add to the node."""

from collections.abc import Iterator
from typing import Any

from holon_node.core.concerns import Concern, Watch
from holon_node.core.errors import HolonError
from holon_node.core.features import Feature
from holon_node.core.hooks import Finding
from holon_node.core.operations import GrantScope
from holon_node.core.runtime import Runtime
from holon_node.core.steps import Scope, all_scopes
from holon_node.gateways.tokens import listening
from holon_node.gateways.webhooks import events, settings


def _receiver(runtime: Runtime) -> Any:
    from holon_node.gateways.webhooks.receiver import Receiver

    return Receiver(runtime)


def _without_key(scope: Scope) -> Iterator[Concern]:
    for name, webhook in settings.SECTION.of(scope).named.items():
        from holon_node.gateways.webhooks import schemes

        try:
            schemes.key_of(scope, webhook)
        except HolonError as error:
            text = f"the webhook {name} refuses all."
            yield Concern(f"webhook:{name}", "problem", text, error.fix, error.problem)


def _check_webhooks(runtime: Runtime) -> Iterator[Finding]:
    for scope in all_scopes(runtime):
        refusing = {each.key for each in _without_key(scope)}
        for name in (each for each in settings.SECTION.of(scope).named if f"webhook:{each}" not in refusing):
            from holon_node.gateways.webhooks import schemes

            about = f"{scope.holon.name}: the webhook {name}"
            if (url := listening.public_url(runtime)) is None:
                yield Finding(level="warning", text=f"{about} has no port.", fix="Run `holon-node listen`.")
            elif not any(listening.failing_listener(runtime)):  # or the port may be another program's
                yield Finding(
                    level="ok", text=f"{about} is at {url}{schemes.path_of(scope.holon.name, name)}"
                )


WEBHOOKS = Feature(
    sections=(settings.SECTION,),
    events=(events.WEBHOOK,),
    routes={"/webhooks/": _receiver},
    token_grants={"webhook": GrantScope("name", settings.check_name)},
    concerns=(Watch(_without_key, after=("secret.set", "secret.removed")),),
    checks=(_check_webhooks,),
)
