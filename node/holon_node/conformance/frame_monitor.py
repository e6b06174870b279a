"""Reads each frame that the target sends, and checks it against the rules for every sender."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from holon_node.conformance.personas import Map, Position
from holon_node.conformance.results import Check, CheckResult, LastSent, shown
from holon_protocol import channels, connections, frames, limits, recalls, terms
from holon_protocol.cards import open_card
from holon_protocol.encoding import decode, digest
from holon_protocol.envelopes import Body, Header
from holon_protocol.errors import Invalid
from holon_protocol.identity import key_of
from holon_protocol.messages import MESSAGE, MessageContent
from holon_protocol.seats import Seat, open_seat
from holon_protocol.signing import Purpose, unwrap
from holon_protocol.tickets import Ticket
from holon_protocol.values import Value

STRICT = Check("WIRE-CBOR", "sends_strict_cbor", "All that it sends is in the CBOR profile.")
FRAMES = Check("LINK-FRAME", "sends_whole_frames", "Each frame that it sends has its type's shape.")
SIZES = Check("WIRE-LIMITS", "sends_within_limits", "Its frames, headers and bodies keep to the limits.")
COSE = Check("WIRE-COSE", "sends_plain_cose", "Each header is in an untagged COSE_Sign1 with EdDSA.")
HEADERS = Check("WIRE-GATE", "sends_whole_envelopes", "Each header and body has its shape, with `v` 1.")
SEATS = Check("ID-SEAT", "sends_a_valid_seat", "Each seat that it shows is valid.")
SEAT_HASH = Check("ID-SEAT-HASH", "names_its_seat", "A header names its seat by the hash of the payload.")
SEATED = Check(
    "WIRE-SEAT", "sends_its_seat", "An unnumbered envelope comes with its seat, but for a plain ack."
)
KEYS = Check("ID-KEYS", "keeps_two_keys", "Its signing key is not its identity key.")
NODE = Check("ID-NODE", "spells_its_node", "Its seat gives the node that Noise proved, in base58btc.")
SIGNED = Check("WIRE-PURPOSE", "signs_for_the_purpose", "Each header verifies as `holon/1 envelope`.")
BODIES = Check("WIRE-BODY", "sends_salted_bodies", "Each body has its header's hash, and a salt of its own.")
KINDS = Check("CHAN-REFUSE", "sends_nothing_malformed", "Each core kind that it sends has that kind's shape.")
CARDS = Check("ID-CARD", "sends_a_valid_card", "Each card that it sends is valid.")
NUMBERS = Check("CHAN-NUMBER", "numbers_in_order", "It numbers from 1, and each `prev` is the one before.")
SAME = Check("CHAN-KEEP", "signs_a_number_once", "It never sends two envelopes with one number.")
LIFETIMES = Check("AGE-LIFETIME", "lets_little_expire", "Only a `message` or `task.offer` has `expires`.")
OFFERED = Check("BUNDLE-SUPPORT", "waits_for_the_offer", "It sends no bundle unless our hello lists them.")

PASSIVE_CHECKS = tuple(each for each in list(globals().values()) if isinstance(each, Check))

_UNNUMBERED: dict[str, tuple[type[Value], type[Value]]] = {
    channels.RESUME: (channels.Resume, channels.ResumeContent),
    channels.ACK: (channels.Ack, channels.AckContent),
    channels.SUPERSEDED: (Value, channels.SupersededContent),
    connections.REQUEST: (connections.Round, connections.RequestContent),
    connections.ANSWER: (connections.Answer, connections.AnswerContent),
}
_SHAPES: dict[str, tuple[type[Value], type[Value]]] = {
    **_UNNUMBERED,
    **{move.value: shapes for move, shapes in terms.SHAPES.items()},
    channels.REFUSAL: (channels.Refusal, channels.RefusalContent),
    connections.CLOSED: (connections.Round, Value),
    connections.CARD: (Value, connections.CardContent),
    connections.ALLOWED: (Value, connections.AllowedContent),
    connections.INTRODUCTION: (Value, connections.IntroductionContent),
    MESSAGE: (Value, MessageContent),
    recalls.COMPARE: (Value, recalls.CompareContent),
    recalls.COMPARED: (Value, recalls.ComparedContent),
    recalls.RECALL: (terms.About, recalls.RecallContent),
}


class Unreadable(Exception):
    """A correct receiver would drop the frame."""


@dataclass(frozen=True)
class Heard:
    """An envelope of the target's that verified."""

    frame: Map
    header: Map
    hash: bytes
    content: Map

    @property
    def kind(self) -> str:
        return str(self.header["kind"])

    @property
    def to(self) -> str:
        return str(self.header["to"])

    @property
    def n(self) -> int:
        """0 if it is unnumbered."""
        return self.header.get("n") or 0

    @property
    def fields(self) -> Map:
        return self.header.get("fields") or {}

    @property
    def stated(self) -> Position:
        """Where a resume or an acknowledgement says that its channel stands."""
        return Position(self.fields.get("n", 0), self.fields.get("hash"))

    def __str__(self) -> str:
        fields = ", ".join(f"{key[:20]} {shown(value)}" for key, value in list(self.fields.items())[:6])
        detail = self.content.get("detail")
        return self.kind + (f" ({fields})" if fields else "") + (f": {shown(detail)}" if detail else "")


def hash_in(signed: bytes | None) -> bytes | None:
    """The hash of a signed header, seat or card, if it is one."""
    try:
        return digest(unwrap(signed or b"", limits.CARD_BYTES).payload)
    except Invalid:
        return None


class FrameMonitor:
    def __init__(self, ticket: Ticket, last_sent: LastSent) -> None:
        self._ticket = ticket
        self._last_sent = last_sent
        self._raw = b""
        self._seats: dict[bytes, Seat] = {}
        self._salts: dict[bytes, bytes] = {}
        self._chains: dict[tuple[str, bytes], list[bytes]] = {}
        self.results: dict[Check, CheckResult] = {}
        self.unreadable: list[Check] = []  # for each frame that was dropped, why
        self.seat: Seat | None = None

    def hold(self, watch: Check, holds: object, came: str) -> bool:
        """Records whether one frame kept a rule. The first breach is the one that is reported."""
        earlier = self.results.get(watch)
        if not holds and (earlier is None or earlier.outcome == "pass"):
            self.results[watch] = self._last_sent.failure(watch, came, self._raw)
        elif earlier is None:
            self.results[watch] = CheckResult(watch.name, watch.demand, "pass")
        return bool(holds)

    def insist(self, watch: Check, holds: object, came: str) -> None:
        """Like `hold`, but a breach also drops the frame."""
        if not self.hold(watch, holds, came):
            self.unreadable.append(watch)
            raise Unreadable

    @contextmanager
    def _reading(self, watch: Check, what: str) -> Iterator[None]:
        try:
            yield
        except Invalid as error:
            self.insist(SIZES if error.reason == "oversized" else watch, False, f"{what}: {str(error)[:200]}")
        self.hold(watch, True, "")

    def _decode(self, raw: bytes, what: str) -> Any:
        with self._reading(STRICT, what):
            return decode(raw)

    def frame(self, raw: bytes) -> Map:
        self._raw = raw
        frame: Map = self._decode(raw, "a frame")
        with self._reading(FRAMES, "a frame"):
            try:
                frames.unpack(raw)
            except Invalid as error:
                if error.reason != "unknown":
                    raise
        return frame

    def envelope(self, frame: Map) -> Heard:
        with self._reading(COSE, "a signed header"):
            unverified = unwrap(frame["signed"], limits.HEADER_BYTES)
        header = self._decode(unverified.payload, "a header")
        with self._reading(HEADERS, "a header"):
            # `to` may repeat an id that the tester misspelt, which is for that check to find.
            is_text = isinstance(header, dict) and isinstance(header.get("to"), str)
            Header.parse(header | {"to": self._ticket.holon} if is_text else header)
        self.insist(HEADERS, header["v"] == limits.VERSION, f"a header with `v` {header['v']}")
        seat = self._seat_of(frame, header)
        with self._reading(SIGNED, f"a {header['kind']}"):
            unverified.verify(seat.key, Purpose.ENVELOPE)
        if seat.holon != self._ticket.holon:
            raise Unreadable  # another holon of that node, which is not under test
        self.seat = seat
        self.hold(KEYS, seat.key != key_of(seat.holon), "a seat whose `key` is the identity key")
        self.hold(NODE, seat.node == self._ticket.node, f"a seat on the node {seat.node}")
        envelope_hash = digest(unverified.payload)
        heard = Heard(frame, header, envelope_hash, self._content(frame, header, envelope_hash))
        self._check_kind(heard)
        if heard.n:
            self._check_number(heard)
        return heard

    def _seat_of(self, frame: Map, header: Map) -> Seat:
        kind = header["kind"]
        is_plain_ack = kind == channels.ACK and not (header.get("fields") or {}).get("resumed")
        if header.get("n") is None and not is_plain_ack:
            self.hold(SEATED, frame.get("seat"), f"a {kind} with no seat in its frame")
        if frame.get("seat") is not None:
            with self._reading(SEATS, "its seat"):
                seat = open_seat(frame["seat"])
            self._seats[seat.hash] = seat
        came = f"a {kind} whose `seat` is {shown(header['seat'])}, the hash of no seat that it has shown"
        self.insist(SEAT_HASH if frame.get("seat") else SEATED, header["seat"] in self._seats, came)
        return self._seats[header["seat"]]

    def _content(self, frame: Map, header: Map, envelope_hash: bytes) -> Map:
        kind, raw = header["kind"], frame.get("body")
        if raw is None:
            self.insist(HEADERS, header.get("n") and header.get("expires"), f"a {kind} with no body")
            return {}
        self.insist(SIZES, len(raw) <= limits.BODY_BYTES, f"a body of {len(raw):,} bytes")
        self.insist(BODIES, digest(raw) == header["body"], f"a {kind} whose body has another hash")
        body = self._decode(raw, "a body")
        with self._reading(HEADERS, f"the body of a {kind}"):
            Body.parse(body)
        is_fresh = self._salts.setdefault(body["salt"], envelope_hash) == envelope_hash
        self.hold(BODIES, is_fresh, f"a {kind} with the salt of an earlier envelope")
        content: Map = body["content"]
        return content

    def _check_kind(self, heard: Heard) -> None:
        lasts = heard.header.get("expires") is None or heard.kind in (MESSAGE, "task.offer")
        # Checks count on the content of every other kind.
        judge = self.insist if heard.frame.get("body") is None else self.hold
        judge(LIFETIMES, lasts, f"a {heard.kind} with `expires`")
        if heard.kind not in _SHAPES:
            return
        came = f"a {heard.kind} {'with' if heard.n else 'without'} a number"
        self.insist(KINDS, (heard.kind in _UNNUMBERED) != bool(heard.n), came)
        fields, content = _SHAPES[heard.kind]
        with self._reading(KINDS, f"a {heard.kind}"):
            fields.parse(heard.fields)
            if heard.frame.get("body") is not None:
                content.parse(heard.content)
        if "card" in content.model_fields and heard.content.get("card") is not None:
            with self._reading(CARDS, f"the card in a {heard.kind}"):
                open_card(heard.content["card"])

    def _check_number(self, heard: Heard) -> None:
        chain = self._chains.setdefault((heard.to, heard.header["seat"]), [])
        if heard.n <= len(chain):
            self.insist(SAME, chain[heard.n - 1] == heard.hash, f"a second, different envelope {heard.n}")
            return
        self.insist(NUMBERS, heard.n == len(chain) + 1, f"envelope {heard.n} after envelope {len(chain)}")
        prev = heard.header.get("prev")
        came = f"envelope {heard.n}, whose `prev` is {shown(prev)}"
        self.insist(NUMBERS, prev == (chain[-1] if chain else None), came)
        self.hold(SAME, True, "")
        chain.append(heard.hash)
