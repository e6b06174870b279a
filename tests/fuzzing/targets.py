"""The parsers of strangers' bytes, each with its seeds and with what must hold for any input.

A parser may raise only Invalid. It must accept exactly what reference.py does, and read the same from it.
What it writes of that must read back the same.
"""

import base64
import io
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from types import SimpleNamespace

import cbor2

from holon_node.core.holons import HOLONS
from holon_node.peering.channels.gate import Gate
from holon_protocol import (
    cards,
    encoding,
    envelopes,
    frames,
    limits,
    parcels,
    records,
    seats,
    tickets,
    transcripts,
)
from holon_protocol.errors import Invalid
from holon_protocol.expiry import Sighting
from holon_protocol.identity import Key
from holon_trust import receipts
from scripts.specs.vectors import bundles, evidence, history, identity, parts, reach
from scripts.specs.vectors.parts import ADA, BEN, TIME_MS, cbor
from tests.fuzzing import reference, trees
from tests.fuzzing.reference import Refused
from tests.protocol.test_specs import KINDS, VECTORS

TICKETS = {
    "holon1": ("ticket", tickets.read_ticket, tickets.write_ticket),
    "parts1": ("machine-ticket", tickets.read_machine_ticket, tickets.write_machine_ticket),
    "holonmove1": ("move-ticket", tickets.read_move_ticket, tickets.write_move_ticket),
}
MISSHAPEN = (Refused, TypeError, LookupError, AttributeError)
RECIPIENT = Key(bytes(parts.key("ben signs")))


def agreed(parse, expect):
    """Both results. It raises the parser's Invalid only if the reference refuses too."""
    try:
        expected = expect()
    except Refused as refusal:
        parse()
        raise AssertionError(f"it accepts what breaks {refusal}") from None
    try:
        return parse(), expected
    except Invalid as error:
        raise AssertionError(f"it refuses what the specification allows: {error}") from None


def says_the_same(written, given):
    """Writing may add a default, and drop an unknown key, but it changes no value."""
    if isinstance(written, dict) and isinstance(given, dict):
        return all(
            says_the_same(each, given[key]) if key in given else not each for key, each in written.items()
        )
    if isinstance(written, tuple | list) and isinstance(given, list):
        return len(written) == len(given) and all(map(says_the_same, written, given))
    return written == given and isinstance(written, bool) == isinstance(given, bool)


def check_cbor(data):
    value, expected = agreed(lambda: encoding.decode(data), lambda: reference.read(data))
    assert repr(value) == repr(expected)
    assert encoding.encode(value) == data


def check_splitting(stream):
    """However a stream is cut up, it gives the same frames."""

    def split(step):
        splitter, found = frames.Splitter(), []
        try:
            for at in range(0, len(stream), step):
                splitter.feed(stream[at : at + step])
                found += iter(lambda: splitter.next(limits.STRANGER_FRAME_BYTES), None)
        except Invalid:
            found.append(None)
        return found

    found = split(len(stream))
    assert found == split(1 + len(stream) // 7)
    assert stream.startswith(b"".join(len(each).to_bytes(4) + each for each in found if each is not None))


def through_the_gate(frame, stored_seat=None):
    """At a node where Ada and Ben live, and that has stored no other seat."""

    def refuse(error):
        raise error

    def get(table, key):
        if table is HOLONS:
            return key.decode() in (ADA, BEN) or None
        return stored_seat if key == parts.SEAT_HASH else None

    view = SimpleNamespace(get=get)
    runtime = SimpleNamespace(view=view, clock=SimpleNamespace(time_ms=lambda: TIME_MS))
    sighting = Sighting(0, 0, 0)
    link = SimpleNamespace(node="", ip="", addresses=(), clock_ms=0, sighting=sighting, refuse=refuse)
    [verified] = Gate(runtime, link).verify_all([frame])
    return verified


def check_frame(data):
    check_splitting(len(data).to_bytes(4) + data + data)
    frame, given = agreed(lambda: frames.unpack(data), lambda: reference.frame(data))
    assert says_the_same(frame.plain(), given)
    assert frames.unpack(frames.pack(frame)[4:]) == frame
    if not isinstance(frame, frames.Carried):
        return
    verified, said = agreed(lambda: through_the_gate(frame), lambda: reference.gate(given, (ADA, BEN)))
    envelope = verified.envelope
    assert (envelope.sender, envelope.hash) == (said["from"], said["hash"])
    assert says_the_same(envelope.header.plain(), said)
    if verified.body is not None and said["kind"] in KINDS:
        both = {"fields": envelope.header.fields or {}, "content": verified.body.content}
        for (part, value), shape in zip(both.items(), KINDS[said["kind"]], strict=True):
            # One way only: each kind's prose narrows its shape further.
            assert says_the_same(shape.parse(value).plain(), value)
            assert reference.matches(f"{said['kind'].replace('.', '-')}-{part}", cbor(value)), (
                "against the CDDL"
            )


def check_bundle(data):
    def opened():
        last = through_the_gate(frame, parts.SIGNED_SEAT)
        for each in (*last.earlier, last):
            each.body or envelopes.read_body(each.envelope.body)  # the gate leaves a heavy one for later
        return [each.envelope for each in (*last.earlier, last)]

    frame, given = agreed(lambda: frames.unpack(data), lambda: reference.frame(data))
    if not isinstance(frame, frames.Bundle):
        raise Invalid("unknown", "another frame")
    assert says_the_same(frame.plain(), given)
    found, (hashes, paths) = agreed(opened, lambda: reference.bundle(given, parts.SIGNED_SEAT, (ADA, BEN)))
    assert [each.hash for each in found] == hashes
    assert [each.bundled["path"] for each in found[:-1]] == paths
    # Whatever the gate takes, a verifier must later accept, or a peer could spoil the history.
    for each in found[:-1]:
        assert reference.bundled({"bundled": each.bundled}, parts.SIGNED_SEAT) == (ADA, each.hash)


def check_bundled(data):
    event, seat = encoding.decode(data), seats.open_seat(parts.SIGNED_SEAT)
    if type(event) is not dict or "bundled" not in event:
        raise Invalid("unknown", "another event")
    envelope, expected = agreed(
        lambda: transcripts.envelope_in(event, lambda _: seat),
        lambda: reference.bundled(event, parts.SIGNED_SEAT),
    )
    assert (envelope.sender, envelope.hash) == expected


def check_ticket(data):
    text, errors = data.decode(errors="replace"), []
    for prefix, (rule, read, write) in TICKETS.items():
        try:
            ticket, given = agreed(lambda: read(text), lambda: reference.ticket(text, prefix, rule))  # noqa: B023
        except Invalid as error:
            errors.insert(0 if text.startswith(prefix) else len(errors), error)
        else:
            assert says_the_same(ticket.plain(), given)
            assert read(write(ticket)) == ticket
            return
    raise errors[0]


def check_receipt(data):
    text = data.decode(errors="replace")
    read, expected = agreed(
        lambda: receipts.read_receipt(text), lambda: reference.receipt(reference.receipt_bytes(text))
    )
    assert (read.requester, read.worker, read.witness, read.outcome, read.verdict, read.revision) == expected
    assert read.encoded == reference.receipt_bytes(receipts.write_receipt(read.encoded))
    assert receipts.contradiction(read, read) is None


def check_card(data):
    card, given = agreed(lambda: cards.open_card(data), lambda: reference.card(data))
    assert says_the_same(card.profile.plain(), given)
    assert (card.holon, card.seat.hash) == (given["seat"]["holon"], given["seat"]["hash"])


def check_record(data):
    shelf, key = records.Shelf(), records.holon_key(ADA)
    assert not shelf.put(key, data, TIME_MS)
    is_kept = shelf.put(key, cbor([data]), TIME_MS)
    assert shelf.get(key, TIME_MS) == (cbor([data]) if is_kept else None)
    try:
        record, keys = agreed(lambda: records.open_record(data), lambda: reference.record(data))
    except Invalid:
        assert not is_kept
        raise
    assert set(record.keys) == keys
    assert is_kept == (key in keys and record.time_ms - 600_000 <= TIME_MS < record.expires_ms)


def check_parcel(data):
    with suppress(Invalid):
        parcels.open_parcel(data, RECIPIENT)
        raise AssertionError("it opens what was never sealed")
    parcel, given = agreed(
        lambda: parcels.open_parcel(reach.seal(data), RECIPIENT), lambda: reference.parcel(data)
    )
    assert (parcel.card.holon, parcel.to, [each.signed for each in parcel.envelopes]) == given


def check_transcript(data):
    reader = transcripts.Reader(io.BytesIO(data).read)
    events = list(reader.events())
    # One way only: the reference does not read events.
    assert reference.transcript_chain(data) == (reader.walk.seat.holon, len(events) + reader.walk.pruned)


def plainly(data, change):
    return change(data)


def inside_a_ticket(data, change):
    prefix = next((each for each in TICKETS if data.startswith(each.encode())), "holon1")
    digits = data[len(prefix) :]
    return identity.write(
        change(base64.b32decode(digits + b"=" * (-len(digits) % 8), True)[:-4]), prefix
    ).encode()


def inside_a_receipt(data, change):
    return evidence.write(change(reference.receipt_bytes(data.decode()))).encode()


def inside_a_transcript(data, change):
    """Half of the time, the head and the checkpoint are then made to fit."""
    changed = reference.read(change(cbor(reference.transcript_records(data))))
    with suppress(TypeError, KeyError, IndexError, AttributeError, OverflowError):
        if parts.sha(cbor(changed))[0] % 2:
            places = list(reference.chain_through(ADA, changed))
            gaps = [each for each in changed if each["t"] == "gap"]
            for each, (_, hashed) in zip(changed[1:], places, strict=False):
                each |= {"before": hashed} if each["t"] == "gap" else {}
            head = {"seat": parts.SEAT_HASH, "seq": places[-1][0], "hash": places[-1][1]}
            changed[0] |= {
                "head": parts.sign1("ada signs", "head", head),
                "checkpoint": history.checkpoint(gaps),
            }
    return history.transcript(changed if isinstance(changed, list) else [changed])


def inside_a_bundle(data, change):
    """Half of the time, the last header and the root are then made to fit."""
    changed = change(data)
    with suppress(*MISSHAPEN):
        if parts.sha(changed)[0] % 2:
            frame = reference.read(changed)
            last = reference.read(reference.read(frame["signed"])[2])
            hashes = reference.earlier_hashes(frame, last)
            signed = parts.sign1("ada signs", "envelope", last | {"prev": hashes[-1]})
            return cbor(frame | {"signed": signed, "root": bundles.signed_root(bundles.tree(hashes)[0])})
    return changed


def inside_a_proof(data, change):
    """Half of the time, the root is then made to fit."""
    changed = change(data)
    with suppress(*MISSHAPEN):
        if parts.sha(changed)[0] % 2:
            event = reference.read(changed)
            event["bundled"]["root"] = bundles.signed_root(reference.reached_by(event["bundled"]))
            return cbor(event)
    return changed


def vectors(*suites):
    cases = [case for suite in suites for case in VECTORS[suite]]
    return [case["text"].encode() if "text" in case else bytes.fromhex(case.get("hex", "")) for case in cases]


def envelopes_of_each_kind():
    whole = {
        (case["kind"], case["part"]): case for case in VECTORS["kinds"] if case["name"].endswith("in full")
    }
    for kind in KINDS:
        fields, content = (
            cbor2.loads(bytes.fromhex(whole[kind, part]["hex"])) for part in ("fields", "content")
        )
        body = cbor(parts.BODY | {"content": content})
        header = parts.HEADER | {"kind": str(kind), "fields": fields, "body": parts.sha(body)}
        signed = parts.sign1("ada signs", "envelope", header)
        yield cbor({"t": "envelope", "signed": signed, "body": body, "seat": parts.SIGNED_SEAT})


def once_accepted():
    """The gate let this through. No vector shows it, as they leave out that step."""
    header = parts.changed(parts.HEADER, n=parts.ABSENT, expires=TIME_MS + 100)
    signed = parts.sign1("ada signs", "envelope", header)
    return cbor({"t": "envelope", "signed": signed, "seat": parts.SIGNED_SEAT})


def move_tickets():
    cases = (case for case in VECTORS["shapes"] if case["cddl"] == "move-ticket")
    return [identity.write(bytes.fromhex(case["hex"]), "holonmove1").encode() for case in cases]


@dataclass(frozen=True)
class Target:
    check: Callable[[bytes], None]  # raises Invalid for an input that is rightly refused
    seeds: list[bytes]
    inside: Callable = plainly  # applies a change to the CBOR that an input spells

    @cached_property
    def spares(self):
        held = []
        for seed in self.seeds:
            with suppress(Refused, ValueError):
                self.inside(seed, lambda data: held.append(data) or data)
        return trees.spares_in([*held, cbor(parts.HEADER | {"prev": parts.HASH, "expires": TIME_MS})])

    def mutate(self, data, random):
        if self.inside is plainly or random.random() < 0.85:
            with suppress(Refused, ValueError):
                return self.inside(data, lambda held: trees.mutate(held, random, self.spares))
        return trees.scramble(data, random)


TARGETS = {
    "cbor": Target(check_cbor, vectors("cbor", "shapes")),
    "frame": Target(
        check_frame, [*vectors("frames", "envelopes"), *envelopes_of_each_kind(), once_accepted()]
    ),
    "bundle": Target(
        check_bundle, [each for each in vectors("bundles") if len(each) < 8000], inside_a_bundle
    ),
    "bundled": Target(check_bundled, vectors("bundled"), inside_a_proof),
    "ticket": Target(check_ticket, vectors("tickets", "machine-tickets") + move_tickets(), inside_a_ticket),
    "receipt": Target(check_receipt, vectors("receipts"), inside_a_receipt),
    "card": Target(check_card, vectors("cards")),
    "record": Target(check_record, vectors("records")),
    "parcel": Target(check_parcel, vectors("parcels")),
    "transcript": Target(check_transcript, vectors("transcripts"), inside_a_transcript),
}
