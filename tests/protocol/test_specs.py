"""specs/, its vectors and the code say the same thing."""

import io
import json
import logging
import re
from functools import cache

import pytest
from cddl_verifier import Validator

from holon_protocol import (
    attachments,
    bundles,
    cargo,
    chain,
    channels,
    checkpoints,
    connections,
    devices,
    evidence,
    expiry,
    frames,
    limits,
    looks,
    messages,
    recalls,
    skills,
    streams,
    tasks,
    teams,
    transcripts,
)
from holon_protocol.cards import open_card
from holon_protocol.encoding import decode, encode
from holon_protocol.envelopes import Header, open_envelope, read_body
from holon_protocol.errors import Invalid
from holon_protocol.identity import Key, id_of, node_id_of
from holon_protocol.parcels import open_parcel
from holon_protocol.records import open_record
from holon_protocol.seats import open_seat
from holon_protocol.signing import Purpose, sign, to_be_signed, unwrap
from holon_protocol.terms import SHAPES, About
from holon_protocol.tickets import BackupTicket, MoveTicket, read_machine_ticket, read_ticket
from holon_protocol.values import Value
from holon_trust.receipts import open_receipt, read_receipt
from scripts.specs import write_vectors
from scripts.specs.vectors import parts
from tests.needs import REPOSITORY
from tests.protocol.examples import invalid

SPECS = REPOSITORY / "specs"
VECTORS = {path.stem: json.loads(path.read_text()) for path in sorted(SPECS.glob("vectors/*.json"))}
KINDS = {
    channels.RESUME: (channels.Resume, channels.ResumeContent),
    channels.ACK: (channels.Ack, channels.AckContent),
    channels.SUPERSEDED: (Value, channels.SupersededContent),
    channels.REFUSAL: (channels.Refusal, channels.RefusalContent),
    connections.REQUEST: (connections.Round, connections.RequestContent),
    connections.ANSWER: (connections.Answer, connections.AnswerContent),
    connections.CLOSED: (connections.Round, Value),
    connections.CARD: (Value, connections.CardContent),
    connections.ALLOWED: (Value, connections.AllowedContent),
    connections.INTRODUCTION: (Value, connections.IntroductionContent),
    messages.MESSAGE: (Value, messages.MessageContent),
    attachments.WANT: (Value, attachments.Want),
    attachments.CHUNK: (Value, attachments.Chunk),
    attachments.GONE: (Value, attachments.Named),
    skills.ASK: (Value, Value),
    skills.TELL: (Value, skills.Skills),
    teams.ASK: (Value, teams.Asking),
    teams.TELL: (Value, teams.Telling),
    recalls.COMPARE: (Value, recalls.CompareContent),
    recalls.COMPARED: (Value, recalls.ComparedContent),
    recalls.RECALL: (About, recalls.RecallContent),
    evidence.RECEIPTS: (Value, evidence.ReceiptsContent),
    evidence.ANSWER: (evidence.VerdictAnswer, Value),
    evidence.VOUCHES: (Value, evidence.VouchesContent),
    evidence.NOTICE: (evidence.Notice, evidence.NoticeContent),
    **SHAPES,
    **devices.SHAPES,
    **streams.SHAPES,
}
OTHER_SHAPES = {
    "look": looks.Look,
    "seen": looks.Seen,
    "team-invitation": teams.Invitation,
    "team-admission": teams.Admission,
    "team-holders": teams.Holders,
    "move-ticket": MoveTicket,
    "backup-ticket": BackupTicket,
    **{f"cargo-{name}": shape for name, shape in cargo._BY_TYPE.items()},
}

unhex = bytes.fromhex


def each_case(*suites, having="name"):
    cases = [(suite, case) for suite in suites for case in VECTORS[suite] if having in case]
    return pytest.mark.parametrize(("suite", "case"), cases, ids=[f"{s}: {c['name']}" for s, c in cases])


@cache
def cddl(*, closed=False, shallow=False):
    """A closed schema has no room for unknown keys, and a shallow one does not look inside byte strings."""
    logging.getLogger("cddl_verifier").disabled = True  # its results say the same, at half the cost
    text = (SPECS / "holon.cddl").read_text()
    text = re.sub(r"bstr \.cbor [\w-]+", "bstr", text) if shallow else text
    return Validator(text.replace("later = (* tstr => any)", "later = (? never: null)") if closed else text)


def with_bytes(plain, *names):
    return {name: unhex(value) if name in names else value for name, value in plain.items()}


def read_cbor(case):
    assert encode(decode(unhex(case["hex"]))).hex() == case["hex"]
    return {}


def read_seat(case):
    seat = open_seat(unhex(case["hex"]))
    return {"holon": seat.holon, "epoch": seat.epoch, "hash": seat.hash.hex()}


def read_card(case):
    card = open_card(unhex(case["hex"]))
    return {"holon": card.holon, "revision": card.revision}


def read_envelope(case):
    frame = frames.unpack(unhex(case["hex"]))
    envelope = open_envelope(frame.signed, frame.body, lambda _: frame.seat and open_seat(frame.seat))
    if frame.body is not None:
        read_body(frame.body)
    return {"sender": envelope.sender, "hash": envelope.hash.hex()}


def read_bundle(case):
    frame, seat = frames.unpack(unhex(case["hex"])), open_seat(unhex(case["seat"]))
    last = open_envelope(frame.signed, frame.body, lambda _: seat)
    earlier = bundles.open_earlier(frame, last)
    for each in (*earlier, last):
        read_body(each.body)
    return {
        "sender": last.sender,
        "hashes": [each.hash.hex() for each in (*earlier, last)],
        "paths": [each.bundled["path"].hex() for each in earlier],
    }


def read_bundled(case):
    envelope = transcripts.envelope_in(decode(unhex(case["hex"])), lambda _: open_seat(unhex(case["seat"])))
    return {"sender": envelope.sender, "hash": envelope.hash.hex()}


def read_frame(case):
    frames.unpack(unhex(case["hex"]))
    splitter = frames.Splitter()
    splitter.feed(unhex(case["framed"]))
    return {"hex": splitter.next(limits.FRAME_BYTES).hex()}


def shape_of(case):
    return KINDS[case["kind"]][case["part"] == "content"] if "kind" in case else OTHER_SHAPES[case["cddl"]]


def read_kind(case):
    given = decode(unhex(case["hex"]))
    written = decode(encode(shape_of(case).parse(given).plain()))
    assert {name: written.get(name) for name in given} | {"t": None} == given | {"t": None}
    return {}


def read_ticket_text(case):
    ticket = read_ticket(case["text"])
    return {"holon": ticket.holon, "hex": encode(ticket.plain()).hex()}


def read_machine_ticket_text(case):
    ticket = read_machine_ticket(case["text"])
    return {"holons": [id_of(part.key) for part in ticket.parts], "hex": encode(ticket.plain()).hex()}


def read_receipt_text(case):
    receipt = read_receipt(case["text"])
    said = {name: getattr(receipt, name) for name in ("requester", "worker", "witness", "outcome", "verdict")}
    return said | {
        "revision": receipt.revision,
        "agreement": receipt.agreement.hex(),
        "hex": receipt.encoded.hex(),
    }


def read_answer(case):
    answer = open_receipt(unhex(case["hex"])).answer
    return {"answer": answer and answer.text}


def read_references(case):
    shape = {
        "connection-request-content": connections.RequestContent,
        "connection-answer-content": connections.AnswerContent,
        "found": frames.Found,
    }[case["cddl"]]
    given = decode(unhex(case["hex"]))
    assert list(shape.parse(given).references) == given["references"]
    return {}


def read_record(case):
    record = open_record(unhex(case["hex"]))
    first, last = case["current"]
    assert [record.is_current(each) for each in (first - 1, first, last, last + 1)] == [
        False,
        True,
        True,
        False,
    ]
    return {"holon": record.seat.holon, "keys": record.keys}


def read_parcel(case):
    parcel = open_parcel(unhex(case["sealed"]), Key(unhex(case["seed"])))
    return {"sender": parcel.card.holon, "to": parcel.to, "envelopes": len(parcel.envelopes)}


def read_transcript(case):
    reader = transcripts.Reader(io.BytesIO(unhex(case["hex"])).read)
    kept = len(list(reader.events()))
    walk = reader.walk
    return {"holon": walk.seat.holon, "seq": walk.seq, "hash": walk.hash.hex(), "pruned": walk.seq - kept}


def read_history(case):
    seat = open_seat(unhex(case["seat"]))
    head = chain.open_head(unhex(case["hex"]), seat)
    hashes = [chain.origin(seat.holon)]
    for event in case["events"]:
        hashes.append(chain.extend(hashes[-1], unhex(event)))
    if (head.seq, head.hash) != (len(case["events"]), hashes[-1]):
        raise Invalid("altered", "the chain does not end in the head")
    return {"chain": [each.hex() for each in hashes]}


def read_checkpoint(case):
    product = checkpoints.open_checkpoint(unhex(case["hex"]), open_seat(unhex(case["seat"])))
    gaps = [checkpoints.Gap(**with_bytes(gap, "before", "after")) for gap in case["gaps"]]
    if checkpoints.with_gaps(checkpoints.NO_GAPS, gaps) != product:
        raise Invalid("altered", "the gaps are not the ones that were signed")
    assert checkpoints.without_gaps(product, gaps) == checkpoints.NO_GAPS
    return {}


READERS = {
    "cbor": read_cbor,
    "seats": read_seat,
    "cards": read_card,
    "envelopes": read_envelope,
    "frames": read_frame,
    "bundles": read_bundle,
    "bundled": read_bundled,
    "kinds": read_kind,
    "tickets": read_ticket_text,
    "machine-tickets": read_machine_ticket_text,
    "shapes": read_kind,
    "receipts": read_receipt_text,
    "answers": read_answer,
    "references": read_references,
    "records": read_record,
    "parcels": read_parcel,
    "transcripts": read_transcript,
    "history": read_history,
    "checkpoints": read_checkpoint,
}


def test_the_vectors_are_what_the_script_writes():
    checked_in = {path.name: path.read_text() for path in SPECS.glob("vectors/*.json")}
    assert checked_in == write_vectors.files(), "run `uv run python -m scripts.specs.write_vectors`"


@each_case(*READERS)
def test_the_code_accepts_or_refuses_each_vector_as_stated(suite, case):
    if case["valid"]:
        read = READERS[suite](case)
        assert read == {name: case[name] for name in read}
    else:
        with invalid(case["reason"]):
            READERS[suite](case)


@each_case(*READERS, having="cddl")
def test_the_cddl_rejects_exactly_the_structurally_invalid_vectors(suite, case):
    result = cddl().validate(unhex(case["hex"]), root_type=case["cddl"])
    assert result.valid == (case["valid"] or not case["structural"]), result.diagnostics
    assert all(each.category != "schema" for each in result.diagnostics)


def test_the_cddl_names_every_key_that_the_code_writes_for_each_kind():
    valid = [case for case in VECTORS["kinds"] if case["valid"]]
    for kind, shapes in KINDS.items():
        assert {shape_of(case) for case in valid if case["kind"] == kind} == set(shapes)
    for case in valid:
        written = encode(shape_of(case).parse(decode(unhex(case["hex"]))).plain())
        assert cddl(closed=True).validate(written, root_type=case["cddl"]).valid, case["name"]
    assert not cddl(closed=True).validate(encode({"txet": ""}), root_type="message-content").valid


def test_the_events_in_the_vectors_match_the_cddl():
    for event in VECTORS["history"][0]["events"]:
        assert cddl(closed=True).validate(unhex(event), root_type="event").valid


@each_case("keys")
def test_a_seed_gives_the_stated_ids_and_signature(suite, case):
    key, purpose, payload = (
        Key(unhex(case["seed"])),
        Purpose(case["purpose"].encode()),
        unhex(case["payload"]),
    )
    assert key.public.hex() == case["public"]
    assert (id_of(key.public), node_id_of(key.public)) == (case["id"], case["node"])
    assert to_be_signed(unhex("a10127"), purpose.value, payload).hex() == case["to_be_signed"]
    assert unwrap(sign(key, purpose, payload), 100).signature.hex() == case["signature"]


@each_case("ages")
def test_an_envelope_has_the_stated_age(suite, case):
    pong = frames.Pong(echo=case["echo"], clock=case["clock"], time=0)
    age_ms = expiry.Sighting.of(pong, case["now"], 0).age_ms(case["at"], case["now"])
    assert (age_ms, expiry.has_expired(case["lifetime"], age_ms)) == (case["age"], case["expired"])


@each_case("channels", having="cursor")
def test_a_receiver_takes_only_the_stated_envelopes(suite, case):
    header = Header.parse(parts.HEADER | with_bytes(case["envelope"], "prev"))
    fit = channels.fit(channels.Position.parse(with_bytes(case["cursor"], "hash")), header)
    assert (fit is channels.Fit.NEXT) == case["taken"]


@each_case("channels", having="ack")
def test_an_acknowledgement_has_the_stated_meaning(suite, case):
    ack, known = (channels.Position.parse(with_bytes(case[name], "hash")) for name in ("ack", "acknowledged"))
    meaning = channels.read_ack(ack, known, case["sent"] and unhex(case["sent"]))
    assert meaning.name.lower() == case["meaning"]


def take_step(course, step):
    if step["move"] == "lapse":
        return tasks.lapse(course)
    if step["move"] == "refusal":
        return tasks.refuse_offer(course, expired=step["reason"] == "expired")
    hashes = {name: unhex(step[name]) for name in ("hash", "offer", "acceptance", "cancel") if name in step}
    act = tasks.Act(tasks.Move(step["move"]), **hashes)
    return (tasks.make if step["by"] == course.side else tasks.adopt)(course, act)


@each_case("tasks")
def test_a_task_goes_through_the_stated_states(suite, case):
    course = tasks.Course(side=tasks.Side(case["side"]), offer=unhex(case["offer"]))
    for step in case["steps"]:
        if step["refused"]:
            with invalid("task"):
                take_step(course, step)
        else:
            course = take_step(course, step)
        assert course.state == step["state"]


@each_case("fingerprints")
def test_a_task_has_the_stated_fingerprint(suite, case):
    hashes = {name: case[name] and unhex(case[name]) for name in ("offer", "acceptance", "cancel")}
    course = tasks.Course(side="worker", announced=tasks.State(case["state"]), **hashes)
    said = ("{verdict} {revision}".format(**each) if each else "" for each in case["verdicts"])
    assert recalls.fingerprint(course, *said).hex() == case["fingerprint"]


def test_each_file_of_vectors_is_described_and_cited_and_has_both_sorts():
    pages = "".join(path.read_text() for path in SPECS.glob("*.md"))
    for suite, cases in VECTORS.items():
        assert f"| `{suite}.json` |" in page("vectors/README.md") and f"`{suite}.json`" in pages
        assert suite not in READERS or {case["valid"] for case in cases} == {True, False}


def test_the_printed_task_table_is_the_one_in_the_code():
    printed = re.findall(r"\| `(\w+)` \| (requester|worker) \| `(\w+)` \| `(\w+)` \|", page("tasks.md"))
    assert sorted(printed) == sorted(
        (state, side, move.removeprefix("task."), after)
        for side, rows in tasks.TABLE.items()
        for state, row in rows.items()
        for move, after in row.items()
    )


def test_the_printed_limits_are_those_in_the_code():
    table = page("wire.md").partition("**WIRE-LIMITS**")[2].partition("Local limits")[0]
    printed = [int(figure.replace(",", "")) for figure in re.findall(r"\| ([\d,]+)(?: bytes)? \|", table)]
    assert printed == [
        *(limits.SEAT_BYTES, limits.HEADER_BYTES, limits.CARD_BYTES, limits.BODY_BYTES, limits.FRAME_BYTES),
        *(limits.STRANGER_FRAME_BYTES, limits.DEPTH, limits.DATA_DEPTH, limits.ADDRESSES, limits.PERMISSIONS),
    ]


def test_each_label_that_is_cited_is_defined_once():
    everything = "\n".join(path.read_text() for path in SPECS.rglob("*.*"))
    defined = re.findall(r"^- \*\*([A-Z]+-[A-Z-]+)\*\*", everything, re.MULTILINE)
    families = "|".join({label.partition("-")[0] for label in defined})
    assert len(defined) == len(set(defined))
    assert set(re.findall(rf"(?<![\w-])(?:{families})(?:-[A-Z]+)+", everything)) == set(defined)


def page(name):
    return (SPECS / name).read_text()
