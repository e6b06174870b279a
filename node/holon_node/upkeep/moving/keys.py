"""A holon's two keys: changing the signing key, and keeping the identity key off the node."""

import base64
import io
import textwrap
from functools import partial
from typing import Annotated

from pydantic import Field

from holon_node.core import history
from holon_node.core.atomic_files import in_thread
from holon_node.core.errors import HolonError
from holon_node.core.operations import Call, procedure, query
from holon_node.core.reports import Report
from holon_node.core.residence import STREAM
from holon_node.core.steps import Entry, Scope, Step
from holon_node.peering.channels import check_not_held, new_seats
from holon_node.peering.connections import peer_updates
from holon_node.upkeep.moving import encryption
from holon_node.upkeep.moving.encryption import Passphrase
from holon_protocol.identity import Key, id_of
from holon_protocol.seats import Seat, take_seat
from holon_protocol.values import Text

# A backup knows nothing of seats that were taken after it. An epoch of the seconds since 2026 is above
# them all, and should the clock be unset, a leap still clears the one that a thief has.
_EPOCHS_FROM_S = 1_767_225_600
_LEAP = 1000
_NAME = "The identity file"

IdentityText = Annotated[Text, Field(max_length=8192, description="What `key.export` gave")]


class Keys(Report):
    name: str
    id: str
    epoch: int
    signing_key: str
    node: str
    identity_here: bool
    stolen_through: int  # seats up to this epoch are cut off


class ExportedKey(Report):
    identity: str


@query("key.show", offline=True)
def show(scope: Scope) -> Keys:
    """The present seat, and whether the identity key is on this node."""
    return _report(scope)


def _report(scope: Scope) -> Keys:
    holon = scope.holon
    return Keys(
        name=holon.name,
        id=holon.id,
        epoch=holon.seat.epoch,
        signing_key=id_of(holon.seat.key),
        node=holon.seat.node,
        identity_here=scope.runtime.keys.find(holon.identity) is not None,
        stolen_through=holon.seat.stolen,
    )


@procedure("key.change", offline=True)
async def change(
    call: Call, *, identity: IdentityText | None = None, passphrase: Passphrase | None = None
) -> Keys:
    """Takes a new signing key, and deletes the old one. Nothing that is undelivered is lost."""
    check_not_held(call.scope())
    key = await identity_key(call, identity, passphrase)

    def decide(step: Step) -> Keys:
        check_not_held(step)
        peer_updates.probe_channels(step)
        new_seats.take(step, seat_here(step, key))
        return _report(step)

    return await call.decide(decide)


@procedure("key.export", offline=True)
async def export(call: Call, passphrase: Passphrase) -> ExportedKey:
    """The identity key under a passphrase, as text. It stays on the node until `key.remove`."""
    key, holon, sealed = await identity_key(call, None, None), call.scope().holon, io.BytesIO()
    sealer = await in_thread(
        call.runtime,
        partial(encryption.Sealer, sealed, encryption.IDENTITY, passphrase, call.runtime.random(16)),
    )
    sealer.write(key.seed)
    sealer.finish()
    lines = textwrap.wrap(base64.b64encode(sealed.getvalue()).decode(), 64)
    return ExportedKey(identity="\n".join([f"# The identity key of {holon.id}", *lines, ""]))


@procedure("key.remove", offline=True)
async def remove(call: Call, identity: IdentityText, passphrase: Passphrase) -> Keys:
    """Deletes the identity key from the node, on being shown a copy that opens."""
    key = await identity_key(call, identity, passphrase)
    await call.decide(partial(_note, "offline"))
    await call.runtime.keys.forget(key.public)
    return _report(call.scope())


@procedure("key.add", offline=True)
async def add(call: Call, identity: IdentityText, passphrase: Passphrase) -> Keys:
    """Puts the identity key back on the node."""
    key = await identity_key(call, identity, passphrase)
    await call.decide(partial(_note, "online"))
    await call.runtime.keys.save(key)
    return _report(call.scope())


def _note(where: str, step: Step) -> None:
    history.record(step, Entry(f"holon.identity_{where}", {}, (STREAM,)))


async def identity_key(call: Call, identity: str | None, passphrase: str | None) -> Key:
    """From the text if one is given, and then it is only ever in memory."""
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
    """Above all that the holon has seen of its own. A mark of theft is never dropped."""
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
