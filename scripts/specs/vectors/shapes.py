"""Cases for the maps that are neither frames nor parts of a kind."""

from collections.abc import Iterator

from scripts.specs.vectors.parts import (
    ABSENT,
    ADA,
    ADDRESS,
    HASH,
    SEAT,
    SIGNED_SEAT,
    TASK,
    TIME_MS,
    Case,
    Map,
    against,
    cbor,
    changed,
    good,
    misshapen,
)


def shape_cases() -> Iterator[Case]:
    place = {"node": SEAT["node"], "addresses": [ADDRESS]}
    seen = {"address": ADDRESS, "time": TIME_MS, "addresses": [ADDRESS]}
    offers = dict.fromkeys(("allowed", "relay", "dht", "reached"), True)
    role = {"role": "editor", "domain": "editing", "accountabilities": ["No typo"], "price": 3}
    holder = {"task": TASK, "holder": ADA, "name": "Ada", "kind": "human"}
    share = holder | {"level": 0, "role": "editor", "goal": "Edit", "state": "accepted", "note": ""}
    cargo = "CARGO-RECORDS"
    # Each is whole, and then has one fault.
    shapes: list[tuple[str, str, Map, Map]] = [
        ("look", "SERVE-LOOK", {"port": 7654}, {"port": 0}),
        ("seen", "SERVE-LOOK", seen | offers, {"address": "192.0.2.7"}),
        (
            "team-invitation",
            "TEAM-INVITE",
            role | {"team": "Press", "purpose": "News"},
            {"domain": "Editing"},
        ),
        ("team-admission", "TEAM-JOIN", {"ticket": "holon1"}, {"ticket": ABSENT}),
        ("team-holders", "TEAM-HOLDERS", {"holders": [share]}, {"holders": [share | {"level": 8}]}),
        ("move-ticket", "MOVE-TICKET", place | {"secret": HASH[:16]}, {"secret": HASH}),
        ("backup-ticket", "KEEP-TICKET", place | {"secret": HASH[:16]}, {"secret": HASH}),
        ("cargo-begin", cargo, {"t": "begin", "layout": "own.1", "time": TIME_MS}, {"layout": ABSENT}),
        (
            "cargo-rows",
            cargo,
            {"t": "rows", "table": "tasks", "keys": [b"k"], "values": [b"v"]},
            {"keys": ["k"]},
        ),
        ("cargo-key", cargo, {"t": "key", "seed": HASH, "of_node": False}, {"seed": HASH[:31]}),
        (
            "cargo-secrets",
            cargo,
            {"t": "secrets", "holon": ADA, "secrets": {"a": "b"}},
            {"secrets": {"a": 1}},
        ),
        ("cargo-file", "CARGO-PATH", {"t": "file", "path": [b"a"], "offset": 0, "data": b"x"}, {"path": []}),
        ("cargo-seats", cargo, {"t": "seats", "seats": [SIGNED_SEAT]}, {"seats": None}),
        ("cargo-addresses", cargo, place | {"t": "addresses"}, {"node": ADA}),
    ]
    for name, rule, whole, fault in shapes:
        wrong = misshapen(f"{name}: a bad `{next(iter(fault))}`", rule, cbor(changed(whole, **fault)))
        yield from against(name, [good(f"{name}: in full", rule, cbor(whole)), wrong])
