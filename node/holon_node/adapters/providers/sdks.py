"""Picks the SDK for an endpoint, and loads it when it is first needed."""

import trio

from holon_node.core.errors import HolonError
from holon_node.core.extras import import_with
from holon_node.core.models import ModelEndpoint, ModelError, ModelReply, ModelRequest, Tap


class Sdks:
    async def complete(self, endpoint: ModelEndpoint, request: ModelRequest, tap: Tap) -> ModelReply:
        try:
            dialect = await import_with(
                endpoint.provider, f"holon_node.adapters.providers.{endpoint.provider}_api"
            )
        except HolonError as error:
            raise ModelError("refused", str(error)) from None
        # The SDKs' own limit is on each read, so a server that trickles would never meet it.
        with trio.move_on_after(endpoint.timeout_s):
            try:
                reply: ModelReply = await dialect.complete(endpoint, request, tap)
            except (AttributeError, LookupError, RecursionError, TypeError, ValueError):  # an unknown shape
                problem = f"{endpoint.url} did not answer as {endpoint.provider}'s API does. Check its url."
                raise ModelError("lost", problem) from None
            return reply
        raise ModelError("lost", f"No answer came within {endpoint.timeout_s:g} s (its timeout).")
