"""What real nodes send, sign and record is what specs/holon.cddl describes, and no more."""

from collections import defaultdict

import cbor2
import trio

from holon_protocol import frames, limits
from holon_protocol.encoding import decode, encode
from holon_protocol.identity import Key
from holon_protocol.signing import Purpose
from tests.kit.cluster import settle
from tests.kit.homes import PASSPHRASE, fetch_backup
from tests.kit.homes import move as move_to
from tests.kit.overlay import SYMMETRIC
from tests.kit.puppet import Heard
from tests.node.devices.outputs.test_ties import pumping
from tests.node.upkeep.retention.time_skips import days_pass
from tests.protocol.test_specs import KINDS, cddl

TEAM_DATA = {"team": "team-invitation", "ticket": "team-admission"}
GREENHOUSE = """
charter.publish = true
connections.introduced = "accept"
sensors.ph.manual = true
outputs.valve = { gpio = 17, max_per_day = "1h" }
"""


async def say_everything(cluster):
    a, b = await cluster.pair("message,task,introduce,evidence")
    c = await cluster.holon("cedar", config='charter.publish = true\nconnections.introduced = "accept"')
    await cluster.connect(a, c)
    await a.find()
    await c.apply(GREENHOUSE)
    await c.allow("alder", "introduce,observe,stop")
    await c.sensors.add("ph", 6.5)
    await a.observe("cedar", series="ph")
    await a.apply('sensors.acidity = { peer = "cedar", sensor = "ph" }')
    await c.allow("alder", add="stream:readings")
    await a.subscribe("cedar", "readings", from_start=True)
    await a.machine.node.stop_all()
    await a.introduce("birch", "cedar")
    await a.send("birch", "hello", data={"a": [1.5]}, expires="1h")
    await a.send_many("birch", [{"text": "together"}] * 4, expires="1h")
    await a.send("birch", files=[await a.attachment.add(name, name) for name in ("kept", "gone")])
    await a.attachment.remove("gone")
    await b.apply('charter.domains = ["d"]')
    await settle()
    await a.team.new("crew", roles={"d": {}}, recruit=True)
    await a.team.new("desk")
    (vacancy,) = (await a.team.add("desk", "birch", role="editor", domain="editing")).vacancies
    await settle()
    await b.task.accept(vacancy.task)
    await b.apply('charter.purpose = "New"')
    await c.allow("alder", "none")
    await a.send_many("cedar", [{"text": "refused"}] * 4)
    await b.send_many("alder", [{"text": "together"}] * 4)
    tasks = [
        await a.task.offer(
            "birch", "Work", domain="d", deadline="1h", input=1, result_schema={}, expires="1m"
        )
        for _ in range(6)
    ]
    done, failed, cancelled, withdrawn, rejected, _ = (task.id for task in tasks)
    for holon, move, task in [
        (b, "counter", done),
        (a, "revise", done),
        *((b, "accept", task) for task in (done, failed, cancelled)),
        *((b, move, done) for move in ("progress", "ask")),
        (a, "input", done),
        (b, "complete", done),
        (b, "fail", failed),
        (a, "cancel", cancelled),
        (a, "cancel", withdrawn),
        (b, "reject", rejected),
    ]:
        await settle()
        await getattr(holon.task, move)(task)
    await a.task.rate(done, "good", why="Fine")
    await settle()
    await b.task.answer_verdict(done, "Thank you")
    await b.skill.set("d", "Does d", input_schema={"type": "object"})
    await a.vouch("cedar", domain="d")
    await a.harm.mark((await a.history("task.completed"))[0].seq, why="It broke")
    await cluster.connect(a, await cluster.holon("dogwood"), "evidence")
    await a.disconnect("cedar")
    await settle(90)
    await b.machine.crash()
    await a.task.offer("birch", "Never sent", domain="d")
    await a.recover(stolen=True)
    await a.key.change()
    await b.machine.start()
    await settle(90)
    await move_to(b, await cluster.machine())
    return a


async def use_the_extensions(cluster, folder):
    """The DHT, mail, backups, pruning, a twin, an old copy, and a move that is called off."""
    hub, post = await cluster.hub(), await cluster.holon("post")
    a, b = await cluster.pair()
    await a.apply('charter.publish = true\nretention.age = "7d"')
    await a.machine.node.network.use(hub.address)
    for holon in (a, b):
        await cluster.connect(post, holon, "mailbox")
        await holon.mailbox.use(post.id)
    await post.backups.keep("birch", "1MB", folder=str(folder))
    await b.backups.to_peer("post", PASSPHRASE)
    await fetch_backup(cluster, post, "birch", folder / "fetched")
    await b.machine.node.backups.stop("post")
    await settle()
    await a.machine.node.network.leave(hub.id)
    cluster.lan.nat |= dict.fromkeys((a.machine.ip, b.machine.ip), SYMMETRIC)
    await a.machine.restart()
    await a.send("birch", "by mail", expires="1h")
    await settle(30)
    cluster.lan.nat.clear()
    await days_pass(8, a)
    await cluster.clone(b).machine.start()
    await settle(60)
    old = cluster.clone(post)
    await post.key.change()
    await settle()
    await post.machine.crash()
    await old.machine.start()
    await settle(30)
    target = await cluster.machine()
    ticket = (await target.node.move.here()).ticket
    async with trio.open_nursery() as nursery:
        nursery.start_soon(a.move, ticket)
        while (await a.standing()).health == "ok":
            await trio.sleep(0.001)
        nursery.cancel_scope.cancel()
    await a.machine.restart()
    await settle(10)
    return a


def keys_in(value):
    """Two samples with the same keys at every level are checked once."""
    if isinstance(value, dict):
        return frozenset((key, keys_in(each)) for key, each in value.items())
    return frozenset(map(keys_in, value)) if isinstance(value, list) else type(value)


def sent_on(lan):
    streams = defaultdict(frames.Splitter)
    for *_, wire, data in lan.traffic:
        streams[wire].feed(data)
    for stream in streams.values():
        while (raw := stream.next(limits.FRAME_BYTES)) is not None:
            yield raw
            frame = frames.unpack(raw)
            if isinstance(frame, frames.Fragment) and (whole := stream.join(frame, limits.FRAME_BYTES)):
                yield whole


def parts_of(raw):
    """Each with its rule in the CDDL."""
    yield "frame", raw
    frame = frames.unpack(raw)
    if frames.envelopes_in(frame) and frame.body is not None:
        heard = Heard(frame)
        yield "body", frame.body
        yield f"{heard.kind.replace('.', '-')}-fields", encode(heard.fields)
        yield f"{heard.kind.replace('.', '-')}-content", encode(heard.content)
        for relayed in heard.content.get("receipts", ()):
            yield "receipt", relayed["receipt"]
        if isinstance(data := heard.content.get("input") or heard.content.get("data"), dict):
            yield from ((rule, encode(data)) for key, rule in TEAM_DATA.items() if key in data)
    elif isinstance(frame, frames.MovePart) and frame.offset == 0:
        records = frames.Splitter()
        records.feed(frame.data)
        while record := records.next(limits.FRAME_BYTES):
            yield "cargo-record", record


async def test_all_that_real_nodes_send_sign_and_record_passes_the_closed_cddl(
    cluster, monkeypatch, tmp_path
):
    found, sign = [], Key.sign

    def watching(key, message):
        # That signature is never shown. Its hash is the unguessable name of a harm.
        if not message.startswith(b"holon/1 harm "):
            _, _, purpose, payload = decode(message)
            found.append((purpose.decode().removeprefix("holon/1 ").replace("envelope", "header"), payload))
        return sign(key, message)

    monkeypatch.setattr(Key, "sign", watching)
    await pumping(cluster)
    for holon in (await say_everything(cluster), await use_the_extensions(cluster, tmp_path)):
        await holon.transcript(str(tmp_path / "transcript"))
        records = frames.Splitter()
        records.feed((tmp_path / "transcript").read_bytes()[9:])
        while record := records.next(limits.FRAME_BYTES):
            found.append(("transcript-record", record))
            found += [("event", event) for key, event in decode(record).items() if key == "event"]
    sent = list(sent_on(cluster.lan))
    found += [part for raw in sent for part in parts_of(raw)]

    samples = {}
    for rule, raw in found:
        value = cbor2.loads(raw)
        samples[rule, value.get("t"), keys_in(value)] = raw
    for (rule, *_), sample in samples.items():
        result = cddl(closed=True).validate(sample, root_type=rule)
        assert result.valid, (rule, [each.message for each in result.diagnostics])
    assert {name for rule, name, _ in samples if rule == "frame"} == set(frames._BY_TYPE)
    assert {rule for rule, *_ in samples} == {
        *(f"{kind.replace('.', '-')}-{part}" for kind in KINDS for part in ("fields", "content")),
        *(purpose.name.lower().replace("envelope", "header") for purpose in Purpose),
        *TEAM_DATA.values(),
        *("frame", "body", "receipt", "cargo-record", "transcript-record", "event"),
    }
