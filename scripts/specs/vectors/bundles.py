"""Cases for bundles, and for the proof that an event keeps of a message that came in one."""

from collections.abc import Sequence

from scripts.specs.vectors.parts import (
    ABSENT,
    ADA,
    HASH,
    HEADER,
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
    misshapen,
    sha,
    sign1,
)


def join(one: bytes, other: bytes) -> bytes:
    return sha(b"\x01" + min(one, other) + max(one, other))


def tree(hashes: Sequence[bytes]) -> tuple[bytes, list[bytes]]:
    """The root, and each hash's path."""
    level, paths = [(each, [index]) for index, each in enumerate(hashes)], [b""] * len(hashes)
    while len(level) > 1:
        above = []
        for (left, below_left), (right, below_right) in zip(level[::2], level[1::2], strict=False):
            for index in below_left:
                paths[index] += right
            for index in below_right:
                paths[index] += left
            above.append((join(left, right), below_left + below_right))
        level = above + level[2 * len(above) :]
    return level[0][0], paths


def item(number: int, **changes: object) -> Map:
    body = {"salt": sha(b"salt %d" % number)[:16], "cause": 40 + number, "content": {"text": f"Bed {number}"}}
    return changed({"body": cbor(body), "time": TIME_MS + number // 2, "at": number // 2 - 250}, **changes)


def headers_of(items: Sequence[Map], first: int, prev: bytes | None) -> list[Map]:
    headers = []
    for n, each in enumerate(items, first):
        header = changed(HEADER, n=n, prev=prev, time=each["time"], body=sha(each["body"]))
        header["expires"] = each.get("expires")
        headers.append({key: value for key, value in header.items() if value is not None})
        prev = sha(cbor(headers[-1]))
    return headers


def signed_root(root: bytes, signer: str = "ada signs", purpose: str = "bundle", **more: object) -> bytes:
    return sign1(signer, purpose, {"root": root, **more})


class Sample:
    """Ada's messages to Ben from the number `first` on. `last` changes the last one's header."""

    def __init__(self, items: Sequence[Map], first: int = 1, **last: object) -> None:
        prev = None if first == 1 else HASH
        self.headers = headers_of(items, first, prev)
        self.headers[-1] = changed(self.headers[-1], **last)
        self.hashes = [sha(cbor(each)) for each in self.headers]
        self.root, self.paths = tree(self.hashes[:-1])
        self.map = {
            "t": "bundle",
            "earlier": list(items[:-1]),
            "prev": prev or ABSENT,
            "root": signed_root(self.root),
            "signed": sign1("ada signs", "envelope", self.headers[-1]),
            "body": items[-1]["body"],
            "at": items[-1]["at"],
        }

    def frame(self, **changes: object) -> bytes:
        return cbor(changed(self.map, **changes))

    def case(self, name: str, rule: str, **changes: object) -> Case:
        return good(name, rule, self.frame(**changes), sender=ADA, hashes=self.hashes, paths=self.paths)


def items(count: int) -> list[Map]:
    return [item(number) for number in range(count)]


def bundle_cases() -> list[Case]:
    def with_second(**changes: object) -> Sample:
        return Sample([item(0), item(1, **changes), item(2)])

    def with_earlier(*earlier: Map) -> bytes:
        return four.frame(earlier=list(earlier))

    four, later, gate = Sample(items(4)), Sample(items(4), first=23), "BUNDLE-GATE"
    large = cbor({"salt": HASH[:16], "content": {"text": "x" * 65_536}})
    cases = [
        Sample(items(2)).case("two messages", "BUNDLE-ROOT"),
        four.case("an odd hash goes up", "BUNDLE-ROOT"),
        Sample(items(7)).case("an odd hash at the second level", "BUNDLE-ROOT"),
        Sample(items(128), first=200).case("128 messages", "BUNDLE-SEND"),
        later.case("not the first on its channel", "BUNDLE-HEADER"),
        with_second(expires=TIME_MS + 5000).case("one that can expire", "BUNDLE-HEADER"),
        with_second(expires=None, at=None).case("null for what is absent", "VER-ABSENT", prev=None, at=None),
        with_second(at=ABSENT).case("one of unknown age", "AGE-AT"),
        with_second(colour="green").case("unknown keys, which no header takes", "VER-KEYS", colour="green"),
        four.case("an unknown key beside the root", "VER-KEYS", root=signed_root(four.root, colour="green")),
        Sample(items(3), colour="green").case("an unknown key in the last header", "VER-KEYS"),
        bad("another body", gate, with_earlier(item(0), item(1, body=item(9)["body"]), item(2)), "forged"),
        bad("another time", gate, with_earlier(item(0, time=TIME_MS + 9), item(1), item(2)), "forged"),
        bad("an added expiry", gate, with_earlier(item(0), item(1), item(2, expires=TIME_MS)), "forged"),
        bad("out of order", gate, with_earlier(item(1), item(0), item(2)), "forged"),
        bad("one left out", gate, later.frame(earlier=[item(0), item(2)]), "forged"),
        bad("another prev", gate, later.frame(prev=sha(HASH)), "forged"),
        bad("a last message that follows another", gate, Sample(items(3), prev=HASH).frame(), "forged"),
        bad("another last body", gate, four.frame(body=item(9)["body"]), "forged"),
        bad(
            "a last header signed by another",
            gate,
            four.frame(signed=sign1("ben signs", "envelope", four.headers[-1])),
            "forged",
        ),
        bad("another root", gate, four.frame(root=signed_root(HASH)), "forged"),
        bad(
            "the last message under the root",
            gate,
            four.frame(root=signed_root(tree(four.hashes)[0])),
            "forged",
        ),
        bad("a root signed by another", gate, four.frame(root=signed_root(four.root, "ben signs")), "forged"),
        bad(
            "a root signed as a head",
            "WIRE-PURPOSE",
            four.frame(root=signed_root(four.root, purpose="head")),
            "forged",
        ),
        bad("an unknown seat", gate, Sample(items(3), seat=HASH).frame(), "stranger"),
        bad("the first on its channel, with prev", gate, four.frame(prev=HASH)),
        bad("a later one, without prev", gate, later.frame(prev=ABSENT)),
        bad("more messages than numbers", gate, with_earlier(*items(4))),
        bad("a last envelope of another kind", gate, Sample(items(3), kind="connection.card").frame()),
        bad("an unnumbered last envelope", gate, Sample(items(3), n=ABSENT, prev=ABSENT).frame()),
        bad("bodies of more than 64 KiB", gate, with_second(body=large).frame(), "oversized"),
        bad(
            "a root over 4 KiB",
            gate,
            four.frame(root=signed_root(four.root, padding=bytes(4096))),
            "oversized",
        ),
        misshapen("129 messages", gate, Sample(items(129)).frame()),
        misshapen("no earlier message", gate, four.frame(earlier=[])),
        misshapen("no root", gate, four.frame(root=ABSENT)),
        misshapen("a short root", gate, four.frame(root=signed_root(four.root[:31]))),
        misshapen("a withheld last body", gate, Sample(items(3), expires=TIME_MS).frame(body=ABSENT)),
        misshapen("a withheld earlier body", gate, with_earlier(item(0), item(1, body=ABSENT), item(2))),
        misshapen("an item with no time", gate, with_earlier(item(0), item(1, time=ABSENT), item(2))),
        misshapen("a body with no salt", gate, with_second(body=cbor({"content": {}})).frame()),
    ]
    return against("frame", [case | {"seat": SIGNED_SEAT} for case in cases])


def proof_cases() -> list[Case]:
    def event(sample: Sample, index: int, beside: Map | None = None, **changes: object) -> bytes:
        proof = {
            "header": cbor(sample.headers[index]),
            "body": item(index)["body"],
            "path": sample.paths[index],
            "root": signed_root(sample.root),
        }
        said = {
            "seq": 7,
            "time": TIME_MS,
            "type": "message.received",
            "source": ADA,
            "streams": [],
            "data": {},
        }
        return cbor(said | {"bundled": changed(proof, **changes)} | (beside or {}))

    def valid(name: str, sample: Sample, index: int, **changes: object) -> Case:
        return good(name, rule, event(sample, index, None, **changes), sender=ADA, hash=sample.hashes[index])

    def alone(path: bytes = b"", **changes: object) -> bytes:
        """Under a root that is true to it, whatever it is."""
        root = sha(header := cbor(changed(six.headers[0], **changes)))
        for start in range(0, len(path), 32):
            root = join(root, path[start : start + 32])
        return event(six, 0, header=header, path=path, root=signed_root(root))

    rule, six = "BUNDLE-PROOF", Sample(items(6))
    cases = [
        valid("the first of five", six, 0),
        valid("the fourth of five", six, 3),
        valid("the odd one", six, 4),
        valid("an empty path", Sample(items(2)), 0),
        valid("seven hashes", Sample(items(128), first=200), 77),
        valid("an unknown key", six, 1, colour="green"),
        bad("another body", rule, event(six, 1, body=item(2)["body"]), "forged"),
        bad("another's path", rule, event(six, 1, path=six.paths[2]), "forged"),
        bad("a path that stops short", rule, event(six, 1, path=six.paths[1][:-32]), "forged"),
        bad("an altered header", rule, event(six, 1, header=cbor(changed(six.headers[1], n=9))), "forged"),
        bad("signed by another", rule, event(six, 1, root=signed_root(six.root, "ben signs")), "forged"),
        bad("signed as a head", rule, event(six, 1, root=signed_root(six.root, purpose="head")), "forged"),
        bad("an unknown seat", rule, alone(seat=HASH), "stranger"),
        bad("a task's move", rule, alone(kind="task.accept")),
        bad("unnumbered", rule, alone(n=ABSENT)),
        bad("the first, with prev", rule, alone(prev=HASH)),
        bad("a header over 4 KiB", rule, alone(padding=bytes(4096)), "oversized"),
        bad("a path of 33 bytes", rule, alone(bytes(33))),
        bad("beside a signed header", rule, event(six, 1, {"signed": SIGNED_HEADER})),
        bad("beside a body", rule, event(six, 1, {"body": item(1)["body"]})),
        misshapen("eight hashes", rule, alone(bytes(256))),
        misshapen("version 2", rule, alone(v=2), "version"),
        misshapen("no body", rule, event(six, 1, body=ABSENT)),
        misshapen("null for the proof", rule, event(six, 1, {"bundled": None})),
    ]
    return against("event", [case | {"seat": SIGNED_SEAT} for case in cases])
