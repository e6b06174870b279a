"""Cases for expiry, channels and tasks."""

from collections.abc import Iterator

from scripts.specs.vectors.parts import (
    HASH,
    OTHER_HASH,
    Case,
    cbor,
    sha,
)


def age_cases() -> Iterator[Case]:
    rows = [
        ("fresh", 1900, 1000, 140, False),
        ("one millisecond left", 1041, 1000, 999, False),
        ("at its lifetime", 1040, 1000, 1000, True),
        ("older than the link", -5000, 10_000, 7040, False),
        ("from the future", 9000, 1000, 0, False),
        ("of unknown age", None, 1000, None, True),
        ("of unknown age, with no lifetime", None, None, None, False),
    ]
    for name, at, lifetime, age, expired in rows:
        given = {"echo": 100, "clock": 140, "now": 2000, "at": at, "lifetime": lifetime}
        yield {"name": name, "rule": "AGE-EXPIRED", **given, "age": age, "expired": expired}


def channel_cases() -> Iterator[Case]:
    start, fifth = {"n": 0}, {"n": 5, "hash": HASH}
    for name, cursor, envelope, taken in [
        ("the first", start, {"n": 1}, True),
        ("the next", fifth, {"n": 6, "prev": HASH}, True),
        ("a duplicate", fifth, {"n": 5, "prev": OTHER_HASH}, False),
        ("early", fifth, {"n": 7, "prev": HASH}, False),
        ("the next number, after another envelope", fifth, {"n": 6, "prev": OTHER_HASH}, False),
    ]:
        yield {"name": name, "rule": "CHAN-FIT", "cursor": cursor, "envelope": envelope, "taken": taken}
    for name, acknowledged, ack, sent, meaning in [
        ("nothing yet", start, start, None, "delivered"),
        ("the same again", fifth, fifth, HASH, "delivered"),
        ("further on", fifth, {"n": 8, "hash": OTHER_HASH}, OTHER_HASH, "delivered"),
        ("an old one", fifth, {"n": 4, "hash": OTHER_HASH}, None, "stale"),
        ("another envelope with our number", fifth, {"n": 5, "hash": OTHER_HASH}, HASH, "foreign"),
        ("a number that we have not reached", fifth, {"n": 9, "hash": OTHER_HASH}, None, "foreign"),
        ("such a number, with no hash", fifth, {"n": 9}, None, "foreign"),
    ]:
        given = {"acknowledged": acknowledged, "ack": ack, "sent": sent}
        yield {"name": name, "rule": "CHAN-READ", **given, "meaning": meaning}


# Each step is `who move state`. `!` marks a move that is refused, and `?` one that names wrong hashes.
STORIES = [
    (
        "a negotiation, a result and two verdicts",
        "TASK-TABLE",
        "requester",
        "w counter countered, r offer offered, w accept accepted, w ask accepted, r input accepted, "
        "w progress accepted, w complete completed, r verdict completed, w verdict completed",
    ),
    (
        "a cancel crosses the acceptance",
        "TASK-CANCEL",
        "requester",
        "r cancel offered, w accept accepted, w cancelled cancelled",
    ),
    (
        "a cancel crosses a counter",
        "TASK-CANCEL",
        "worker",
        "w counter countered, r cancel countered, w withdrawn withdrawn",
    ),
    ("a cancel comes late", "TASK-RECEIVE", "worker", "w accept accepted, w fail failed, r cancel failed"),
    (
        "an offer crosses the expiry",
        "TASK-RECEIVE",
        "worker",
        "w counter countered, w expired expired, r offer expired",
    ),
    ("an acceptance lifts a lapse", "TASK-LAPSE", "requester", "r lapse expired, w accept accepted"),
    ("withdrawn unasked", "TASK-STAKE", "requester", "w withdrawn rejected"),
    ("cancelled unasked", "TASK-STAKE", "requester", "w accept accepted, w cancelled failed"),
    ("a refused offer", "TASK-REFUSED", "requester", "r lapse expired, w refusal:not-allowed rejected"),
    ("an expired new offer", "TASK-REFUSED", "worker", "w counter countered, w refusal:expired expired"),
    ("accepting another offer", "TASK-AGREE", "requester", "w accept?! offered"),
    ("a result for another agreement", "TASK-AGREE", "requester", "w accept accepted, w complete?! accepted"),
    ("accepting one's own counter", "TASK-COUNTER", "requester", "w counter countered, w accept! countered"),
    ("a requester accepts", "TASK-RECEIVE", "worker", "r accept! offered"),
    ("a verdict with no agreement", "TASK-RATED", "worker", "w reject rejected, r verdict?! rejected"),
]
NAMES = {
    "accept": ("offer",),
    "complete": ("acceptance",),
    "fail": ("acceptance",),
    "verdict": ("acceptance",),
    "withdrawn": ("cancel",),
    "cancelled": ("acceptance", "cancel"),
}


def task_steps(story: str) -> Iterator[Case]:
    hashes = {"offer": HASH}
    for index, words in enumerate(story.split(", ")):
        who, marked, state = words.split()
        move, _, reason = marked.rstrip("?!").partition(":")
        step: Case = {"by": {"r": "requester", "w": "worker"}[who], "move": move}
        if reason:
            step["reason"] = reason
        elif move != "lapse":
            step |= {"move": f"task.{move}", "hash": sha(bytes([index]))}
            named = dict.fromkeys(NAMES.get(move, ()), OTHER_HASH) if "?" in marked else hashes
            step |= {name: named[name] for name in NAMES.get(move, ()) if name in named}
            if "!" not in marked:
                hashes["acceptance" if move == "accept" else move] = step["hash"]
        yield step | {"refused": "!" in marked, "state": state}


def task_cases() -> Iterator[Case]:
    for name, rule, side, story in STORIES:
        yield {"name": name, "rule": rule, "side": side, "offer": HASH, "steps": list(task_steps(story))}


def fingerprint_cases() -> Iterator[Case]:
    accepted, cancelled = sha(b"accept"), sha(b"cancel")
    good_twice, bad_once = {"verdict": "good", "revision": 1002}, {"verdict": "bad", "revision": 1}
    for name, state, acceptance, cancel, verdicts, said in [
        ("only offered", "offered", None, None, [None, None], ["", ""]),
        ("a cancel that is unanswered", "accepted", accepted, cancelled, [None, None], ["", ""]),
        ("withdrawn", "withdrawn", None, cancelled, [None, None], ["", ""]),
        ("rated by the worker alone", "failed", accepted, None, [None, bad_once], ["", "bad 1"]),
        ("rated by both", "completed", accepted, None, [good_twice, bad_once], ["good 1002", "bad 1"]),
    ]:
        array = cbor([state, HASH, acceptance or b"", cancel or b"", *said])
        given = {
            "state": state,
            "offer": HASH,
            "acceptance": acceptance,
            "cancel": cancel,
            "verdicts": verdicts,
        }
        yield {
            "name": name,
            "rule": "TASK-FINGERPRINT",
            **given,
            "array": array,
            "fingerprint": sha(array)[:16],
        }
