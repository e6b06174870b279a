"""A holon's two keys: changing the signing key, and keeping the identity key off the node."""

import base64
import io
from functools import partial
from typing import Annotated

from pydantic import Field

from holon_node.core.atomic_files import in_thread
from holon_node.core.errors import HolonError
from holon_node.core.operations import Call
from holon_node.core.steps import Scope, Step
from holon_node.upkeep.moving import encryption
from holon_protocol.identity import Key
from holon_protocol.seats import Seat, take_seat
from holon_protocol.values import Text

# A backup knows nothing of the seats that were taken after it. Using the seconds since 2026 as the epoch puts
# a new seat above them all. If the clock is unset, adding _LEAP still passes a thief's seat.
_EPOCHS_FROM_S = 1_767_225_600
_LEAP = 1000
_NAME = "The identity file"

IdentityText = Annotated[Text, Field(max_length=8192, description="What `key.export` gave")]


async def identity_key(call: Call, identity: str | None, passphrase: str | None) -> Key:
    """The identity key, from the node or from an exported text. In the second case it is never stored."""
    holon = call.scope().holon
    if identity is None:
        if (here := call.runtime.keys.find(holon.identity)) is None:
            problem = f"The identity key of {holon.name} is not on this node."
            raise HolonError("refused", problem, "Give --identity FILE, the file that `key offline` wrote.")
        return here
    if passphrase is None:
        raise HolonError("invalid", f"{_NAME} needs its passphrase.")
    seed = await in_thread(call.runtime, partial(_unlock, identity, passphrase))
    if len(seed) != 32 or (key := Key(seed)).public != holon.identity:
        problem = f"That is the identity key of another holon than {holon.name}."
        raise HolonError("refused", problem, "Check the file, and --as.")
    return key


def _unlock(text: str, passphrase: str) -> bytes:
    lines = (line.strip() for line in text.replace("\ufeff", "").splitlines())
    digits = "".join("".join(line.split()) for line in lines if not line.startswith("#")).rstrip("=")
    digits = digits[: len(digits) - (len(digits) % 4 == 1)]  # one digit alone is no byte: it is cut short
    try:
        sealed = base64.b64decode(digits + "=" * (-len(digits) % 4), validate=True)
    except ValueError:
        sealed = b""
    return b"".join(encryption.Opener(io.BytesIO(sealed), encryption.IDENTITY, passphrase, _NAME).pieces())


def next_seat(scope: Scope, identity: Key, signing_key: bytes, node: str, *, stolen: bool = False) -> Seat:
    """A seat above every one that the holon has seen of its own. It keeps any mark of theft."""
    seat, hold = scope.holon.seat, scope.holon.hold
    epoch = max(seat.epoch, hold.epoch if hold else 0) + (_LEAP if stolen else 1)
    if stolen or (hold is not None and hold.why == "restored"):
        epoch = max(epoch, scope.time_ms // 1000 - _EPOCHS_FROM_S)
    marked = epoch - 1 if stolen else max(seat.stolen, hold.stolen if hold else 0)
    return take_seat(identity, epoch, signing_key, node, marked)


def seat_here(step: Step, identity: Key, *, stolen: bool = False) -> Seat:
    """The key is saved first: a crash then leaves an unused file, never a holon that cannot sign."""
    signing_key = Key(step.runtime.random(32))
    step.transaction.before_store(step.runtime.keys.stage(signing_key))
    return next_seat(step, identity, signing_key.public, step.runtime.node, stolen=stolen)
