"""What a model is shown of the node's reports: marked, without empty fields, and of a bounded size."""

from collections.abc import Collection
from typing import Any

from holon_node.core.marks import VALUE_CHARACTERS, as_text, from_peer, may_quote_peer

Json = dict[str, Any]

LIST_CHARACTERS = 40_000

_IN_A_LIST = 2000
_BRIEF = 200
# A field that none of these names is marked whole, so a report can gain one and leak nothing.
_OURS = frozenset(
    {"id", "peer", "state", "side", "by", "verdict", "can", "deadline", "expires", "time", "hash", "level"}
)
_THEIRS = frozenset(
    {"name", "skills", "kind", "charter", "description", "input_schema", "result_schema", "health"}
)
_NESTED = frozenset({"own", "hearsay", "witnesses", "credit", "verdicts", "files", "result_files", "points"})


def report(
    fields: Json, limit: int = _IN_A_LIST, ours: Collection[str] = (), theirs: Collection[str] = ()
) -> Json:
    """`ours` names further fields in which no peer has a say, and `theirs` those that one wrote."""

    def shown(key: str, value: Any) -> Any:
        if isinstance(value, int | float) or key in _OURS or key in ours:
            return value
        if key in _NESTED and isinstance(value, list):
            return [report(each, limit) for each in value]
        if key in _NESTED:
            return report(value, limit)
        return (from_peer if key in _THEIRS or key in theirs else may_quote_peer)(value, limit)

    return {key: shown(key, value) for key, value in fields.items() if value not in (None, "", [])}


def listing(name: str, rows: list[Json]) -> Json:
    room = LIST_CHARACTERS
    for count, row in enumerate(rows):
        room -= len(as_text(row))
        if room < 0 and count:
            return {name: rows[:count], "left_out": len(rows) - count}
    return {name: rows}


def peers(found: list[Json]) -> Json:
    return listing("peers", [report(each, 600, ours=["allowed"]) for each in found])


def skills(found: list[Json]) -> Json:
    return listing(
        "skills", [report(each, max(_IN_A_LIST, VALUE_CHARACTERS // len(found))) for each in found]
    )


def sensors(found: list[Json]) -> Json:
    return listing("sensors", [report(each, ours=["name", "unit"]) for each in found])


def series(found: Json) -> Json:
    """The newest points, if not all fit."""
    rounded = [each | {"mean": float(f"{each['mean']:.6g}")} for each in reversed(found["points"])]
    return {"sensor": found["sensor"], "unit": found["unit"], **listing("newest_first", rounded)}


def sight(seen: Json) -> Json:
    account = {key: seen[key] for key in ("name", "health", "sensors", "outputs")}
    return {"peer": seen["peer"], **from_peer(account)}


def status(found: Json) -> Json:
    return listing("holons", found["holons"])


def diagnosis(found: Json) -> Json:
    worst_first = sorted(
        found["findings"], key=lambda each: ("problem", "warning", "ok").index(each["level"])
    )
    return {"ok": found["ok"], **listing("findings", [report(each) for each in worst_first])}


def sent(message: Json) -> Json:
    stored = "It is stored here, and goes out when the peer is in reach."
    refused = "It is stored here, but the peer does not allow messages from this holon, and will refuse it."
    return {
        "seq": message["seq"],
        "peer": message["peer"],
        "note": stored if message["permitted"] else refused,
    }


def events(page: Json) -> Json:
    rows = []
    for event in page["events"]:
        # A refusal or an expiry repeats our own words beside the peer's.
        mark = from_peer if event["type"] == "message.received" else may_quote_peer
        said = {
            key: value for key, value in event["data"].items() if key != "peer" and value not in (None, "")
        }
        head = {key: event[key] for key in ("seq", "time", "type", "source")}
        rows.append(head | mark(said))
    shown = listing("events", rows)
    is_cut = shown.pop("left_out", 0) > 0
    return shown | {
        "after": shown["events"][-1]["seq"] if is_cut else page["cursor"],
        "more": is_cut or page["more"],
    }


def tasks(page: Json) -> Json:
    keys = ("id", "state", "side", "peer", "name", "domain", "goal", "can")
    shown = listing("tasks", [report({key: each[key] for key in keys}, _BRIEF) for each in page["tasks"]])
    after = shown["tasks"][-1]["id"] if shown.pop("left_out", 0) else page["cursor"]
    return shown | {"more": False} if after is None else shown | {"more": True, "after": after}


def task(found: Json, offset: int = 0) -> Json:
    """`offset` moves through the peer's long value: its result, or its input if we are the worker."""
    is_requester = found["side"] == "requester"
    keys = ["id", "state", "side", "peer", "name", "domain", "goal", "deadline", "expires", "can", "verdicts"]
    keys += ["text", "result_files", "result_error"] if is_requester else ["files", "result_schema", "text"]
    keys += [
        key for key in ("price", "stake", "overdue", "cancelling", "disputed", "provisional") if found[key]
    ]
    shown = report({key: found[key] for key in keys})
    if is_requester:
        theirs = {key: from_peer(found[key], 5000) for key in ("question", "progress")}
        # Field by field, or a long goal would push the price out of sight.
        theirs["counter"] = found["counter"] and report(
            found["counter"], 5000, theirs=["goal", "input", "text"]
        )
        theirs["result"] = from_peer(found["result"], offset=offset)
    else:
        theirs = {"goal": from_peer(found["goal"]), "input": from_peer(found["input"], offset=offset)}
    return shown | {key: value for key, value in theirs.items() if value is not None}


def progress(found: Json) -> str:
    """One line for a progress notification."""
    line = f"The task {found['id']} is {found['state']}"
    if found["side"] == "worker" or (latest := found["progress"]) is None:
        return line
    return f"{line}: {as_text(from_peer(latest['text'] or latest['data'], _BRIEF))}"
