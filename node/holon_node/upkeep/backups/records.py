"""What the node stores about its own backups, and about those that it keeps for peers."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any

from holon_node.core.concerns import look_again
from holon_node.core.errors import HolonError
from holon_node.core.holons import all_holons
from holon_node.core.runtime import Runtime
from holon_node.core.tables import of_node, table_of
from holon_node.upkeep.backups.folders import Place
from holon_node.upkeep.moving import encryption
from holon_protocol.encoding import digest
from holon_protocol.values import Items, Value

BY_HAND = b"by hand"  # the key in OUTCOMES for `backup FILE`


class Target(Value):
    """A folder, or else the peer `keeper` of the holon `holon`."""

    name: str  # the folder's path, or the keeper's name
    place: Place | None = None
    holon: str = ""
    keeper: str = ""
    every_ms: int
    keep: int
    since_ms: int
    # The passphrase is stored nowhere. What it derives is in the keyring, as the seed of this public key.
    key: bytes
    salt: bytes
    passes: int
    memory_kib: int

    @property
    def id(self) -> bytes:
        return digest((self.keeper or self.name).encode(errors="replace"))[:8]

    def vault_key(self, runtime: Runtime) -> encryption.VaultKey:
        return encryption.VaultKey(runtime.keys.load(self.key).seed, self.salt, self.passes, self.memory_kib)


class Outcome(Value):
    """The last good backup at one target, and why none has been made since."""

    time_ms: int
    size_bytes: int
    where: str  # for people, like "in /media/usb"
    is_beside_store: bool = False
    spared: int = 0  # older ones that rotation left
    problem: str = ""
    fix: str = ""


class Allowance(Value):
    """The owner's agreement to keep one peer's backups."""

    keeper: str
    peer: str
    name: str
    quota_bytes: int
    place: Place | None = None  # None is the home
    ticket: bytes = b""  # the hash of the secret of the latest ticket
    ticket_stamp: Items[Any] = ()  # a Stamp


TARGETS = of_node(table_of("backup_targets", Target))  # by `id`
OUTCOMES = of_node(table_of("backup_outcomes", Outcome))  # by the target's `id`
ALLOWANCES = of_node(table_of("backup_allowances", Allowance))  # by peer


def targets(runtime: Runtime) -> list[Target]:
    return sorted((each for _, each in runtime.view.scan(TARGETS)), key=lambda each: each.name)


def left_stranded(runtime: Runtime, holons: Collection[str]) -> Iterator[str]:
    """A sentence for each arrangement with a peer that cannot go on without those holons."""
    for target in targets(runtime):
        if target.holon in holons:
            yield f"Backups can no longer go to {target.name}. End them with `holon-node backups stop`."
    for _, kept in runtime.view.scan(ALLOWANCES):
        if kept.keeper in holons:
            yield f"{kept.name} can no longer back up here. Its backups stay until `holon-node backups drop`."


def _unstored(runtime: Runtime) -> dict[bytes, Outcome]:
    return {}


def outcome_of(runtime: Runtime, key: bytes) -> Outcome | None:
    return runtime.part(_unstored).get(key) or runtime.view.get(OUTCOMES, key)


async def note(runtime: Runtime, key: bytes, outcome: Outcome) -> None:
    """On a card that refuses writes it stays in memory, or each look would find a backup due."""
    runtime.part(_unstored)[key] = outcome
    with suppress(HolonError):
        await runtime.writer.decide(lambda transaction: transaction.put(OUTCOMES, key, outcome))
        runtime.part(_unstored).pop(key, None)
    update_concerns(runtime)


def update_concerns(runtime: Runtime) -> None:
    for holon in all_holons(runtime.view):
        if holon.parent is None:
            look_again(runtime, holon.id)
