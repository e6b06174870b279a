"""Cases for histories, checkpoints and transcripts."""

import hashlib

import cbor2

from scripts.specs.vectors.parts import (
    ABSENT,
    ADA,
    BEN,
    BEN_SEAT,
    BODY,
    HASH,
    HEADER,
    SEAT_HASH,
    SIGNED_BEN_SEAT,
    SIGNED_HEADER,
    SIGNED_SEAT,
    TIME_MS,
    Case,
    Map,
    against,
    bad,
    cbor,
    changed,
    good,
    sha,
    sign1,
)


def chain(holon: str, events: list[bytes]) -> list[bytes]:
    hashes = [sha(b"holon/1 history " + holon.encode())]
    for event in events:
        hashes.append(sha(hashes[-1] + sha(event)))
    return hashes


def checkpoint(
    gaps: list[Map], signer: str = "ada signs", seat: bytes = SEAT_HASH, purpose: str = "checkpoint"
) -> bytes:
    product = 1
    for each in gaps:
        numbers = each["first"].to_bytes(8) + each["last"].to_bytes(8)
        named = b"holon/1 gap" + numbers + each["before"] + each["after"]
        product = product * int.from_bytes(hashlib.shake_256(named).digest(384)) % (2**3072 - 1103717)
    return sign1(signer, purpose, {"seat": seat, "gaps": product.to_bytes(384)})


def history_cases() -> list[Case]:
    def head(holon: str = ADA, signer: str = "ada signs", seat: bytes = SEAT_HASH) -> bytes:
        return sign1(signer, "head", {"seat": seat, "seq": 2, "hash": chain(holon, events)[-1]})

    first = {"seq": 1, "time": TIME_MS, "type": "holon.created", "source": "owner", "streams": [], "data": {}}
    sent = {"cause": {"event": 1}, "signed": SIGNED_HEADER, "body": cbor(BODY), "streams": ["messages"]}
    events = [cbor2.dumps(first), cbor(changed(first, seq=2, type="message.sent", **sent))]
    altered = [cbor2.dumps(changed(first, source="node")), events[1]]
    cases = [
        good("two events", "HIST-CHAIN", head(), events=events, chain=chain(ADA, events)),
        bad("an altered event", "HIST-VERIFY", head(), "altered", events=altered),
        bad("an event encoded afresh", "HIST-BYTES", head(), "altered", events=[cbor(first), events[1]]),
        bad("the last event is missing", "HIST-VERIFY", head(), "altered", events=events[:1]),
        bad("another holon's chain", "HIST-CHAIN", head(holon=BEN), "altered", events=events),
        bad("signed by another", "HIST-HEAD", head(signer="ben"), "forged", events=events),
        bad("under another seat", "HIST-HEAD", head(seat=HASH), "forged", events=events),
    ]
    return against("signed-head", [case | {"seat": SIGNED_SEAT} for case in cases])


def checkpoint_cases() -> list[Case]:
    def gap(first: int, last: int) -> Case:
        return {"first": first, "last": last, "before": sha(b"%d" % (first - 1)), "after": sha(b"%d" % last)}

    gaps = [gap(2, 40), gap(42, 42)]
    rule = "HIST-CHECKPOINT"
    cases = [
        good("two gaps", rule, checkpoint(gaps), gaps=gaps),
        good("in another order", rule, checkpoint(gaps), gaps=gaps[::-1]),
        bad("a kept event is cut out", rule, checkpoint(gaps), "altered", gaps=[gap(2, 42)]),
        bad("a gap is added", rule, checkpoint(gaps), "altered", gaps=[*gaps, gap(50, 51)]),
        bad("signed by another", rule, checkpoint(gaps, signer="ben"), "forged", gaps=gaps),
        bad("signed as a head", rule, checkpoint(gaps, purpose="head"), "forged", gaps=gaps),
        bad("under another seat", rule, checkpoint(gaps, seat=HASH), "forged", gaps=gaps),
    ]
    return against("signed-checkpoint", [case | {"seat": SIGNED_SEAT} for case in cases])


def transcript_records(events: list[bytes], pruned: list[tuple[int, int]]) -> list[Map]:
    """Ada's, with a head and a checkpoint that are true to whatever these are."""
    hashes = chain(ADA, events)
    gaps = [{"first": a, "last": b, "before": hashes[a - 1], "after": hashes[b]} for a, b in pruned]
    head = sign1("ada signs", "head", {"seat": SEAT_HASH, "seq": len(events), "hash": hashes[-1]})
    begin = {"t": "begin", "seat": SIGNED_SEAT, "head": head} | (
        {"checkpoint": checkpoint(gaps)} if gaps else {}
    )
    records = [begin, {"t": "seat", "seat": SIGNED_BEN_SEAT}]
    for seq, event in enumerate(events, 1):
        records += [{"t": "gap", **gap} for gap in gaps if gap["first"] == seq]
        if not any(first <= seq <= last for first, last in pruned):
            records.append({"t": "event", "event": event})
    return records


def transcript(records: list[Map]) -> bytes:
    return b"holonhis\x01" + b"".join(len(each).to_bytes(4) + each for each in map(cbor, records))


def transcript_cases() -> list[Case]:
    def event(number: int, **more: object) -> bytes:
        note = {"seq": number, "time": TIME_MS, "type": "note", "source": "owner", "streams": [], "data": {}}
        return cbor2.dumps(changed(note, **more))

    def ending_in(last: bytes) -> bytes:
        return transcript(transcript_records([event(1), last], []))

    def cut(*pruned: tuple[int, int]) -> bytes:
        return transcript(transcript_records(events, list(pruned)))

    def replacing(place: int, *others: Map) -> bytes:
        return transcript([*records[:place], *others, *records[place + 1 :]])

    theirs = sign1("ben signs", "envelope", changed(HEADER, seat=sha(cbor(BEN_SEAT)), to=ADA))
    forged = sign1("ada signs", "envelope", changed(HEADER, seat=sha(cbor(BEN_SEAT)), to=ADA))
    sent, received = event(4, signed=SIGNED_HEADER), event(5, signed=theirs, body=cbor(BODY))
    events = [event(1), event(2), event(3), sent, received]
    records = transcript_records(events, [(2, 3)])
    begin, seat, first, gap, fourth, fifth = records
    whole, read = transcript(records), {"holon": ADA, "seq": 5, "hash": chain(ADA, events)[-1]}
    form, rule = "HIST-TRANSCRIPT", "HIST-VERIFY"
    return [
        good("a gap, and a peer's message", form, whole, **read, pruned=2),
        good("never pruned", form, cut(), **read, pruned=0),
        good("pruned from the start", "HIST-GAP", cut((1, 1), (3, 4)), **read, pruned=3),
        good("a seat twice", form, replacing(1, seat, seat), **read, pruned=2),
        good("an unknown key", "VER-KEYS", replacing(0, begin | {"colour": "green"}), **read, pruned=2),
        bad("version 2", form, b"holonhis\x02" + whole[9:]),
        bad("no record", form, whole[:9]),
        bad("no beginning", form, replacing(0)),
        bad("two beginnings", form, replacing(1, seat, begin)),
        bad("cut inside a record", form, whole[:-1]),
        bad("a byte after the last record", form, whole + b"\0"),
        bad("a length above 16 MiB", form, whole + (2**24 + 1).to_bytes(4), "oversized"),
        bad("an unknown record", form, replacing(1, seat, {"t": "remark"}), "unknown"),
        bad("a seat after its event", form, transcript([begin, first, gap, fourth, fifth, seat]), "stranger"),
        bad("events out of order", form, transcript([begin, seat, first, gap, fifth, fourth]), "altered"),
        bad("cut between two events", rule, replacing(5), "altered"),
        bad(
            "an event beyond the head",
            rule,
            replacing(5, fifth, {"t": "event", "event": event(6)}),
            "altered",
        ),
        bad(
            "an altered event before a gap",
            rule,
            replacing(2, first | {"event": event(1, type="x")}),
            "altered",
        ),
        bad("an altered event after it", rule, replacing(4, fourth | {"event": event(4)}), "altered"),
        bad("no checkpoint", rule, replacing(0, changed(begin, checkpoint=ABSENT)), "altered"),
        bad("two gaps that touch", rule, cut((2, 2), (3, 3)), "altered"),
        bad("the last event in a gap", rule, cut((5, 5)), "altered"),
        bad("an event with the wrong number", rule, ending_in(event(3)), "altered"),
        bad("a header that the peer never signed", rule, ending_in(event(2, signed=forged)), "forged"),
        bad("another body", rule, ending_in(event(2, signed=theirs, body=b"\xa0")), "forged"),
        bad("a body with no header", rule, ending_in(event(2, body=cbor(BODY)))),
        bad("a key twice in an event", "HIST-BYTES", ending_in(bytes.fromhex("a2637365710263736571 02"))),
        bad("a byte after an event", "HIST-BYTES", ending_in(event(2) + b"\0")),
    ]
