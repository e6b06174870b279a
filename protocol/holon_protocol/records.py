"""DHT records: a holon's signed, expiring statement of its addresses, and a node's store of them."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

from holon_protocol import limits
from holon_protocol.cards import Card, open_card
from holon_protocol.encoding import decode, digest, encode
from holon_protocol.errors import Invalid
from holon_protocol.identity import Key
from holon_protocol.seats import Seat, open_seat
from holon_protocol.signing import Purpose, sign, unwrap
from holon_protocol.values import Addresses, TimeMs, Value

LIFETIME_MS = 2 * 3_600_000
AHEAD_MS = 10 * 60_000  # a record from further in the future would shut out its successors
RECORD_BYTES = limits.CARD_BYTES + 4096
UNDER_ONE_KEY = 32
SHELF_BYTES = 16 * 1024 * 1024

_SWEEP_MS = 60_000


class _Payload(Value):
    seat: bytes
    addresses: Addresses
    time: TimeMs
    expires: TimeMs
    card: bytes | None = None


@dataclass(frozen=True, slots=True)
class Record:
    """Only `open_record` makes one, so holding a Record means that it verified."""

    seat: Seat
    addresses: tuple[str, ...]
    time_ms: int
    expires_ms: int
    card: Card | None
    signed: bytes

    @property
    def rank(self) -> tuple[tuple[int, bytes], int]:
        return self.seat.rank, self.time_ms

    @property
    def keys(self) -> list[str]:
        domains = self.card.profile.charter.domains if self.card else ()
        return [holon_key(self.seat.holon), *map(domain_key, dict.fromkeys(domains))]

    def is_current(self, now_ms: int) -> bool:
        return self.time_ms - AHEAD_MS <= now_ms < self.expires_ms


def holon_key(holon: str) -> str:
    return f"/holon/{holon}"


def domain_key(domain: str) -> str:
    return f"/domain/{digest(domain.encode()).hex()}"


def issue_record(key: Key, card: Card, addresses: Iterable[str], time_ms: int) -> Record:
    """The card goes in only if it is published."""
    payload = _Payload(
        seat=card.seat.signed,
        addresses=tuple(addresses),
        time=time_ms,
        expires=time_ms + LIFETIME_MS,
        card=card.signed if card.profile.published else None,
    )
    return open_record(sign(key, Purpose.RECORD, encode(payload.plain())))


def open_record(signed: bytes) -> Record:
    unverified = unwrap(signed, RECORD_BYTES)
    payload = _Payload.parse(decode(unverified.payload))
    seat = open_seat(payload.seat)
    unverified.verify(seat.key, Purpose.RECORD)
    card = None if payload.card is None else open_card(payload.card)
    if card is not None and (card.seat.hash != seat.hash or not card.profile.published):
        raise Invalid("forged", "a record with a card that its seat has not published")
    if not 0 < payload.expires - payload.time <= LIFETIME_MS:
        raise Invalid("malformed", "a record that lasts no time, or too long")
    return Record(seat, payload.addresses, payload.time, payload.expires, card, signed)


def write_value(records: Iterable[Record]) -> bytes:
    return encode([each.signed for each in records])


def read_values(key: str, values: Iterable[bytes], now_ms: int) -> dict[str, Record]:
    """Each holon's best record. Whatever is forged, stale or under the wrong key is skipped."""
    signed: dict[bytes, None] = {}
    for value in dict.fromkeys(values):
        with suppress(Invalid):
            if isinstance(listed := decode(value), list):
                signed |= {each: None for each in listed[:UNDER_ONE_KEY] if isinstance(each, bytes)}
    best: dict[str, Record] = {}
    for each in signed:
        with suppress(Invalid):
            record = open_record(each)
            rival = best.get(record.seat.holon)
            if key in record.keys and record.is_current(now_ms) and (not rival or record.rank > rival.rank):
                best[record.seat.holon] = record
    return best


class Shelf:
    """The records that one node keeps for others."""

    def __init__(self) -> None:
        self._by_key: dict[str, dict[str, Record]] = {}
        self._swept_ms = 0
        self.size_bytes = 0

    def __len__(self) -> int:
        return sum(map(len, self._by_key.values()))

    def put(self, key: str, value: bytes, now_ms: int) -> bool:
        """True if the value's record is now here."""
        if abs(now_ms - self._swept_ms) >= _SWEEP_MS:
            self._swept_ms = now_ms
            for each in list(self._by_key):
                self._keep(each, self._current(each, now_ms))
        offered = list(read_values(key, [value], now_ms).values())
        if len(offered) != 1:
            return False
        (record,) = offered
        held = self._current(key, now_ms)
        rival = held.get(record.seat.holon)
        if rival is not None and record.rank <= rival.rank:
            return rival.signed == record.signed
        growth = len(record.signed) - (len(rival.signed) if rival else 0)
        if growth > 0 and self.size_bytes + growth > SHELF_BYTES:
            return False
        held[record.seat.holon] = record
        if len(held) > UNDER_ONE_KEY:
            del held[min(held, key=lambda holon: held[holon].expires_ms)]
        self._keep(key, held)
        return record.seat.holon in held

    def get(self, key: str, now_ms: int) -> bytes | None:
        held = self._current(key, now_ms)
        return write_value(held.values()) if held else None

    def _current(self, key: str, now_ms: int) -> dict[str, Record]:
        return {holon: each for holon, each in self._by_key.get(key, {}).items() if each.is_current(now_ms)}

    def _keep(self, key: str, held: dict[str, Record]) -> None:
        self.size_bytes -= sum(len(each.signed) for each in self._by_key.pop(key, {}).values())
        if held:
            self._by_key[key] = held
            self.size_bytes += sum(len(each.signed) for each in held.values())
