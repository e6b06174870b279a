"""A ticket: a connection request approved in advance, as text that survives being pasted or typed."""

import base64
import binascii
import re
from collections.abc import Iterable, Mapping
from typing import Annotated

from pydantic import Field

from holon_protocol.cards import Mailbox, Profile
from holon_protocol.charters import Domain, Name
from holon_protocol.connections import Secret
from holon_protocol.encoding import decode, digest, encode, first_item
from holon_protocol.errors import Invalid
from holon_protocol.identity import id_of
from holon_protocol.values import Addresses, Hash, Items, NodeId, Value

PARTS = 16
PEOPLE = "people"  # the domain that every person's holon counts as being in
ANYONE = "*"

_PREFIX = "holon1"
_MACHINE_PREFIX = "parts1"
_MOVE_PREFIX = "holonmove1"
_BACKUP_PREFIX = "holonbackup1"
_CHECKSUM_BYTES = 4
_LIMIT_CHARACTERS = 8192
# What mail and chat programs wrap around a long word, or put inside it.
_DECORATION = re.compile(r"[\s\u00ad\u200b-\u200d\u2060\ufeff\"'`<>\u2018\u2019\u201c\u201d.-]")


class Drop(Mailbox):
    """A mailbox, with the recipient's signing key, to which parcels are encrypted."""

    key: Hash


class Ticket(Value):
    key: Hash  # the inviter's identity key, which is shorter than its id
    node: NodeId
    addresses: Addresses
    secret: Secret
    mailbox: Drop | None = None

    @property
    def holon(self) -> str:
        return id_of(self.key)


class Part(Value):
    key: Hash
    name: Name
    domains: Annotated[Items[Domain], Field(max_length=33)]
    partners: Annotated[Items[Domain], Field(max_length=32)]  # the domains that it works with


class MachineTicket(Value):
    """A ticket for each of several holons of one node, with one secret."""

    node: NodeId
    addresses: Addresses
    secret: Secret
    parts: Annotated[Items[Part], Field(max_length=PARTS)]


class MoveTicket(Value):
    """Lets one holon move to a node."""

    node: NodeId
    addresses: Addresses
    secret: Secret


class BackupTicket(Value):
    """Lets its holder fetch the backups that a node keeps for one peer."""

    node: NodeId
    addresses: Addresses
    secret: Secret


def domains_of(profile: Profile) -> tuple[str, ...]:
    return (*profile.charter.domains, *[PEOPLE] * (profile.kind == "human"))


def allowed_by(by_domain: Mapping[str, Iterable[str]], domains: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(each for domain in (*domains, ANYONE) for each in by_domain.get(domain, ())))


def write_ticket(ticket: Ticket) -> str:
    return _write(_PREFIX, ticket)


def read_ticket(text: str) -> Ticket:
    return Ticket.parse(_read(_PREFIX, text))


def write_machine_ticket(ticket: MachineTicket) -> str:
    return _write(_MACHINE_PREFIX, ticket)


def read_machine_ticket(text: str) -> MachineTicket:
    return MachineTicket.parse(_read(_MACHINE_PREFIX, text))


def write_move_ticket(ticket: MoveTicket) -> str:
    return _write(_MOVE_PREFIX, ticket)


def read_move_ticket(text: str) -> MoveTicket:
    return MoveTicket.parse(_read(_MOVE_PREFIX, text))


def write_backup_ticket(ticket: BackupTicket) -> str:
    return _write(_BACKUP_PREFIX, ticket)


def read_backup_ticket(text: str) -> BackupTicket:
    return BackupTicket.parse(_read(_BACKUP_PREFIX, text))


def ticket_digits(digits: str) -> int | None:
    """How many of the base32 digits after a prefix are the ticket's. None if they start with no whole one."""
    digits = digits[:_LIMIT_CHARACTERS].lower()
    try:
        encoded = first_item(base64.b32decode(digits + "a" * (-len(digits) % 8), casefold=True))
    except (Invalid, ValueError):
        return None
    whole = _base32(encoded + digest(encoded)[:_CHECKSUM_BYTES])
    return len(whole) if digits.startswith(whole) else None


def _write(prefix: str, ticket: Value) -> str:
    encoded = encode(ticket.plain())
    return prefix + _base32(encoded + digest(encoded)[:_CHECKSUM_BYTES])


def _read(prefix: str, text: str) -> object:
    if len(text) > _LIMIT_CHARACTERS:
        raise Invalid("oversized", "it is far too long to be a ticket")
    compact = _DECORATION.sub("", text).lower()
    if not compact.startswith(prefix):
        raise Invalid("malformed", f"a ticket starts with '{prefix}'")
    digits = compact.removeprefix(prefix)
    try:
        raw = base64.b32decode(digits + "=" * (-len(digits) % 8), casefold=True)
    except (binascii.Error, ValueError):
        raw = b""
    encoded, checksum = raw[:-_CHECKSUM_BYTES], raw[-_CHECKSUM_BYTES:]
    # Encoding again catches a typo in the last character's spare bits.
    if digest(encoded)[:_CHECKSUM_BYTES] != checksum or _base32(raw) != digits:
        raise Invalid("checksum", "its checksum fails, so it has a typo or is cut short")
    return decode(encoded)


def _base32(raw: bytes) -> str:
    return base64.b32encode(raw).decode().rstrip("=").lower()
