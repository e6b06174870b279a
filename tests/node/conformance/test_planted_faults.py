"""Every check can fail: for each there is a fault that it finds, and it says what it found."""

import pytest

from holon_node.conformance.checks import CHECKS
from holon_node.conformance.personas import ABSENT, Raw, encoded, signed, spoiled
from holon_node.conformance.runner import with_needs
from holon_node.core.ports import Unreachable
from holon_protocol.identity import key_of
from holon_protocol.signing import Purpose
from tests.node.conformance.tampering import (
    Frame,
    answers,
    frames,
    hangs_up,
    is_strict,
    loses,
    misreads,
    omits,
    opened,
    payload_of,
    sends,
    signs,
    takes,
    verifies,
)
from tests.node.conformance.trials import findings, tampered

ACK, RESUME, REFUSAL = "channel.ack", "channel.resume", "channel.refusal"
REQUEST, ANSWER, RECALL = "connection.request", "connection.answer", "task.recall"
OTHER = bytes(32)


def kind(name, **fields):
    return lambda f, w: f.kind == name and all(f.fields.get(key) == each for key, each in fields.items())


def of_type(name):
    return lambda f, w: f.type == name


def refusal(of, reason=None):
    def test(f, w):
        refused = opened(f.content.get("refused"))
        return f.kind == REFUSAL and refused["kind"] == of and reason in (None, f.fields["reason"])

    return test


def recall(state):
    return lambda f, w: f.kind == RECALL and f.content.get("state") == state


def after(kind, test):
    return lambda f, w: test(f, w) and any(each.kind == kind for each in w.tamperer.seen)


def later_link(test):
    return lambda f, w: w.number and test(f, w)


def seat_of(f, w):
    return opened(w.tamperer.seats.get(f.header.get("seat")))


def is_forged(f, w):
    return not verifies(f.signed, seat_of(f, w)["key"])


def is_old(f, w):
    """Under a seat that its holon has left."""
    own = seat_of(f, w)
    return any(
        each.seat.get("holon") == own["holon"] and each.seat["epoch"] > own["epoch"]
        for each in w.sent
        if each.seat and not each.n
    )


def reseated(**changes):
    """All that it sends is under a seat with these changes."""

    def instead(f, w):
        identity = w.tamperer.target.machine.keys.load(key_of(w.tamperer.target.id))
        payload = encoded(w.tamperer.own.seat | {key: each(identity) for key, each in changes.items()})
        seat = signed(identity, "seat", payload)
        key = identity if "key" in changes else w.tamperer.key
        return [f.resigned(key, seat=Frame(encoded({"signed": seat})).hash).but(seat=seat)]

    return sends(kind(ANSWER), instead)


def answers_unresumed(wire, frame):
    if wire.number and frame.kind == RESUME and not any(each.kind == RESUME for each in wire.sent):
        wire.inject(next(each for each in wire.tamperer.wires[0].received if each.n))
    return [frame]


def resends(f, w):
    return [each for each in w.received if each.n][-1:] or [f]


def compares_twice(wire, frame):
    """Its answer goes out twice, and so all behind that go out one number higher."""
    if frame.kind == "task.compared":
        wire.last = frame
    if not (frame.n and hasattr(wire, "last")):
        return [frame]
    salt = wire.tamperer.random(16)
    wire.last = frame.resigned(wire.tamperer.key, body={"salt": salt}, n=wire.last.n + 1, prev=wire.last.hash)
    return [frame, wire.last] if frame.kind == "task.compared" else [wire.last]


def second_dial_fails(wire, frame):
    async def dial(node, address):
        raise Unreachable("the port is closed")

    for network in wire.tamperer.target.machine._cluster.lan.listening.values():
        network.dial = dial
    return [frame]


def greets_itself(wire, frame):
    """It takes any pong, even one from the future."""
    return [frame.but(echo=0) if frame.type == "pong" and frame.map["echo"] >= 86_400_000 else frame]


def is_held(f, w):
    return any(each.kind == "channel.superseded" for each in w.tamperer.seen) and f.kind


FAULTS = {
    # Held against all that the target sends.
    "sends_strict_cbor": (frames(of_type("pong"), x=Raw(b"\x18\x01")), "deterministic"),
    "sends_whole_frames": (frames(of_type("hello"), instance=b"short"), "instance"),
    "sends_within_limits": (signs(kind(ANSWER), pad=bytes(4096)), "4096 is the limit"),
    "sends_plain_cose": (frames(kind(ANSWER), signed=lambda f, w: b"\xd2" + f.signed), "a signed header"),
    "sends_whole_envelopes": (signs(kind(ANSWER), v=2), "`v` 2"),
    "sends_a_valid_seat": (frames(kind(ANSWER), seat=lambda f, w: spoiled(f.map["seat"])), "does not verify"),
    "names_its_seat": (signs(kind(ANSWER), seat=OTHER), "the hash of no seat"),
    "sends_its_seat": (frames(kind(RESUME), seat=ABSENT), "no seat in its frame"),
    "keeps_two_keys": (reseated(key=lambda identity: identity.public), "is the identity key"),
    "spells_its_node": (reseated(node=lambda identity: "bafz" + "a" * 50), "on the node bafz"),
    "signs_for_the_purpose": (
        frames(kind(ANSWER), signed=lambda f, w: signed(w.tamperer.key, "card", payload_of(f.signed))),
        "does not verify",
    ),
    "sends_salted_bodies": (signs(kind(ACK), body={"salt": bytes(16)}), "salt of an earlier"),
    "sends_nothing_malformed": (signs(kind(REFUSAL), fields={"reason": "No!"}), "reason"),
    "sends_a_valid_card": (
        signs(kind(ANSWER, outcome="accepted"), content=lambda f, w: {"card": spoiled(f.content["card"])}),
        "the card in",
    ),
    "numbers_in_order": (signs(kind(REFUSAL), n=2, prev=OTHER), "envelope 2 after envelope 0"),
    "signs_a_number_once": (
        sends(kind(REFUSAL), lambda f, w: [f, f.resigned(w.tamperer.key, time=1)]),
        "a second, different",
    ),
    "lets_little_expire": (signs(kind(REFUSAL), expires=2**42), "with `expires`"),
    "waits_for_the_offer": (
        {"inward": lambda w, f: [f.but(extensions=["bundles"]) if f.type == "hello" else f]},
        "did not list them",
    ),
    "moves_by_the_table": (signs(kind("task.withdrawn"), kind="task.complete"), "the task was offered"),
    # opening
    "greets": (omits(of_type("pong")), "no hello and pong"),
    "accepts_its_ticket": (signs(kind(ANSWER), fields={"outcome": "pending"}), "'pending'"),
    "opens_its_channel": (omits(kind(RESUME)), "no channel.resume"),
    "answers_a_resume": (signs(kind(ACK), fields={"resumed": False}), "no channel.ack with `resumed`"),
    "takes_what_fits": (signs(kind(ACK, n=1), fields={"n": 2}), "envelope 2"),
    "hashes_the_header": (signs(kind(ACK, n=2), fields={"hash": OTHER}), "as 0000"),
    "remembers_a_seat": (loses(lambda f, w: f.n and not f.seat), "no acknowledgement"),
    "refuses_an_unknown_kind": (signs(kind(REFUSAL), fields={"reason": "malformed"}), "'malformed'"),
    "declines_a_false_ticket": (
        signs(kind(ANSWER, outcome="declined"), fields={"outcome": "pending"}),
        "'pending'",
    ),
    # envelopes
    "drops_a_bad_signature": (takes(is_forged), "so it was taken"),
    "drops_a_false_body": (takes(lambda f, w: not f.body), "neither body"),
    "drops_what_is_misaddressed": (
        takes(lambda f, w: f.header["to"] != w.tamperer.target.id),
        "lives elsewhere",
    ),
    "drops_what_is_too_large": (takes(lambda f, w: len(f.signed) > 4096), "4,097"),
    "takes_what_is_at_the_limit": (
        loses(lambda f, w: len(f.signed) >= 4096),
        "another envelope was then taken",
    ),
    "drops_loose_cbor": (takes(lambda f, w: not is_strict(f.raw)), "a frame with an integer"),
    "tells_numbers_apart": (takes(lambda f, w: isinstance(f.n, float)), "`n` is a float"),
    "bounds_depth": (takes(lambda f, w: not is_strict(f.map["body"])), "inside 41"),
    "drops_other_cose": (takes(lambda f, w: f.signed[0] == 0xD2), "tagged"),
    "drops_another_purpose": (
        takes(lambda f, w: verifies(f.signed, seat_of(f, w)["key"], Purpose.CARD)),
        "holon/1 card",
    ),
    "verifies_strictly": (answers(lambda f, w: f.seat["key"][1:] == bytes(31)), "small order"),
    "drops_the_identity_keys_envelope": (
        takes(lambda f, w: verifies(f.signed, key_of(seat_of(f, w)["holon"]))),
        "identity key",
    ),
    "takes_any_depth": (loses(lambda f, w: "depth" in f.body), "no acknowledgement"),
    # identity
    "drops_a_misspelt_id": (answers(lambda f, w: "#" in f.seat["holon"]), "not dropped"),
    "drops_an_invalid_seat": (answers(lambda f, w: len(f.map["seat"]) > 1024), "1,025"),
    "drops_a_seat_that_marks_itself": (answers(lambda f, w: f.seat.get("stolen") == 2), "`stolen` 2"),
    "drops_an_invalid_card": (answers(lambda f, w: len(f.content.get("card", b"")) > 16384), "16,385"),
    "judges_names": (loses(lambda f, w: len(f.card.get("name", "").encode("utf-16")) > 130), "beyond U+FFFF"),
    "judges_domains": (answers(lambda f, w: "Water" in str(f.card)), "'Water'"),
    # versions
    "ignores_unknown_keys": (loses(lambda f, w: f.type == "ping" and len(f.map) > 2), "no pong"),
    "keeps_signed_bytes": (
        signs(lambda f, w: f.kind == REFUSAL and f.n == 2, content={"refused": b""}),
        "those very bytes",
    ),
    "reads_null": (loses(lambda f, w: None in f.header.values()), "no acknowledgement"),
    "drops_the_unknown": (hangs_up(lambda f, w: f.header.get("v") == 2), "the end of the link"),
    "bears_unknown_words": (loses(lambda f, w: f.card.get("kind") == "conform"), "no connection.answer"),
    # links
    "takes_another_node": ({"inward": second_dial_fails}, "no further link"),
    "speaks_first": (omits(later_link(of_type("hello"))), "no hello"),
    "answers_each_ping": (loses(lambda f, w: f.type == "hello" and w.sent), "1 of the two"),
    "joins_a_split_frame": (loses(of_type("ping")), "no pong"),
    "reads_past_a_malformed_frame": (hangs_up(lambda f, w: not f.map), "the end of the link"),
    "closes_on_a_great_length": (loses(lambda f, w: not f.raw), "no end of the link"),
    "waits_to_be_greeted": ({"inward": greets_itself}, "a frame of the type 'envelope'"),
    "keeps_the_new_link": (hangs_up(lambda f, w: w.number == 2 and f.kind), "the end of the link"),
    "keeps_a_link_clock": (frames(of_type("pong"), clock=lambda f, w: f.map["clock"] // 1000), "0 ms apart"),
    "answers_find": (
        sends(of_type("found"), lambda f, w: [f.but(card=w.tamperer.own.content["card"]), f]),
        "not published",
    ),
    # ages
    "refuses_the_expired": (omits(refusal("message")), "no refusal as `expired`"),
    "takes_the_fresh": (
        {"inward": lambda w, f: [f.but(at=ABSENT) if f.header.get("time") == 0 and f.n else f]},
        "dated 1970",
    ),
    "lets_any_kind_expire": (omits(refusal("connection.allowed")), "no refusal as `expired`"),
    "refuses_in_order": (
        signs(refusal("connection.allowed"), fields={"reason": "malformed"}),
        "where `expired` was due",
    ),
    "tells_the_age": (frames(later_link(kind(REFUSAL)), at=5), "`at` 5"),
    "withholds_a_stale_body": (
        frames(
            later_link(kind("message")),
            body=lambda f, w: next(e for e in w.tamperer.wires[0].received if e.kind == "message").map[
                "body"
            ],
        ),
        "with its body",
    ),
    # receiving
    "acknowledges": (omits(kind(ACK, resumed=False)), "no channel.ack"),
    "ignores_a_duplicate": (loses(kind(ACK, resumed=False)) | {"outward": compares_twice}, "2 answers"),
    "ignores_what_does_not_fit": (
        takes(lambda f, w: f.n > 4 and f.header["prev"] not in [each.hash for each in w.sent]),
        "another `prev`",
    ),
    "refuses_the_malformed": (omits(kind(REFUSAL, reason="malformed")), "no refusal as `malformed`"),
    "takes_any_refusal": (loses(kind(REFUSAL)), "no acknowledgement"),
    "ignores_a_stranger": (
        answers(
            lambda f, w: f.n == 1 and f.kind == "conform.marker", ACK, lambda f: {"channel": f.header["seat"]}
        ),
        "not dropped",
    ),
    "drops_from_another_node": (
        takes(lambda f, w: w.node != seat_of(f, w)["node"]),
        "an acknowledgement of it",
    ),
    "drops_what_is_passed_on": (answers(lambda f, w: w.node != f.seat["node"]), "not dropped"),
    "doubts_a_resume": (
        misreads(
            lambda f, w: f.kind == RESUME and f.fields.get("n") and "hash" not in f.fields,
            fields={"hash": OTHER},
        ),
        "no `hash`",
    ),
    # sending
    "resumes_first": ({"inward": answers_unresumed}, "the numbered"),
    "sends_again": (
        frames(later_link(kind(REFUSAL)), t="nothing"),
        "no refusal",
    ),
    "doubts_an_acknowledgement": (
        misreads(
            lambda f, w: f.kind == ACK and f.fields.get("n") and "last" not in f.content,
            fields=lambda f, w: {"hash": [each for each in w.received if each.n][-1].hash},
        ),
        "to be delivered",
    ),
    "retries": (sends(lambda f, w: f.kind == RESUME and f.fields.get("n"), resends), "no resume before it"),
    "is_not_held_by_a_replay": (loses(is_held), "its present seat"),
    # messages
    "takes_messages": (loses(lambda f, w: f.kind == "message" and not f.content), "neither text nor data"),
    "judges_data": (omits(refusal("message")), "33 levels"),
    # bundles
    "takes_a_bundle": (loses(of_type("bundle")), "taken singly"),
    "builds_the_tree": (loses(lambda f, w: len(f.map.get("earlier", ())) > 100), "128 messages"),
    "drops_a_bad_bundle": (takes(lambda f, w: len(f.map.get("earlier", ())) > 127), "129 messages"),
    "takes_the_rest_of_a_bundle": (loses(lambda f, w: len(f.map.get("earlier", ())) == 4), "had taken 2"),
    "asks_for_them_singly": (omits(kind(ACK, singly=True)), "no acknowledgement with `singly`"),
    "sends_true_bundles": (
        frames(of_type("bundle"), root=lambda f, w: spoiled(f.map["root"])),
        "not of those messages",
    ),
    # recalls
    "compares": (omits(kind(RECALL)), "no recall"),
    "recalls": (signs(kind(RECALL), content={"seats": []}), "lacks the seat"),
    "refuses_a_false_recall": (omits(refusal(RECALL)), "no refusal"),
    "agrees_on_a_fingerprint": (
        signs(kind("task.withdrawn"), kind="task.reject"),
        "fingerprint differs",
    ),
    "catches_up": (omits(kind("task.withdrawn")), "no task.withdrawn"),
    # worker
    "withdraws": (omits(kind("task.withdrawn")), "neither task.withdrawn"),
    "cancels": (omits(kind("task.cancelled")), "nor task.cancelled"),
    "names_the_cancel": (signs(kind("task.withdrawn"), fields={"cancel": ABSENT}), "`cancel` should be"),
    "judges_a_second_offer": (omits(refusal("task.offer")), "no refusal"),
    "ends_a_refused_task": (signs(recall("rejected"), content={"state": "offered"}), "rejected was due"),
    "judges_moves": (omits(refusal("task.input")), "no refusal"),
    "lets_an_offer_expire": (omits(kind("task.expired")), "no task.expired"),
    "takes_a_revised_offer": (
        signs(
            kind("task.accept"),
            fields=lambda f, w: {"offer": next(e.hash for e in w.sent if e.kind == "task.offer")},
        ),
        "`offer` should be",
    ),
    "names_the_agreement": (
        signs(kind("task.complete"), fields={"acceptance": OTHER}),
        "`acceptance` should",
    ),
    "judges_verdicts": (omits(refusal("task.verdict")), "no refusal"),
    "rates_the_agreement": (signs(kind("task.verdict"), fields={"acceptance": OTHER}), "`acceptance` should"),
    "counts_the_highest_verdict": (signs(kind("task.verdict"), fields={"revision": 2}), "revision 2"),
    # requester
    "refuses_another_agreement": (omits(refusal("task.complete")), "names another accept"),
    "applies_the_table": (signs(recall("countered"), content={"state": "offered"}), "countered was due"),
    "follows_the_worker": (signs(recall("accepted"), content={"state": "withdrawn"}), "accepted was due"),
    "counts_a_desertion": (signs(recall("failed"), content={"state": "cancelled"}), "failed was due"),
    "doubts_a_refusal": (
        signs(after(REFUSAL, recall("offered")), content={"state": "rejected"}),
        "offered was due",
    ),
    "takes_any_result": (signs(recall("completed"), content={"state": "failed"}), "completed was due"),
    "takes_a_late_result": (signs(recall("accepted"), content={"state": "expired"}), "accepted was due"),
    # connections
    "answers_in_full": (signs(kind(ANSWER, round=7), fields={"round": 1}), "round 1"),
    "accepts_a_repeat": (
        signs(after(ACK, kind(ANSWER, outcome="accepted")), fields={"outcome": "declined"}),
        "'declined'",
    ),
    "uses_up_a_ticket": (
        signs(kind(ANSWER, reason="ticket-used"), fields={"outcome": "accepted"}),
        "'accepted'",
    ),
    "drops_a_borrowed_card": (
        answers(lambda f, w: f.card and f.card["seat"] != f.map["seat"]),
        "another holon's",
    ),
    "refuses_what_is_not_allowed": (omits(kind(REFUSAL, reason="not-allowed")), "no refusal"),
    "takes_no_permission_from_a_peer": (
        omits(
            lambda f, w: (
                f.fields.get("reason") == "not-allowed" and "introduce" in str([e.content for e in w.sent])
            )
        ),
        "every permission",
    ),
    "judges_a_new_card": (omits(refusal("connection.card")), "no refusal"),
    "tells_of_new_permissions": (
        signs(kind("connection.allowed"), content={"allowed": ["introduce"]}),
        "lacks message, task",
    ),
    "judges_an_introduction": (omits(refusal("connection.introduction")), "no refusal"),
    "passes_on_a_decision": (signs(kind(ANSWER, reason="declined"), fields={"round": 5}), "round 5"),
    # seats
    "follows_a_move": (loses(lambda f, w: f.seat.get("epoch") == 2), "no channel.ack"),
    "tells_an_old_copy": (omits(kind("channel.superseded")), "no channel.superseded"),
    "ranks_by_hash": (
        omits(lambda f, w: f.kind == "channel.superseded" and opened(f.content["seat"])["epoch"] == 4),
        "a lesser hash",
    ),
    "keeps_the_newer_card": (
        omits(after("connection.card", kind("channel.superseded"))),
        "the old seat's card",
    ),
    "takes_an_earlier_channel": (loses(lambda f, w: f.n and is_old(f, w)), "no acknowledgement"),
    "closes_an_earlier_channel": (takes(is_old), "an acknowledgement of it"),
    "skips_a_gap": (
        misreads(
            lambda f, w: f.kind == RESUME and f.fields.get("hash") not in [None, *(e.hash for e in w.sent)],
            fields={"hash": ABSENT},
        ),
        "a resume at",
    ),
    # parting
    "ignores_a_late_goodbye": (
        signs(after("connection.closed", kind(ANSWER)), fields={"outcome": "declined"}),
        "had ended",
    ),
    "ends_a_task_while_apart": (omits(after("connection.closed", kind("task.withdrawn"))), "no answer"),
    "takes_a_goodbye": (
        signs(after("connection.closed", kind(ANSWER)), fields={"outcome": "accepted"}),
        "not ended",
    ),
    "refuses_while_apart": (omits(refusal("message")), "no refusal as `not-connected`"),
    "declines_a_replay": (signs(kind(ANSWER, reason="declined"), fields={"outcome": "pending"}), "'pending'"),
    "keeps_its_cursor": (
        signs(lambda f, w: w.number == 1 and f.kind == ACK, fields={"n": 0, "hash": ABSENT}),
        "n 0",
    ),
    "asks": (signs(kind(REQUEST), fields={"round": 1}), "the highest was 3"),
    "asks_again": (omits(later_link(kind(REQUEST))), "no request on a new link"),
    "reads_answers": (
        misreads(kind(ANSWER, outcome="accepted"), fields={"round": 4}),
        "no request on a new link",
    ),
    "says_goodbye": (signs(kind("connection.closed"), fields={"round": 3}), "the highest was 10"),
}
SHOWN_BY = {"moves_by_the_table": "withdraws", "waits_for_the_offer": "sends_true_bundles"}
BY_NAME = {each.name: each for each in CHECKS}


def test_each_check_has_a_name_of_its_own_and_a_fault():
    assert list(FAULTS) == [each.name for each in CHECKS]


@pytest.mark.parametrize("name", FAULTS)
async def test_the_check_finds_its_fault(cluster, name):
    fault, words = FAULTS[name]
    checks = with_needs([BY_NAME[SHOWN_BY.get(name, name)]])
    report = await tampered(cluster, checks, **fault)
    found = findings(report, "fail").get(name)
    assert found, findings(report, "not tested").get(name) or "it passed"
    assert words in f"{found.sent}: {found.came}"
    assert next(each for each in report.rules if each.rule == BY_NAME[name].rule).outcome == "fail"
