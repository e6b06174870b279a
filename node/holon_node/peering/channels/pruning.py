"""What channels need of old events, and what goes with them."""

from holon_node.core.hooks import Expired
from holon_node.core.steps import Scope, Step
from holon_node.peering.channels import outbox
from holon_protocol import limits
from holon_protocol.encoding import decode
from holon_protocol.signing import unwrap


def is_undelivered(scope: Scope, event: Expired) -> bool:
    key = _sent_under(scope, event)
    return key is not None and scope.get(outbox.WAITING, key) is not None


def forget_sending(step: Step, event: Expired) -> None:
    if (key := _sent_under(step, event)) is not None:
        step.put(outbox.SENT_AS, key, None)


def _sent_under(scope: Scope, event: Expired) -> bytes | None:
    """The key of the envelope that this event sent."""
    if event.signed is None:
        return None
    header = decode(unwrap(event.signed, limits.HEADER_BYTES).payload)
    if header["to"] == scope.id or header.get("n") is None:
        return None
    key = outbox.envelope_key(
        header["to"], outbox.place_of(scope, header["to"], header["seat"], header["n"]) or 0
    )
    return key if scope.get(outbox.SENT_AS, key) == event.seq else None
